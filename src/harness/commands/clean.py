"""`harness clean`, `doit clean` and `doit forget`: remove what the harness made, or drop cached passes."""

import os
from collections.abc import Collection
from contextlib import closing, suppress

from harness.cache.ignored_tasks import load_ignored, save_ignored
from harness.cache.journal import Journal
from harness.cache.lock import project_lock
from harness.cache.report_directory import ReportDirectory
from harness.engine.workspace import Workspace
from harness.layout import COVERAGE, COVERAGE_PAGES, REPORTS, STATE, case_directory, log_path
from harness.model import task_id_of
from harness.reports.evidence import remove_evidence
from harness.storage import remove_tree


def _slots(journal: Journal, ids: Collection[str] | None) -> list[str]:
    """Return the names of these tasks' journal records, whatever their options. None selects all."""
    return [each for each in journal.records if ids is None or each in ids or task_id_of(each) in ids]


def removable_paths(workspace: Workspace, ids: Collection[str] | None) -> list[str]:
    """Return the paths that cleaning these tasks, or all, would remove."""
    return sorted(workspace.ownership.removable(workspace.ownership.claimed_paths(ids)))


def clean(workspace: Workspace, ids: Collection[str] | None = None) -> None:
    """Remove these tasks' outputs, logs and passes. With None, remove all the state and the reports too.

    A file is removed only if it still holds what a task wrote.
    """
    root = workspace.root
    with workspace.locked() as journal:
        workspace.ownership.remove(paths := workspace.ownership.claimed_paths(ids))
        _report_kept_files(root, paths)
        for cache_id in _slots(journal, ids or ()):
            journal.forget(cache_id)
        for name in ids or ():
            remove_tree(f"{root}/{case_directory(name)}")
            remove_tree(f"{root}/{log_path(name)}")
            remove_evidence(root, name)
    # Save now, or closing the workspace would create the state directory again.
    workspace.files.save()
    if ids is None:
        with project_lock(root):
            for folder in (REPORTS, COVERAGE_PAGES):
                with ReportDirectory(root, folder) as reports:
                    reports.clear()
            remove_tree(f"{root}/{STATE}")
            for folder in (COVERAGE_PAGES, COVERAGE, REPORTS, os.path.dirname(STATE)):
                with suppress(OSError):
                    os.rmdir(f"{root}/{folder}")


def _report_kept_files(root: str, paths: Collection[str]) -> None:
    if kept := sorted(path for path in paths if os.path.isfile(os.path.join(root, path))):
        more = f" and {len(kept) - 1} more files" if len(kept) > 1 else ""
        print(f"kept {kept[0]}{more}: not known to hold just what a task wrote")


def forget(root: str, ids: Collection[str] | None = None) -> int:
    """Drop the passes of these tasks, or of all, and undo `doit ignore`. Return the number of passes."""
    with project_lock(root), closing(Journal(root)) as journal:
        save_ignored(root, frozenset() if ids is None else load_ignored(root).difference(ids))
        passes = [cache_id for cache_id in _slots(journal, ids) if journal.records[cache_id].key]
        for name in passes:
            journal.forget(name)
    return len(passes)
