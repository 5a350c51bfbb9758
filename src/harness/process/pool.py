"""Starts the servers that a run turns out to need, and runs kinds on them."""

import marshal
import os
import pickle
import sys
import threading
import time
from collections.abc import Mapping
from functools import partial

from harness.cache.installed import find_program
from harness.coverage import tracing
from harness.model import Completed, Kind, Outcome, Signalled, Status
from harness.process import server
from harness.process.environment import Environments
from harness.process.job import Job, JobContext, Program, outcome_of_exception, signal_name
from harness.process.launcher import Aborted, Server, Sink
from harness.process.log import Log

_MOST_CAPTURED = 64 << 20
_WORKER_SCRIPT = """\
import os, sys
root, entry_point, path, control = sys.argv[1:]
sys.path[:] = dict.fromkeys([*path.split(os.pathsep), *sys.path])
from harness import bytecode
bytecode.install(root, entry_point.replace(":", ".").partition(".")[0])
from harness.process import worker
worker.main(entry_point, int(control))
"""
# Threads do not survive a fork, and the cases already use every core.
_ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# These act when a process starts, so cases that differ in them cannot share a worker.
_READ_AT_START = ("LD_", "DYLD_", "PYTHON", tracing.SETTINGS)
_NEEDED_TO_START = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME")


class Pool:
    def __init__(self, root: str, environments: Environments) -> None:
        self._root = root
        self._environments = environments
        self._servers: dict[tuple[str, ...], Server] = {}
        self._lock = threading.Lock()
        self._interrupt, self._interrupter = os.pipe()

    def interrupt(self) -> None:
        """Stops every job, now and from now on. Safe in a signal handler."""
        os.write(self._interrupter, b"!")

    def close(self) -> None:
        for running in self._servers.values():
            running.close()
        os.close(self._interrupt)
        os.close(self._interrupter)

    def worker(self, entry_point: str, environment: Mapping[str, str]) -> Server:
        """Returns at once: the worker loads while the caller goes on."""
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        options = ["-P", "-u", "-B", "-X", "faulthandler"]
        at_start = {name: value for name, value in environment.items() if name.startswith(_READ_AT_START)}
        return self._server([*options, "-c", _WORKER_SCRIPT, self._root, entry_point, path], at_start)

    def _server(self, arguments: list[str], variables: dict[str, str]) -> Server:
        key = (*arguments, *(f"{name}={value}" for name, value in sorted(variables.items())))
        with self._lock:
            if key in self._servers and not self._servers[key].is_alive:
                self._servers.pop(key).close()
            if key not in self._servers:
                outer = self._environments.outer
                needed = {name: outer[name] for name in _NEEDED_TO_START if name in outer}
                environment = self._environments.base | needed | _ONE_THREAD | variables
                self._servers[key] = Server([sys.executable, *arguments], environment, self._root)
            return self._servers[key]

    def run(self, kind: Kind, entry_point: str, job: Job, log: Log) -> Outcome:
        """Raises Aborted if the case does not get as far as an outcome."""
        deadline = time.monotonic() + job.case.timeout
        if hasattr(kind, "preload"):
            return self._run_forked(entry_point, job, log, deadline)
        try:
            return kind.run(job.case, JobContext(job, log.note, partial(self._execute, job, log, deadline)))
        except Aborted:
            raise
        except Signalled as died:
            raise Aborted(Status.CRASHED, f"({signal_name(*died.args)})") from None
        except (Exception, SystemExit):
            return outcome_of_exception(log.note)

    def _run_forked(self, entry_point: str, job: Job, log: Log, deadline: float) -> Outcome:
        request = pickle.dumps(job._replace(environment={**_ONE_THREAD, **job.environment}))
        worker = self.worker(entry_point, job.environment)
        status = worker.run(request, [log.write], deadline, self._interrupt)
        if status < 0:
            raise Aborted(Status.CRASHED, f"({signal_name(-status)})")
        if status or not os.path.exists(job.outcome_path):
            raise Aborted(Status.CRASHED, f"(exited with status {status} before it gave a verdict)")
        with open(job.outcome_path, "rb") as file:
            outcome: Outcome = pickle.load(file)
        return outcome

    def _execute(self, job: Job, log: Log, deadline: float, program: Program) -> Completed:
        name, environment = program.arguments[0], dict(program.environment)
        path = name if "/" in name else find_program(name, environment.get("PATH", os.defpath), job.cwd)
        if path is None:
            raise FileNotFoundError(2, "it is not on PATH")
        request = marshal.dumps((path, list(program.arguments), environment, job.cwd))
        stdout, stderr = bytearray(), bytearray()
        logged: Sink = (lambda content: None) if program.quiet else log.write
        sinks = [_tee(logged, stdout), _tee(logged, stderr)] if program.capture else [logged]
        status = self._server(["-I", "-S", server.__file__], {}).run(
            request, sinks, deadline, self._interrupt
        )
        if max(len(stdout), len(stderr)) > _MOST_CAPTURED:
            raise Aborted(Status.FAILED, f"(printed more than {_MOST_CAPTURED >> 20} MB, too much to check)")
        return Completed(status, bytes(stdout), bytes(stderr))


def _tee(logged: Sink, captured: bytearray) -> Sink:
    def write(content: bytes) -> None:
        logged(content)
        if len(captured) <= _MOST_CAPTURED:
            captured.extend(content)

    return write
