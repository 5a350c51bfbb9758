"""Runs kinds and their programs, on servers that it starts when they are first needed.

A kind with `preload` runs in a fork of a warm worker. Any other kind runs on the calling thread, and only its
programs go to a server. Observed work needs a slot to itself, so there are as many slots as observed jobs at
once. Unobserved work shares one server for each command line.

A warm worker keeps what it has loaded. If a job's dependencies may have changed that, the worker is replaced.
"""

import errno
import marshal
import os
import pickle
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from harness.cache.set_aside import SetAside
from harness.coverage import instrumentation
from harness.deps.installed import find_program
from harness.deps.recorder import Recorder
from harness.expect.context import CheckContext, use_context
from harness.model import Completed, Kind, Outcome, Signalled, Status
from harness.process import server
from harness.process.environment import Environments
from harness.process.job import (
    InnerResultCache,
    Job,
    JobContext,
    Program,
    failure_from_exception,
    signal_name,
)
from harness.process.launcher import Aborted, Clock, ServerProcess, Sink
from harness.process.output import Capture, Log
from harness.process.slots import Slot, Unobservable
from harness.process.worker_limit import WorkerLimit

# The `python -c` programs of the servers. Each installs the harness's bytecode cache before it imports more.
# `control` is the descriptor of the server's control socket, and `channel` that of a slot's supervisor.
# `fork_observed` turns the process into the supervisor, and returns only in its child, which is observed.
_WORKER_SCRIPT = """\
import os, sys
root, temporary, entry_point, modules, path, *channel, control = sys.argv[1:]
sys.path[:] = dict.fromkeys([*path.split(os.pathsep), *sys.path])
from harness import bytecode
bytecode.install(root, entry_point.replace(":", ".").partition(".")[0])
if channel:
    from harness.deps.observer.supervisor import fork_observed
    fork_observed(int(*channel), int(control), root, temporary)
from harness.process.warm_worker import main
main(entry_point, modules.split(), int(control))
"""
_SLOT_SCRIPT = """\
import sys
root, temporary, home, channel, control = sys.argv[1:]
sys.path.append(home)
from harness import bytecode
bytecode.install(root, "harness")
from harness.deps.observer.supervisor import fork_observed
from harness.process import server
fork_observed(int(channel), int(control), root, temporary)
server.main(int(control))
"""
_REGEX_SCRIPT = """\
import sys
root, home, control = sys.argv[1:]
sys.path.append(home)
from harness import bytecode
bytecode.install(root, "harness")
from harness.process.regex_server import main
main(int(control))
"""
# Keeps BLAS and OpenMP to one thread. Threads do not survive a fork, and the cases already use every core.
_ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# Variables with these prefixes act when a process starts, so cases that differ in them cannot share a worker.
_READ_AT_START = ("LD_", "DYLD_", "PYTHON", instrumentation.SETTINGS_VARIABLE)
# Python itself may not start without these, so servers get the caller's.
_NEEDED_TO_START = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME")


