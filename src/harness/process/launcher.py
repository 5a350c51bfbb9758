"""Starts a server process and runs jobs on it, with time-outs and captured output.

This is the harness's end of the protocol that `server.py` describes.
"""

import math
import os
import select
import signal
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from harness.model import InnerTest, Status
from harness.process.server import INTEGER, START_NOTICE, kill_group

_TICK_SECONDS = 0.1
# A longer gap between two readings of the clock means that the harness was suspended.
_MAX_GAP_SECONDS = 0.5

# How long a job gets to end after a signal.
_GRACE_SECONDS = 1.0
# The shortest wait between two checks of whether a job has started.
_POLL_SECONDS = 0.01
# How long a server may take to start a job, unless the case's own time-out is longer.
_MAX_START_SECONDS = 60.0
_PIPE_CAPACITY = 1 << 20

# Takes each block of a program's output as it arrives.
Sink = Callable[[bytes], None]


class Clock:
    """A monotonic clock for time-outs, which stands still while the harness is stopped, as by Ctrl-Z.

    A thread reads it ten times a second, so a long gap between two readings means that no thread was running.
    A handler for SIGCONT would not do: Python runs it only after other threads have woken and timed out.
    """

    def __init__(self) -> None:
        # How far it is behind `time.monotonic`.
        self.lag = 0.0
        self._last = time.monotonic()
        self._lock, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._tick, daemon=True).start()

    def now(self) -> float:
        """Return the time in seconds, without the periods for which the harness was stopped."""
        with self._lock:
            last, self._last = self._last, time.monotonic()
            if self._last - last > _MAX_GAP_SECONDS:
                self.lag += self._last - last
            return self._last - self.lag

    def close(self) -> None:
        self._closed.set()

    def _tick(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            self.now()


class Aborted(Exception):
    """A case ended before its kind gave an outcome: it crashed, timed out or was interrupted.

    For a plain time-out the message is empty, and the engine supplies one.
    """

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status
        # Its inner tests that had ended by then.
        self.tests: Sequence[InnerTest] = ()


class _Channels(NamedTuple):
    """The two sockets for one job at a time: for its request and status, and for the notice of its start."""

    jobs: socket.socket
    starts: socket.socket

    def close(self) -> None:
        self.jobs.close()
        self.starts.close()


class ServerProcess:
    """A child process that runs `server.serve`. Any number of threads may run jobs on it at once.

    The descriptor of its control socket is appended to `arguments`. It also inherits the descriptors
    `inherited`.
    """

    def __init__(
        self,
        arguments: Sequence[str],
        environment: Mapping[str, str],
        root: str,
        clock: Clock,
        inherited: Sequence[int] = (),
    ) -> None:
        self.started_at = time.monotonic()
        self._clock = clock
        self._control, theirs = socket.socketpair()
        self._lock = threading.Lock()
        self._idle: list[_Channels] = []
        self._has_been_sent_a_job = False
        with theirs:
            # In a session of its own it survives a signal to the harness's group, and can end its children.
            # Nothing is written to its stdin: a warm worker watches that pipe for the harness's death.
            self._process = subprocess.Popen(
                [*arguments, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                env=environment,
                cwd=root,
                pass_fds=[theirs.fileno(), *inherited],
                start_new_session=True,
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        """Tell the server to end, and wait until it has killed what its jobs left running."""
        self._control.close()
        for channels in self._idle:
            channels.close()
        # A server that has run jobs must live to clean up after them. One that has had none may still be
        # importing, so it is killed.
        if not self._has_been_sent_a_job:
            self._kill()
        self._process.communicate()

    def _kill(self) -> None:
        """Kill the server's process group, which under the observer holds the supervisor too."""
        if self.is_alive:
            kill_group(self._process.pid)

    def run(self, job: bytes, sinks: Sequence[Sink], deadline: float, interrupt: int) -> int:
        """Run a job, and return its exit status, or minus the signal that killed it.

        `sinks` take stdout and stderr. A single sink takes both, in the order of their writing. `deadline` is
        a time of the `Clock`, and `interrupt` a descriptor that becomes readable to stop the job. In either
        event the job is killed and `Aborted` is raised. A program that cannot be started raises `OSError`.
        """
        channels, pipes = self._channels(), [os.pipe() for _ in sinks]
        outputs = {reader: sink for (reader, _), sink in zip(pipes, sinks, strict=True)}
        self._has_been_sent_a_job = True
        try:
            monitor = _JobMonitor(channels, outputs, interrupt, self._kill, self._clock)
            status = monitor.run(job, [writer for _, writer in pipes], deadline)
        except BaseException:
            # They are closed, so that a late reply is not taken for the next job's.
            channels.close()
            raise
        finally:
            for reader, writer in pipes:
                os.close(reader)
                os.close(writer)
        self._idle.append(channels)
        return status

    def _channels(self) -> _Channels:
        """Return an idle pair of channels, or open a new pair to the server."""
        if self._idle:
            with suppress(IndexError):
                return self._idle.pop()
        ours, theirs = (
            _Channels(*ends) for ends in zip(socket.socketpair(), socket.socketpair(), strict=True)
        )
        # If the server is dead, that shows later, as the end of the channels.
        with closing(theirs), self._lock, suppress(OSError):
            socket.send_fds(self._control, [b"c"], [end.fileno() for end in theirs])
        for end in ours:
            end.setblocking(False)
        return ours


class _JobMonitor:
    """The poll loop that follows one job from its request to its status, and passes its output on."""

    def __init__(
        self,
        channels: _Channels,
        outputs: Mapping[int, Sink],
        interrupt: int,
        kill_server: Callable[[], None],
        clock: Clock,
    ) -> None:
        self._channel, self._starts = channels
        self._outputs = outputs
        self._interrupt = interrupt
        self._kill_server = kill_server
        self._now, self._lag = clock.now, clock.lag
        # From the notice of its start. The pid is 0 until then, and minus the errno if it could not start.
        self._pid, self._started = 0, 0.0
        self._poll = select.poll()
        for descriptor in (self._channel.fileno(), interrupt, *outputs):
            self._poll.register(descriptor, select.POLLIN)

    def run(self, job: bytes, writers: Sequence[int], deadline: float) -> int:
        """Send the request with the write ends of its pipes, and wait for the status."""
        allowed = deadline - self._now()
        start_deadline = max(deadline, self._now() + _MAX_START_SECONDS)
        try:
            self._send(INTEGER.pack(len(job)) + job, writers, start_deadline)
            while (status := self._await_status(deadline)) is None:
                # The time-out counts from the child's start, so a server that is still loading uses none of
                # it.
                if self._has_started():
                    # `_started` is a `time.monotonic`, and the Clock is behind that by its lag.
                    deadline = self._started - self._lag + allowed
                else:
                    deadline = min(
                        self._now() + min(max(allowed, _POLL_SECONDS), _GRACE_SECONDS), start_deadline
                    )
                if deadline <= self._now():
                    raise Aborted(Status.TIMEOUT, "")
        except BaseException:
            self._stop()
            raise
        finally:
            # Drain the pipes, but do not wait for their end: a stray child may hold them open.
            self._read(dict(self._poll.poll(0)))
        if not self._has_started():
            raise OSError(-self._pid, os.strerror(-self._pid))
        return status

    def _send(self, request: bytes, writers: Sequence[int], deadline: float) -> None:
        """Send a request, which may be larger than the buffer of the socket."""
        try:
            request = request[socket.send_fds(self._channel, [request], writers) :]
            while request:
                self._poll.modify(self._channel, select.POLLOUT)
                try:
                    if not self._await_channel(deadline):
                        raise Aborted(Status.TIMEOUT, "")
                finally:
                    self._poll.modify(self._channel, select.POLLIN)
                request = request[self._channel.send(request) :]
        except ConnectionError:
            pass  # Then there will be no status either.

    def _has_started(self) -> bool:
        """Say whether the server has started the child, without waiting for its notice."""
        if not self._pid:
            with suppress(OSError, struct.error):
                self._pid, self._started = START_NOTICE.unpack(self._starts.recv(START_NOTICE.size))
        return self._pid > 0

    def _await_status(self, deadline: float) -> int | None:
        """Return the job's status, or None if it has not come by the deadline."""
        if not self._await_channel(deadline):
            return None
        try:
            return int(INTEGER.unpack(self._channel.recv(INTEGER.size))[0])
        except (ConnectionError, struct.error):
            raise Aborted(Status.CRASHED, "(the server that started it died)") from None

    def _await_channel(self, deadline: float) -> bool:
        """Pass output on until the job channel is ready, and say whether it was so by the deadline."""
        while (remaining := deadline - self._now()) > 0:
            ready = dict(self._poll.poll(math.ceil(min(remaining, 3600) * 1000)))
            self._read(ready)
            if self._channel.fileno() in ready:
                return True
            if self._interrupt in ready:
                raise Aborted(Status.NOT_RUN, "interrupted")
        return False

    def _read(self, ready: Mapping[int, int]) -> None:
        """Pass on what the ready pipes hold. The harness keeps a write end of each, so none gives EOF."""
        for descriptor in self._outputs.keys() & ready.keys():
            self._outputs[descriptor](os.read(descriptor, _PIPE_CAPACITY))

    def _stop(self) -> None:
        """End the job's process group with SIGTERM, and after a grace period with SIGKILL."""
        self._poll.unregister(self._interrupt)
        if not self._has_started():
            waiting = select.poll()
            waiting.register(self._starts, select.POLLIN)
            waiting.poll(_GRACE_SECONDS * 1000)
        if self._has_started():
            for number in (signal.SIGTERM, signal.SIGKILL):
                kill_group(self._pid, number)
                with suppress(Aborted):
                    if self._await_status(self._now() + _GRACE_SECONDS) is not None:
                        return
        elif not self._pid:
            self._kill_server()  # It hangs in `preload`, or is dead already.
