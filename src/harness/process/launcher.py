"""Runs jobs through a server process, with time-outs and captured output."""

import math
import os
import select
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress

from harness.model import Status
from harness.process.server import NUMBER, kill_group

_GRACE_SECONDS = 1.0
_START_SECONDS = 60.0
_PIPE_CAPACITY = 1 << 20

Sink = Callable[[bytes], None]


class Aborted(Exception):
    """The case ended without a word from its kind: it crashed, ran too long or was interrupted."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


class Server:
    """A running `server.serve`. Any number of threads may run jobs on it at once."""

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str], root: str) -> None:
        self._control, theirs = socket.socketpair()
        self._lock = threading.Lock()
        self._busy: set[socket.socket] = set()
        with theirs:
            # In its own session it outlives a signal to ours, and can then end the children.
            self._process = subprocess.Popen(
                [*arguments, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                env=environment,
                cwd=root,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        self._control.close()
        # A busy server must live to end its children. An idle one may be in the middle of a long `preload`.
        if not self._busy:
            self._process.kill()
        self._process.communicate()

    def run(self, job: bytes, sinks: tuple[Sink, Sink], deadline: float, interrupt: int) -> int:
        """Returns the job's exit status, or minus its signal. `interrupt` becomes readable to stop it."""
        with ExitStack() as stack:
            channel, theirs = socket.socketpair()
            stack.enter_context(channel)
            self._busy.add(channel)
            stack.callback(self._busy.discard, channel)
            pipes = [os.pipe(), os.pipe()]
            for reader, _ in pipes:
                stack.callback(os.close, reader)
            # A dead server shows as the end of the channel.
            with theirs, self._lock, suppress(OSError):
                socket.send_fds(self._control, [b"j"], [theirs.fileno(), pipes[0][1], pipes[1][1]])
            for _, writer in pipes:
                os.close(writer)
            outputs = {pipes[0][0]: sinks[0], pipes[1][0]: sinks[1]}
            return _Watch(channel, outputs, interrupt, self._process.kill).until_ended(job, deadline)


class _Watch:
    """Follows one job from its request to its status."""

    def __init__(
        self,
        channel: socket.socket,
        outputs: dict[int, Sink],
        interrupt: int,
        kill_server: Callable[[], None],
    ) -> None:
        self._channel = channel
        self._outputs = outputs
        self._interrupt = interrupt
        self._kill_server = kill_server
        self._pid = 0
        self._poll = select.poll()
        for descriptor in (channel.fileno(), interrupt, *outputs):
            self._poll.register(descriptor, select.POLLIN)

    def until_ended(self, job: bytes, deadline: float) -> int:
        try:
            # The time that the server takes to start is not the case's.
            allowed = deadline - time.monotonic()
            started_by = time.monotonic() + max(allowed, _START_SECONDS)
            self._send(job, started_by)
            pid = self._next_number(started_by)
            if pid < 0:
                raise OSError(-pid, os.strerror(-pid))
            self._pid = pid
            return self._next_number(time.monotonic() + allowed)
        except BaseException as error:
            if self._pid or isinstance(error, Aborted):
                self._stop()
            raise
        finally:
            self._drain()

    def _send(self, job: bytes, deadline: float) -> None:
        self._channel.setblocking(False)
        self._poll.modify(self._channel, select.POLLOUT)
        try:
            with suppress(ConnectionError):
                while job := job[self._channel.send(job) :]:
                    self._await_channel(deadline)
                self._channel.shutdown(socket.SHUT_WR)
        finally:
            self._poll.modify(self._channel, select.POLLIN)

    def _next_number(self, deadline: float) -> int:
        self._await_channel(deadline)
        with suppress(ConnectionError):
            if reply := self._channel.recv(NUMBER.size):
                return int(NUMBER.unpack(reply)[0])
        raise Aborted(Status.CRASHED, "(the worker that started it died)")

    def _await_channel(self, deadline: float) -> None:
        while (remaining := deadline - time.monotonic()) > 0:
            ready = dict(self._poll.poll(math.ceil(min(remaining, 3600) * 1000)))
            for descriptor in [each for each in self._outputs if each in ready]:
                self._read(descriptor)
            if self._channel.fileno() in ready:
                return
            if self._interrupt in ready:
                raise Aborted(Status.NOT_RUN, "interrupted")
        raise Aborted(Status.TIMEOUT, "")

    def _read(self, descriptor: int) -> None:
        if content := os.read(descriptor, _PIPE_CAPACITY):
            self._outputs[descriptor](content)
        else:
            self._poll.unregister(descriptor)
            del self._outputs[descriptor]

    def _stop(self) -> None:
        self._poll.unregister(self._interrupt)
        if not self._pid:
            try:
                self._pid = max(0, self._next_number(time.monotonic() + _GRACE_SECONDS))
            except Aborted:
                self._kill_server()  # It hangs in `preload`, or is dead already.
        if self._pid:
            for number in (signal.SIGTERM, signal.SIGKILL):
                kill_group(self._pid, number)
                with suppress(Aborted):
                    self._next_number(time.monotonic() + _GRACE_SECONDS)
                    return

    def _drain(self) -> None:
        """Takes what is in the pipes without waiting for their end: a stray child may hold them open."""
        ready = dict(self._poll.poll(0))
        for descriptor in [each for each in self._outputs if each in ready]:
            self._read(descriptor)
