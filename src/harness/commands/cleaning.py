"""Removes what the harness made, or makes it forget passes."""

import os
from collections.abc import Collection
from contextlib import closing, suppress

from harness.cache.journal import Journal
from harness.cache.lock import project_lock
from harness.cache.storage import remove_tree
from harness.engine.outputs import remove_made
from harness.engine.workspace import Workspace
from harness.layout import REPORTS, STATE, folder_of, log_of
from harness.reports.files import remove_reports


def made_by(journal: Journal, ids: Collection[str] | None) -> list[str]:
    records = journal.records.items()
    return sorted({path for name, record in records if ids is None or name in ids for path in record.made})


def clean(workspace: Workspace, ids: Collection[str] | None = None) -> None:
    """Cleans up after these tasks, or else after all, state and reports included."""
    root = workspace.root
    # Now, or closing the workspace would bring the state folder back.
    workspace.files.save()
    with project_lock(root):
        with closing(Journal(root)) as journal:
            remove_made(root, made_by(journal, ids))
            for name in ids or ():
                journal.forget(name)
                remove_tree(f"{root}/{folder_of(name)}")
                remove_tree(f"{root}/{log_of(name)}")
        if ids is None:
            remove_reports(root)
            remove_tree(f"{root}/{STATE}")
            for folder in (REPORTS, os.path.dirname(STATE)):
                with suppress(OSError):
                    os.rmdir(f"{root}/{folder}")


def forget(root: str, ids: Collection[str] | None = None) -> int:
    """Returns how many passes were forgotten."""
    with project_lock(root), closing(Journal(root)) as journal:
        passes = [
            name for name, record in journal.records.items() if record.key and (ids is None or name in ids)
        ]
        for name in passes:
            journal.forget(name)
    return len(passes)