class Pool:
    """The servers and slots of one run of the harness. Many threads may use it at once.

    `temporary` is the directory that holds each task's TMPDIR, in which the observer records nothing.
    """

    def __init__(self, root: str, temporary: str, environments: Environments) -> None:
        self._root, self._temporary = root, temporary
        self.clock = Clock()
        self._environments = environments
        self._servers: dict[tuple[str, ...], ServerProcess] = {}
        # How many jobs each server is running. One that has been replaced is closed after its last.
        self._job_counts: Counter[ServerProcess] = Counter()
        # Like the servers, idle slots go by the arguments and variables that started them.
        self._idle: dict[tuple[str, ...], list[Slot]] = defaultdict(list)
        self._slots: list[Slot] = []
        self._obstacle: str | None = None
        self._lock = threading.Lock()
        package_parent = os.path.dirname(os.path.dirname(os.path.dirname(server.__file__)))
        self._slot_arguments = ["-I", "-S", "-B", "-c", _SLOT_SCRIPT, root, temporary, package_parent]
        self._regex_arguments = ["-I", "-S", "-B", "-c", _REGEX_SCRIPT, root, package_parent]
        # Every running job polls this pipe. It is never read, so one byte stops them all.
        self._interrupt, self._interrupter = os.pipe()

    def interrupt(self) -> None:
        """Stop every running job, and every later one. It is safe to call from a signal handler."""
        os.write(self._interrupter, b"!")

    def close(self) -> None:
        """End all servers and slots, and whatever their jobs left running."""
        for running in self._servers.values():
            running.close()
        for slot in self._slots:
            slot.close()
        self.clock.close()
        os.close(self._interrupt)
        os.close(self._interrupter)

    @property
    def unobserved_reason(self) -> str:
        """Why nothing can be observed on this machine, or an empty string if the observer works.

        The first use starts a slot to find out, which is then kept for a job.
        """
        if self._obstacle is None:
            try:
                key, slot = self._take_slot(self._slot_arguments, {})
                self._idle[key].append(slot)
                self._obstacle = ""
            except Unobservable as error:
                self._obstacle = str(error)
        return self._obstacle

    def start_early(self, entry_point: str) -> None:
        """Start the unobserved warm worker for a kind, and return while it is still loading."""
        with self._server(*self._worker_command(entry_point, (), {})):
            pass

    def _worker_command(
        self, entry_point: str, modules: Sequence[str], variables: dict[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        """Return Python's arguments for a warm worker, and the variables that it must be started with."""
        path = os.pathsep.join(dict.fromkeys(map(os.path.abspath, sys.path)))
        options = ["-P", "-u", "-B", "-X", "faulthandler"]
        arguments = [self._root, self._temporary, entry_point, " ".join(modules), path]
        return [*options, "-c", _WORKER_SCRIPT, *arguments], variables

    @contextmanager
    def _server(
        self, arguments: list[str], variables: dict[str, str], job: Job | None = None
    ) -> Iterator[ServerProcess]:
        """Lend the unobserved server for these arguments and variables, starting one if none will do.

        `job` is the one that a warm worker is wanted for.
        """
        key = _server_key(arguments, variables)
        with self._lock:
            old = self._servers.get(key)
            if not (old and old.is_alive) or (job and old.started_at < job.code_ready_at):
                if old and old not in self._job_counts:
                    self._servers.pop(key).close()
                self._servers[key] = ServerProcess(
                    [sys.executable, *arguments], self._variables(variables), self._root, self.clock
                )
            lent = self._servers[key]
            self._job_counts[lent] += 1
        try:
            yield lent
        finally:
            with self._lock:
                self._job_counts -= Counter([lent])
                if lent not in self._job_counts and lent is not self._servers.get(key):
                    lent.close()

    def _variables(self, extra: Mapping[str, str]) -> dict[str, str]:
        """Return the environment of a server. Each job brings its own."""
        outer = self._environments.outer
        needed = {name: outer[name] for name in _NEEDED_TO_START if name in outer}
        return {**self._environments.base, **needed, **_ONE_THREAD, **extra}

    def _take_slot(
        self, arguments: list[str], variables: dict[str, str], is_stale: Callable[[Slot], bool] | None = None
    ) -> tuple[tuple[str, ...], Slot]:
        """Return an idle slot or a new one, and the key under which to give it back."""
        key = _server_key(arguments, variables)
        while slot := self._pop_idle(key):
            if slot.is_usable and not (is_stale and is_stale(slot)):
                return key, slot
            self._slots.remove(slot)
            slot.close()
        slot = Slot([sys.executable, *arguments], self._variables(variables), self._root, self.clock)
        self._slots.append(slot)
        return key, slot

    def _pop_idle(self, key: tuple[str, ...]) -> Slot | None:
        with suppress(IndexError):  # `pop` is atomic, so this needs no lock.
            return self._idle[key].pop()
        return None

    def _submit(
        self,
        worker: tuple[str, Job] | None,
        request: bytes,
        sinks: Sequence[Sink],
        deadline: float,
        recorder: Recorder | None,
    ) -> int:
        """Run a request and return its status, under the observer if there is a working recorder.

        `worker` is the kind's entry point and the job, for a request to a warm worker. It is None for a
        request to run a program.
        """
        command, job = None, None
        if worker:
            entry_point, job = worker
            command = self._worker_command(entry_point, job.modules, _variables_at_start(job))
        if recorder and not recorder.unobserved_reason:
            try:
                is_stale = partial(_is_stale, job, recorder) if job else None
                key, slot = self._take_slot(*(command or (self._slot_arguments, {})), is_stale)
            except Unobservable as error:
                recorder.unobserved_reason = str(error)
            else:
                try:
                    return slot.run(request, sinks, deadline, self._interrupt, recorder)
                finally:
                    self._idle[key].append(slot)
        if recorder:
            recorder.add_trace(None)  # Keeps the result from being cached.
        with self._server(*(command or (["-I", "-S", server.__file__], {})), job) as unobserved:
            return unobserved.run(request, sinks, deadline, self._interrupt)

    def run(
        self,
        kind: Kind,
        entry_point: str,
        job: Job,
        log: Log,
        recorder: Recorder | None,
        workers: WorkerLimit,
        inner_cache: InnerResultCache,
        set_aside: SetAside,
    ) -> Outcome:
        """Run a case with its kind, and return the outcome. An exception in the kind becomes a failure.

        `entry_point` is the kind's `module:name`, for a warm worker to load. Raises `Aborted` if the case
        crashes, times out or is interrupted.
        """
        deadline = self.clock.now() + job.case.timeout
        if hasattr(kind, "preload"):
            return self._run_forked(entry_point, job, log, deadline, recorder)
        execute = partial(self._execute, job, log, deadline)
        try:
            with use_context(
                CheckContext(job.proposals_directory, job.secrets, partial(self._search, job, deadline))
            ):
                return kind.run(
                    job.case, JobContext(job, log.note, execute, recorder, workers, inner_cache, set_aside)
                )
        except Aborted:
            raise
        except Signalled as died:
            raise Aborted(Status.CRASHED, f"({signal_name(*died.args)})") from None
        except (Exception, SystemExit):
            return failure_from_exception(log.note)

    def _run_forked(
        self, entry_point: str, job: Job, log: Log, deadline: float, recorder: Recorder | None
    ) -> Outcome:
        """Run a case in a fork of a warm worker, and read the outcome from the file that it leaves."""
        request = pickle.dumps(job._replace(environment={**_ONE_THREAD, **job.environment}))
        try:
            with closing(log.stream()) as stream:
                status = self._submit((entry_point, job), request, [stream.write], deadline, recorder)
        except Aborted as aborted:
            if aborted.status is Status.TIMEOUT and (activity := _last_activity(job)):
                message = f"(ran for more than {job.case.timeout:g} s)\n{activity}"
                raise Aborted(Status.TIMEOUT, message) from None
            raise
        if status < 0:
            raise Aborted(Status.CRASHED, f"({signal_name(-status)})")
        if status or not os.path.exists(job.outcome_path):
            raise Aborted(Status.CRASHED, f"(exited with status {status} before it gave a verdict)")
        with open(job.outcome_path, "rb") as file:
            outcome: Outcome = pickle.load(file)
        return outcome

    def _execute(
        self, job: Job, log: Log, deadline: float, program: Program, recorder: Recorder | None
    ) -> Completed:
        """Run a program for a kind, and send its output to the log, the listener and the captures."""
        recorder = recorder if program.is_observed else None
        name, environment, cwd = program.arguments[0], dict(program.environment), program.cwd or job.cwd
        search_path = environment.get("PATH", os.defpath)
        path = name if "/" in name else find_program(name, search_path, cwd)
        if recorder and "/" not in name:
            # The observer does not see the harness search PATH, but the task depends on the result.
            recorder.add(recorder.translator.program_dependencies(name, search_path, cwd))
        if path is None:
            raise FileNotFoundError(errno.ENOENT, "it is not on PATH")
        request = marshal.dumps((path, list(program.arguments), environment, cwd))
        with ExitStack() as stack:

            def make_sink(capture: Capture | None) -> Sink:
                readers: list[Sink] = [capture.write] if capture else []
                if program.listener:
                    readers.append(program.listener)
                if not program.quiet:
                    readers.append(stack.enter_context(closing(log.stream())).write)
                return partial(_fan_out, readers)

            if not program.capture:
                # One pipe for both streams keeps the log in order.
                return Completed(self._submit(None, request, [make_sink(None)], deadline, recorder), b"", b"")
            stdout = stack.enter_context(closing(Capture(job.scratch)))
            stderr = stack.enter_context(closing(Capture(job.scratch)))
            status = self._submit(None, request, [make_sink(stdout), make_sink(stderr)], deadline, recorder)
            stdout.check_size()
            stderr.check_size()
            return Completed(status, stdout.content(), stderr.content())

    def _search(self, job: Job, deadline: float, patterns: Sequence[str], content: bytes) -> list[bool]:
        """Say for each regular expression whether it is found, within the case's time-out.

        The search runs in another process, since a thread cannot be stopped in the middle of one.
        """
        path, reply = f"{job.scratch}/searched-{os.urandom(4).hex()}", bytearray()
        with open(path, "wb") as file:
            file.write(content)
        try:
            request = marshal.dumps((list(patterns), path))
            with self._server(self._regex_arguments, {}) as searcher:
                searcher.run(request, [reply.extend], deadline, self._interrupt)
        except Aborted as aborted:
            if aborted.status is Status.TIMEOUT:
                message = f"(its {job.case.timeout:g} s ran out in the search for a regular expression)"
                raise Aborted(Status.TIMEOUT, message) from None
            raise
        finally:
            os.unlink(path)
        if len(reply) != len(patterns):
            raise Aborted(Status.CRASHED, "(the search for its regular expressions died)")
        return list(map(bool, reply))


def _is_stale(job: Job, recorder: Recorder, slot: Slot) -> bool:
    """Return whether a task that the job waited for may have changed what a slot's warm worker has loaded."""
    return slot.started_at < job.code_ready_at or (
        bool(job.case.needs) and recorder.is_outdated(slot.preloaded)
    )


def _variables_at_start(job: Job) -> dict[str, str]:
    """Return those of a job's variables that its warm worker must be started with."""
    # Another package may read any of the case's own variables as it is imported.
    own = {*job.case.env, *job.case.pass_env, *job.case.prepend} if job.modules else ()
    return {
        name: value
        for name, value in job.environment.items()
        if name.startswith(_READ_AT_START) or name in own
    }


def _last_activity(job: Job) -> str:
    with suppress(FileNotFoundError), open(job.activity_path, encoding="utf-8", errors="replace") as file:
        return file.read()
    return ""


def _server_key(arguments: Sequence[str], variables: Mapping[str, str]) -> tuple[str, ...]:
    return (*arguments, *(f"{name}={value}" for name, value in sorted(variables.items())))


def _fan_out(sinks: Sequence[Sink], content: bytes) -> None:
    for sink in sinks:
        sink(content)
