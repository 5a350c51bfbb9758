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
from contextlib import suppress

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
        self._idle: list[socket.socket] = []
        self._has_children = False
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
        for connection in (self._control, *self._idle):
            connection.close()
        # It must live to end what its jobs left. If it had none, it may be in the middle of a long `preload`.
        if not self._has_children:
            self._process.kill()
        self._process.communicate()

    def run(self, job: bytes, sinks: Sequence[Sink], deadline: float, interrupt: int) -> int:
        """Returns the job's exit status, or minus its signal. `interrupt` becomes readable to stop it.

        One sink takes both stdout and stderr, in their order.
        """
        channel = self._channel()
        pipes = [os.pipe() for _ in sinks]
        outputs = {reader: sink for (reader, _), sink in zip(pipes, sinks, strict=True)}
        self._has_children = True
        try:
            watch = _Watch(channel, outputs, interrupt, self._process.kill)
            status = watch.until_ended(job, [writer for _, writer in pipes], deadline)
        except BaseException:
            # A reply may yet come, which is not for the next job.
            channel.close()
            raise
        finally:
            for reader, _ in pipes:
                os.close(reader)
        self._idle.append(channel)
        return status

    def _channel(self) -> socket.socket:
        with suppress(IndexError):
            return self._idle.pop()
        channel, theirs = socket.socketpair()
        channel.setblocking(False)
        # A dead server shows as the end of the channel.
        with theirs, self._lock, suppress(OSError):
            socket.send_fds(self._control, [b"c"], [theirs.fileno()])
        return channel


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

    def until_ended(self, job: bytes, writers: Sequence[int], deadline: float) -> int:
        try:
            # The time that the server takes to start is not the case's.
            allowed = deadline - time.monotonic()
            started_by = time.monotonic() + max(allowed, _START_SECONDS)
            self._send(NUMBER.pack(len(job)) + job, writers, started_by)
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

    def _send(self, request: bytes, writers: Sequence[int], deadline: float) -> None:
        """Closes the writers."""
        try:
            request = request[socket.send_fds(self._channel, [request], writers) :]
        except ConnectionError:
            return
        finally:
            for writer in writers:
                os.close(writer)
        if not request:
            return
        self._poll.modify(self._channel, select.POLLOUT)
        try:
            with suppress(ConnectionError):
                while request:
                    self._await_channel(deadline)
                    request = request[self._channel.send(request) :]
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
            self._read(ready)
            if self._channel.fileno() in ready:
                return
            if self._interrupt in ready:
                raise Aborted(Status.NOT_RUN, "interrupted")
        raise Aborted(Status.TIMEOUT, "")

    def _read(self, ready: Mapping[int, int]) -> None:
        for descriptor in self._outputs.keys() & ready.keys():
            if ready[descriptor] != select.POLLHUP and (content := os.read(descriptor, _PIPE_CAPACITY)):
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
        if self._outputs:
            self._read(dict(self._poll.poll(0)))
