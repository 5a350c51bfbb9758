"""The tests' Python: imports pytest once, then forks a session to find the files, and one for each file.

A file has a process to itself, so neither its verdict nor what it is seen to import depends on which other
files happened to run.
"""

import gc
import glob
import os
import shutil
import signal
import sys
import tempfile
from typing import NoReturn

from harness.cache.patterns import is_glob
from harness.cache.storage import remove_tree
from harness.coverage import tracing
from harness.kinds.pytest import exchange
from harness.kinds.pytest.exchange import SEARCH, Report, Request, Session
from harness.kinds.pytest.imports import watch_imports, watch_rewriting
from harness.kinds.pytest.notebook import Notebook
from harness.kinds.pytest.plugin import OneFile
from harness.kinds.pytest.watching import watch_calls

_KEPT_AT_EACH_END = 64 << 10


def main(folder: str) -> None:
    request = Request(*exchange.read(f"{folder}/request.json"))
    if request.coverage:
        import coverage  # noqa: F401 (before imports are watched)
    notebook = Notebook(request.root)
    notebook.ignore(request.scratch)
    watch_calls(notebook)
    watch_imports(notebook, request.root)
    import pytest  # noqa: F401 (once, for all the sessions)

    notebook.pause()
    # pytest ends each session with full collections, which would walk and copy all that is loaded by now.
    gc.freeze()
    driver = _Driver(request, folder, notebook)
    search = driver.run(SEARCH)
    for name in search.report.files if search.passed else ():
        if request.remembered.get(name) == search.report.setup:
            print(f"{name}: unchanged since it passed", flush=True)
        elif driver.run(name, has_neighbours=len(search.report.files) > 1).report.stopped:
            break
    driver.name_the_dead()


class _Driver:
    def __init__(self, request: Request, folder: str, notebook: Notebook) -> None:
        self._request = request
        self._folder = folder
        self._notebook = notebook
        self._sessions: list[Session] = []
        self._output = f"{folder}/output"
        self._report = f"{folder}/report.json"

    def run(self, name: str, *, has_neighbours: bool = False) -> Session:
        session = self._fork(name, in_company=False)
        if has_neighbours and session.report.lacked_a_name and not session.passed and session.status > 0:
            print(f"{name}: trying it with the other files imported, as in a plain run", flush=True)
            helped = self._fork(name, in_company=True)
            # If it now passes alone too, then it is flaky, and the first failure stands.
            if helped.passed and not self._fork(name, in_company=False).passed:
                print(f"{name}: passed, but only with the other files imported", flush=True)
                session = helped
        exchange.write(exchange.session_path(self._folder, len(self._sessions)), session)
        self._sessions.append(session)
        return session

    def _fork(self, name: str, *, in_company: bool) -> Session:
        scratch = tempfile.mkdtemp(prefix="", dir=self._request.scratch)
        with open(self._output, "wb") as output:
            if not (pid := os.fork()):
                os.dup2(output.fileno(), 1)
                os.dup2(output.fileno(), 2)
        if not pid:
            self._become_session(name, in_company, scratch)
        usual = signal.signal(signal.SIGTERM, lambda *_: self._give_up(name))
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        signal.signal(signal.SIGTERM, usual)

        session = Session(name, status, self._output_ends(), Report(*exchange.read(self._report)))
        if name != SEARCH or session.report.tests or not session.passed:
            self._show_output()
        for path in (self._report, self._output):
            remove_tree(path)
        return session

    def name_the_dead(self) -> None:
        """A crash is reported with the end of the log, so the log ends with it."""
        for session in self._sessions:
            if session.status < 0:
                start = max(0, session.output.find("Fatal Python error"))
                print(*session.output[start:].splitlines()[:12], sep="\n")
                print(f"{session.name or 'pytest'} died: {signal.strsignal(-session.status)}")

    def _become_session(self, name: str, in_company: bool, scratch: str) -> NoReturn:
        import pytest

        os.environ["TMPDIR"], tempfile.tempdir = scratch, None
        if self._request.coverage:
            tracing.start_measuring(self._request.coverage, name)
        self._notebook.resume()
        watch_rewriting(self._notebook, scratch)
        plugin = OneFile(self._request.root, name, in_company, self._notebook, f"{scratch}-cache")
        sys.argv = ["pytest", *self._paths(watched=in_company or name == SEARCH), *self._request.arguments]
        pid = os.getpid()
        status = pytest.main(sys.argv[1:], [plugin])
        if os.getpid() == pid:  # A test may have forked, and let its child run on.
            self._notebook.pause()
            exchange.write(self._report, plugin.report())
        # Python's usual way out, since a crash in an exit handler is a crash.
        sys.exit(status)

    def _paths(self, *, watched: bool) -> list[str]:
        """As a person in the case's `cwd` would type them. A file alone depends on no glob."""
        root, paths = self._request.root, []
        if not watched:
            self._notebook.pause()
        for written in self._request.paths:
            pattern, separator, test = written.partition("::")
            matches = []
            if is_glob(pattern) and not os.path.lexists(os.path.join(root, pattern)):
                matches = sorted(glob.glob(pattern, root_dir=root, recursive=True))
            for match in matches or [pattern]:
                path = os.path.relpath(os.path.join(root, match))
                paths.append("./" * path.startswith(("-", "@")) + path + separator + test)
        self._notebook.resume()
        return paths

    def _output_ends(self) -> str:
        with open(self._output, "rb") as file:
            start = file.read(_KEPT_AT_EACH_END)
            file.seek(max(len(start), os.path.getsize(self._output) - _KEPT_AT_EACH_END))
            return (start + file.read(_KEPT_AT_EACH_END)).decode(errors="replace")

    def _show_output(self) -> None:
        with open(self._output, "rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
        sys.stdout.flush()

    def _give_up(self, name: str) -> NoReturn:
        self._show_output()
        print(f"\n{name or 'pytest'} was still running", flush=True)
        os._exit(1)
