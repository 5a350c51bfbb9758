"""The process that `harness watch` keeps ready for its next run, with modules loaded and workers warm.

It starts the run when a byte arrives on its standard input, and ends if that is closed. If anything that it
or its workers have loaded may have changed by then, a new process does the run in its place.
"""

import os
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from importlib import import_module

from harness.commands.dispatch import run_with_workers_of
from harness.commands.parser import parse_request
from harness.commands.selection import select_tasks
from harness.deps.file_digests import is_settled, stat_stamp
from harness.engine.workspace import Workspace
from harness.errors import HarnessError

_COLD_RUN = (sys.executable, "-P", "-c", "from harness.cli import main; raise SystemExit(main())", "run")
_PACKAGES_OF_A_RUN = ("commands", "manifest", "engine", "process", "cache", "deps", "reports")


def main(root: str, started_ns: int, arguments: Sequence[str]) -> int:
    """Get ready, wait, and do as `harness run ARGUMENTS...`. `started_ns` is before this process began."""
    started_in = os.getcwd()
    os.chdir(root)
    if os.path.exists("dodo.py"):  # Loading it will do the same, and a worker serves only one `sys.path`.
        sys.path.insert(0, root)
    with closing(Workspace(root, started_in)) as warm:
        stamps = {path: stat_stamp(path) for path in _warm_up(warm, arguments)}
        is_settled_at_start = all(is_settled(stamp, started_ns) for stamp in stamps.values() if stamp)
        warm.files.save()
        if not os.read(0, 1):
            return 0
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.chdir(started_in)
        if is_settled_at_start and all(stat_stamp(path) == stamp for path, stamp in stamps.items()):
            return run_with_workers_of(warm, arguments)
    return os.execv(sys.executable, [*_COLD_RUN, *arguments])


def _warm_up(workspace: Workspace, arguments: Sequence[str]) -> Iterator[str]:
    """Load what a run will need, and yield the path of every file and directory that this rests on."""
    with suppress(HarnessError):  # The run will report it, unless the edit mends it.
        yield from _start_workers(workspace, arguments)
    for package in _PACKAGES_OF_A_RUN:
        folders = import_module(f"harness.{package}").__path__
        for module in pkgutil.iter_modules(folders, f"harness.{package}."):
            import_module(module.name)
    # Installing a package changes its directory.
    yield from map(os.path.abspath, sys.path)
    yield from filter(None, (getattr(module, "__file__", None) for module in list(sys.modules.values())))


def _start_workers(workspace: Workspace, arguments: Sequence[str]) -> Iterator[str]:
    """Start the workers of the kinds that say what they load, and yield the paths of all the kinds' code."""
    request, kinds = parse_request("harness", "run", arguments), workspace.kinds
    cases = select_tasks(workspace, workspace.load(request.params), request)
    if not (request.options.covered or request.cluster):
        for kind in {case.kind for case in cases if not kinds.requirements(case).observe}:
            workspace.warm_up(kind)
    for code in {os.fspath(path) for case in cases for path in kinds.requirements(case).code}:
        snapshot = workspace.snapshots.take(code)
        yield from map(workspace.files.absolute, (code, *snapshot.files, *snapshot.listings))
