"""Runs jobs under the observer, in slots: a slot is a server with a supervisor of its own.

The supervisor sees the system calls of all that its server starts, so a slot runs one job at a time. The
harness speaks to it over a socket of its own, in the framing of `deps.observer.messages`:

    from it, once        why the observer does not work, or an empty message if it does
    to it, before a job  the paths to hide from the job, by `marshal`, if there are any
    to it, after a job   an empty message, which it answers with the fields of a `Trace`, by `marshal`
"""

import marshal
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress

from harness.deps.observer.messages import receive_message, send_message
from harness.deps.observer.trace import Access, Scope, Trace
from harness.deps.recorder import Recorder
from harness.process.launcher import Clock, ServerProcess, Sink


class Unobservable(Exception):
    """The observer does not work on this machine. The message says why."""


class Slot:
    """A server under the observer. The constructor raises `Unobservable` where that does not work."""

    def __init__(
        self, arguments: Sequence[str], environment: Mapping[str, str], root: str, clock: Clock
    ) -> None:
        self._channel, theirs = socket.socketpair()
        self._has_supervisor = True
        # What its warm worker read as it loaded. That is known once it has run a job.
        self.preloaded: Sequence[Access] = ()
        with theirs:
            self._server = ServerProcess(
                [*arguments, str(theirs.fileno())], environment, root, clock, [theirs.fileno()]
            )
        try:
            unobserved_reason = receive_message(self._channel).decode()
        except (EOFError, ConnectionError):
            unobserved_reason = "the observer did not start"
        if unobserved_reason:
            self.close()
            raise Unobservable(unobserved_reason)

    @property
    def started_at(self) -> float:
        return self._server.started_at

    @property
    def is_usable(self) -> bool:
        """Whether both the supervisor and the server are still alive."""
        return self._has_supervisor and self._server.is_alive

    def close(self) -> None:
        self._server.close()
        self._channel.close()

    def run(
        self, job: bytes, sinks: Sequence[Sink], deadline: float, interrupt: int, recorder: Recorder
    ) -> int:
        """Run a job as `ServerProcess.run` does, and give the recorder its trace however it ends."""
        if recorder.hidden:
            with suppress(ConnectionError):
                send_message(self._channel, marshal.dumps(list(recorder.hidden)))
        try:
            return self._server.run(job, sinks, deadline, interrupt)
        finally:
            recorder.add_trace(self._trace())

    def _trace(self) -> Trace | None:
        """Fetch the last job's trace, or return None if the supervisor has died."""
        try:
            send_message(self._channel, b"")
            accesses, scopes, *rest = marshal.loads(receive_message(self._channel))
        except (EOFError, ConnectionError):
            self._has_supervisor = False
            return None
        trace = Trace(accesses, list(map(Scope._make, scopes)), *rest)
        self.preloaded = accesses[: trace.preloaded]
        return trace
