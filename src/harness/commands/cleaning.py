"""Removes what the harness made, or makes it forget passes."""

import os
from collections.abc import Collection
from contextlib import closing, suppress

from harness.cache.journal import Journal
from harness.cache.lock import project_lock
from harness.cache.storage import remove_tree
from harness.engine.outputs import remove_made
from harness.engine.workspace import Workspace
from harness.layout import COVERAGE, REPORTS, STATE, folder_of, log_of
from harness.model import covered_slot
from harness.reports.files import remove_coverage_reports, remove_reports


def _slots(journal: Journal, ids: Collection[str] | None) -> list[str]:
    """The names of these tasks' records, with and without --cov, or else of all."""
    wanted = journal.records if ids is None else {*ids, *map(covered_slot, ids)}
    return [slot for slot in journal.records if slot in wanted]


def made_by(journal: Journal, ids: Collection[str] | None) -> list[str]:
    return sorted({path for slot in _slots(journal, ids) for path in journal.records[slot].made})


def clean(workspace: Workspace, ids: Collection[str] | None = None) -> None:
    """Cleans up after these tasks, or else after all, state and reports included."""
    root = workspace.root
    # Now, or closing the workspace would bring the state folder back.
    workspace.files.save()
    with project_lock(root):
        with closing(Journal(root)) as journal:
            remove_made(root, made_by(journal, ids))
            # Reports in a project that never ran with --cov are another program's.
            if ids is None and any(record.coverage for record in journal.records.values()):
                remove_coverage_reports(root)
            for slot in _slots(journal, ids or ()):
                journal.forget(slot)
            for name in ids or ():
                remove_tree(f"{root}/{folder_of(name)}")
                remove_tree(f"{root}/{log_of(name)}")
        if ids is None:
            remove_reports(root)
            remove_tree(f"{root}/{STATE}")
            for folder in (COVERAGE, REPORTS, os.path.dirname(STATE)):
                with suppress(OSError):
                    os.rmdir(f"{root}/{folder}")


def forget(root: str, ids: Collection[str] | None = None) -> int:
    """Returns how many passes were forgotten."""
    with project_lock(root), closing(Journal(root)) as journal:
        passes = [slot for slot in _slots(journal, ids) if journal.records[slot].key]
        for name in passes:
            journal.forget(name)
    return len(passes)
