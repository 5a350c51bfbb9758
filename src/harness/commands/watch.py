"""`harness watch`: runs the selection, and runs it again whenever a file is saved."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from harness.commands.exit_status import INTERRUPTED, stop_on_signals
from harness.commands.parser import parse_request
from harness.deps.file_digests import FileDigests, Stamp, stat_stamp
from harness.deps.globs import GlobSearch, is_glob
from harness.engine.source_files import source_files
from harness.engine.workspace import Workspace
from harness.errors import HarnessError, missing_extra_error
from harness.layout import SUITES
from harness.manifest.project import Project

# Each run is a new process, so that it has the kinds' code as it is now.
_STANDBY_SCRIPT = """\
import sys
from harness import bytecode
root, started_ns, *arguments = sys.argv[1:]
bytecode.set_up_main_process(root)
from harness.commands.standby import main
sys.exit(main(root, int(started_ns), arguments))
"""
_POLL_MS = 200
# A save is taken to be over when no event has come for this long.
_QUIET_MS = 5
# A file that changes during this many runs in a row is taken to be written by a case. A known input gets the
# higher limit.
_MAX_RUNS_IN_A_ROW, _MAX_RUNS_IN_A_ROW_FOR_INPUTS = 2, 10


def watch(workspace: Workspace, arguments: Sequence[str]) -> int:
    """Run and rerun the selection until a signal stops it. The arguments are those of `harness run`."""
    params = parse_request("harness", "watch", arguments).params
    if find_spec("watchfiles") is None:
        raise missing_extra_error("`harness watch`", "watch")
    watcher = _Watcher(workspace.root, workspace.started_in, params, arguments)
    with stop_on_signals(watcher.stop):
        watcher.loop()
    return INTERRUPTED


class _Watcher:
    """The loop of running and waiting.

    File system events only wake it up. It finds what has changed by comparing the files' stamps.
    """

    def __init__(
        self, root: str, started_in: str, params: Mapping[str, str], arguments: Sequence[str]
    ) -> None:
        self._root, self._started_in, self._params, self._arguments = root, started_in, params, arguments
        self._project: Project | None = None
        # The standby, which becomes the run.
        self._process: subprocess.Popen[bytes]
        self._is_running = False
        self._runs_in_a_row: dict[str, int] = {}
        self._is_stopped = False

    def stop(self) -> None:
        self._is_stopped = True
        if self._is_running:
            self._process.terminate()

    def loop(self) -> None:
        self._start_standby()
        before = self._load_and_stamp()
        while not self._is_stopped:
            self._run()
            if self._is_stopped:
                break
            self._start_standby()
            after = self._load_and_stamp()
            saved, before = self._saved_during_run(before, after), after
            if not saved:
                before = self._await_change(after)
                saved = _differences(after, before)
            if saved:
                more = f" and {len(saved) - 1} more" if len(saved) > 1 else ""
                print(f"\n{saved[0]}{more} changed.", flush=True)
        if self._process.returncode is None:
            self._process.communicate()

    def _start_standby(self) -> None:
        # In its own session, the run is stopped only once: through `stop`, and not by Ctrl-C as well.
        command = [
            sys.executable,
            "-P",
            "-c",
            _STANDBY_SCRIPT,
            self._root,
            str(time.time_ns()),
            *self._arguments,
        ]
        self._process = subprocess.Popen(
            command, cwd=self._started_in, stdin=subprocess.PIPE, start_new_session=True
        )

    def _run(self) -> None:
        if self._process.poll() is not None:  # Something has killed it.
            self._start_standby()
        self._is_running = True
        if not self._is_stopped:
            self._process.communicate(b"!")
        self._is_running = False

    def _load_and_stamp(self) -> dict[str, Stamp]:
        # While the manifests are broken, the last valid ones say which files are outputs.
        with suppress(HarnessError):
            self._project = Workspace(self._root, self._started_in).load(self._params)
        return self._stamps()

    def _saved_during_run(self, before: Mapping[str, Stamp], after: Mapping[str, Stamp]) -> list[str]:
        """Return the files that changed during a run, but for those that a case seems to write itself.

        Otherwise such a case would trigger runs for ever. A new file that no task is known to read is taken
        to be a case's at once.
        """
        hashed, saved, runs_in_a_row = FileDigests(self._root), [], {}
        for path in _differences(before, after):
            is_input = hashed.has_hashed(path) or path.startswith(f"{SUITES}/") or path.endswith(".py")
            runs_in_a_row[path] = self._runs_in_a_row.get(path, 0 if path in before else 1) + 1
            if runs_in_a_row[path] < (_MAX_RUNS_IN_A_ROW_FOR_INPUTS if is_input else _MAX_RUNS_IN_A_ROW):
                saved.append(path)
        self._runs_in_a_row = runs_in_a_row
        return saved

    def _await_change(self, stamps: dict[str, Stamp]) -> dict[str, Stamp]:
        """Wait until the files' stamps differ from `stamps`, or until stopped, and return them."""
        for number, events in enumerate(self._events()):
            if self._is_stopped:
                break
            # The first comparison catches a change from just before the watching began.
            if (events or not number) and (now := self._stamps()) != stamps:
                return now
            if not number:
                print("Watching for changes. Press Ctrl-C to stop.", flush=True)
        return stamps

    def _events(self) -> Iterator[Any]:
        import watchfiles

        folders = {
            self._root,
            *(_existing_folder(os.path.join(self._root, each)) for each in self._external_inputs()),
        }
        return watchfiles.watch(
            *folders,
            watch_filter=None,
            step=_QUIET_MS,
            rust_timeout=_POLL_MS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )

    def _external_inputs(self) -> set[str]:
        """Return the declared inputs that lie outside the project."""
        tasks = self._project.tasks.values() if self._project else ()
        return {each for task in tasks for each in task.inputs or () if each.startswith(("/", "../"))}

    def _stamps(self) -> dict[str, Stamp]:
        paths = list(source_files(self._root, self._project))
        paths += [path for each in self._external_inputs() for path in GlobSearch(self._root, each).paths]
        return {path: stat_stamp(os.path.join(self._root, path)) for path in paths}


def _differences(before: Mapping[str, Stamp], after: Mapping[str, Stamp]) -> list[str]:
    return sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))


def _existing_folder(pattern: str) -> str:
    """Return the nearest existing directory at or above a path or glob."""
    while is_glob(pattern) or not os.path.isdir(pattern):
        pattern = os.path.dirname(pattern)
    return pattern
