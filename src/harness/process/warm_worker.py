"""A warm worker: a server that loads a kind and its heavy modules once, then forks for each case.

A request is a pickled `Job`. The fork writes the pickled `Outcome` to `Job.outcome_path`, and exits with
status 0. The harness takes any other ending for a crash.

`harness exec` runs a kind through the same code, but without the server.
"""

import faulthandler
import fcntl
import gc
import io
import os
import pickle
import select
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib import import_module
from pkgutil import resolve_name

from harness import bytecode
from harness.coverage import instrumentation
from harness.deps.observer.trace import END_OF_LOADING
from harness.expect.context import CheckContext, use_context
from harness.model import Completed, Kind, Outcome, Signalled
from harness.process.job import Job, JobContext, Program, failure_from_exception
from harness.process.launcher import Aborted
from harness.process.output import Capture
from harness.process.server import serve
from harness.storage import write_atomically


def main(entry_point: str, modules: list[str], control: int) -> None:
    """Load the kind that `entry_point` names, and `modules`. Then serve cases until the harness is gone."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.disable()  # Imports make many objects and little garbage.
    tracer = instrumentation.WorkerTracer() if instrumentation.SETTINGS_VARIABLE in os.environ else None
    with _killed_with_the_harness():
        loaded = _load(entry_point)
        for module in modules:
            with suppress(Exception, SystemExit):  # A case that needs it will meet the error, and report it.
                import_module(module)
    if tracer:
        tracer.end_loading()
    # Tell the observer, if there is one, that all that was read so far counts for every case.
    os.access(END_OF_LOADING, os.F_OK)
    # Otherwise each child's first collection would touch, and so copy, every page of the parent.
    gc.freeze()
    gc.enable()
    try:
        serve(control, partial(_fork, loaded, tracer))
    finally:
        os._exit(0)


@contextmanager
def _killed_with_the_harness() -> Iterator[None]:
    """Have this process group killed if the harness is gone, while nobody watches the control socket.

    The harness holds the other end of our standard input, and the closing of that pipe raises SIGIO.
    """
    flags = fcntl.fcntl(0, fcntl.F_GETFL)
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGIO])
    fcntl.fcntl(0, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(0, fcntl.F_SETFL, flags | os.O_ASYNC)
    if select.select([0], [], [], 0)[0]:  # It was closed too early for a signal.
        os.killpg(0, signal.SIGKILL)
    yield
    fcntl.fcntl(0, fcntl.F_SETFL, flags)


def run_standalone() -> None:
    """Run one job in this process for `harness exec`, print its verdict, and exit with 0 or 1.

    The command line names a file that holds the pickled `(entry point, sys.path, job)`.
    """
    with open(sys.argv[1], "rb") as file:
        entry_point, path, job = pickle.load(file)
    sys.path[:] = dict.fromkeys([*path, *sys.path])
    bytecode.install(job.root, entry_point.replace(":", ".").partition(".")[0])
    outcome = _run(_load(entry_point), job._replace(environment=dict(os.environ)))
    print(f"{'PASSED' if outcome.passed else 'FAILED'} {job.case.id}  {outcome.message}".rstrip())
    sys.exit(not outcome.passed)


def _load(entry_point: str) -> Kind | tuple[Outcome, list[str]]:
    """Create and preload the kind. If that fails, return the outcome and the log for each of its cases."""
    log: list[str] = []
    try:
        kind: Kind = resolve_name(entry_point)()
        getattr(kind, "preload", lambda: None)()
    except (Exception, SystemExit):
        return failure_from_exception(log.append, " in preload"), log
    finally:
        sys.stdout.flush()
    return kind


def _fork(
    loaded: Kind | tuple[Outcome, list[str]],
    tracer: instrumentation.WorkerTracer | None,
    request: bytes,
    stdout: int,
    stderr: int,
) -> int:
    """Start a case in a fork, and return its pid. The fork never returns."""
    if pid := os.fork():
        os.setpgid(pid, pid)
        return pid
    status = 1
    try:
        _isolate(stdout)
        job: Job = pickle.loads(request)
        if tracer:
            tracer.start_case(job.environment[instrumentation.DIRECTORY_VARIABLE])
        write_atomically(job.outcome_path, pickle.dumps(_run(loaded, job)))
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _isolate(output: int) -> None:
    """Give a fork its own process group and standard streams, and undo the server's signal handling."""
    # The parent does this too: whichever comes first, the group exists before anyone signals it.
    os.setpgid(0, 0)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    empty = os.open(os.devnull, os.O_RDONLY)
    os.dup2(empty, 0)
    os.close(empty)
    # One pipe for both keeps the log in order.
    os.dup2(output, 1)
    os.dup2(output, 2)


def _run(loaded: Kind | tuple[Outcome, list[str]], job: Job) -> Outcome:
    """Run the kind in this process, after taking on the job's environment and working directory."""
    if isinstance(loaded, tuple):
        print(*loaded[1])
        return loaded[0]
    os.environ.clear()
    os.environ.update(job.environment)
    tempfile.tempdir = None  # It may have cached the worker's TMPDIR.
    try:
        os.chdir(job.cwd)
        with use_context(CheckContext(job.proposals_directory, job.secrets)):
            return loaded.run(job.case, JobContext(job, print, partial(execute, ".")))
    except Aborted as aborted:
        return Outcome(False, str(aborted), broken=True)
    except Signalled as died:
        # The main process learns of crashes in one way only: from how this process ends.
        faulthandler.disable()
        with suppress(OSError):
            signal.signal(died.args[0], signal.SIG_DFL)
        signal.raise_signal(*died.args)
        raise
    except (Exception, SystemExit):
        return failure_from_exception(print)


def execute(cwd: str, program: Program, recorder: object = None) -> Completed:
    """Run a program as a plain child, for a kind that has a process to itself.

    That process already has the case's log and time-out, which the child shares. `recorder` is ignored.
    """
    command = partial(subprocess.Popen, program.arguments, env=program.environment, cwd=program.cwd or cwd)
    if not (program.capture or program.quiet or program.listener):
        return Completed(command().wait(), b"", b"")
    directory = tempfile.gettempdir()
    with closing(Capture(directory)) as stdout, closing(Capture(directory)) as stderr:
        with command(stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            assert process.stdout and process.stderr
            captures = {process.stdout.fileno(): stdout, process.stderr.fileno(): stderr}
            while captures:
                for descriptor in select.select(list(captures), [], [])[0]:
                    if content := os.read(descriptor, 1 << 16):
                        _forward_output(content, program, captures[descriptor])
                    else:
                        del captures[descriptor]
        stdout.check_size()
        stderr.check_size()
        return Completed(process.returncode, stdout.content(), stderr.content())


def _forward_output(content: bytes, program: Program, capture: Capture) -> None:
    if program.capture:
        capture.write(content)
    if program.listener:
        program.listener(content)
    if not program.quiet:
        sys.stdout.buffer.write(content)
