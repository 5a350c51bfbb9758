"""Keeps `build/harness/` from growing without bound, by deleting what no task refers to any more.

It marks what the journal's records refer to, and sweeps the rest. That takes time in proportion to the whole
project, so it is done only when the set of tasks has changed, or a share of the records has been replaced.
`build/harness/pruned` holds a checksum of the task ids at the last sweep, and the count of replaced records
since.
"""

import os
import time
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from harness import storage
from harness.cache.journal import Journal, Record
from harness.engine.plan import Plan
from harness.layout import STATE, case_directory, id_to_path, log_path
from harness.manifest.project import Project
from harness.model import BUILD_PREFIX, task_id_of

_VERSION = "1"
_MARKER = f"{STATE}/pruned"
# So the garbage of at most about one task in this many is kept.
_RECORDS_PER_REPLACEMENT = 20
# How long a task is kept that other options might still select.
_MAX_IDLE_NS = 30 * 24 * 3600 * 10**9
_SWEPT = ("blobs", "builds", "cases", "coverage", "deps", "details", "listings", "logs", "pieces", "stages")


def prune_if_due(
    root: str, project: Project, plan: Plan, journal: Journal, params: Mapping[str, str]
) -> None:
    """Prune the state, if enough has changed since the last time. The caller must hold the project's lock.

    `params` are those of the command line. With any, the project may lack cases that it has otherwise.
    """
    tasks = zlib.crc32("\0".join(project.tasks).encode(errors="surrogatepass"))
    marker = storage.load(f"{root}/{_MARKER}", _VERSION)
    last_tasks, replaced = marker or (tasks, 0)
    replaced += journal.replaced
    with suppress(OSError):  # No verdict depends on it.
        if (
            journal.damaged
            or tasks != last_tasks
            or replaced * _RECORDS_PER_REPLACEMENT > len(journal.records)
        ):
            _prune(root, project, plan, journal, bool(params) or any(project.shared.variables.values()))
            replaced = 0
        if marker != (tasks, replaced):
            storage.save(f"{root}/{_MARKER}", _VERSION, (tasks, replaced))


def _prune(root: str, project: Project, plan: Plan, journal: Journal, has_params: bool) -> None:
    from harness.reports.evidence import evidence_paths
    from harness.reports.history import History

    declared, now = {*project.tasks, *plan.tasks}, time.time_ns()
    current = (
        declared | {f"{name}:cov" for name in declared} | {case.cache_id for case in plan.tasks.values()}
    )

    def is_gone(cache_id: str, record: Record) -> bool:
        # The builds that kinds ask for are known only to a plan, and so are the runs on a --target.
        may_return = has_params or cache_id.startswith(BUILD_PREFIX) or task_id_of(cache_id) in declared
        return not may_return or 0 < record.ran[1] < now - _MAX_IDLE_NS

    records = dict(journal.records)
    journal.remove(
        [each for each, record in records.items() if each not in current and is_gone(each, record)]
    )
    History(root).keep_only(current.union(journal.records))
    kept = {
        path for cache_id in journal.records for path in _referenced_paths(root, cache_id, records[cache_id])
    }
    for name in declared.union(map(task_id_of, journal.records)):
        kept.update((log_path(name), case_directory(name), f"{STATE}/builds/{id_to_path(name)}"))
    failed = (task_id_of(each) for each in journal.records if records[each].invalidated_key)
    kept.update(path for name in failed for path in evidence_paths(name))
    parents = set()
    for path in kept:
        while (path := path.rpartition("/")[0]) and path not in parents:
            parents.add(path)
    for name in _SWEPT:
        _sweep(root, f"{STATE}/{name}", kept, parents)


def _referenced_paths(root: str, cache_id: str, record: Record) -> Iterator[str]:
    from harness.cache.inner_results import inner_results_path
    from harness.cache.stages import stage_paths

    yield record.details
    if record.inner_results_id:
        yield inner_results_path(cache_id)
    yield from (f"{STATE}/deps/{chunk}" for chunk in record.dependencies if isinstance(chunk, str))
    yield from (f"{STATE}/listings/{digest}" for digest in record.parts.values())
    yield from (f"{STATE}/coverage/{digest}" for digest in record.coverage)
    yield from (path for name in record.stages for path in stage_paths(root, name))


def _sweep(root: str, directory: str, kept: Collection[str], parents: Collection[str]) -> None:
    """Remove all below a directory that is neither `kept` nor one of their `parents`."""
    with suppress(FileNotFoundError, NotADirectoryError):
        for name in os.listdir(f"{root}/{directory}"):
            if (path := f"{directory}/{name}") in kept:
                continue
            if path in parents:
                _sweep(root, path, kept, parents)
            else:
                storage.remove_tree(f"{root}/{path}")
