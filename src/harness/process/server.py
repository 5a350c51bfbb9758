"""The parent of every case: starts each in a process group of its own, and kills all that they leave behind.

This file is run as a program to start commands. Warm workers and the regex server import `serve`, and supply
their own way to start a job. To start quickly, and under `python -I -S`, it imports nothing of the harness.

The protocol, over Unix sockets, whose other end is `launcher.py`:

    control   in:  one byte, with two descriptors: a new job channel and its start channel
                   Its end means that the harness is gone, and the server then kills its children
    job       in:  INTEGER, the request's length; the request; descriptors for stdout and stderr, or one
                   for both
              out: INTEGER, the exit status or minus the signal
    start     out: START_NOTICE, the child's pid or minus the errno, and `time.monotonic()`

A pair of channels carries one job at a time. The start channel is apart so that its notice does not wake the
harness, which needs it only at the end or to stop the job. A request that is cut short closes its channels.
Both ends are always the same code, so the protocol has no version.
"""

import ctypes
import marshal
import os
import select
import signal
import socket
import struct
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

INTEGER = struct.Struct("q")
START_NOTICE = struct.Struct("qd")

_PR_SET_CHILD_SUBREAPER = 36
# Python or the harness's caller may ignore these, and a child would inherit that.
_SIGNALS_TO_RESET = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)


def kill_group(pid: int, number: int = signal.SIGKILL) -> None:
    """Send a signal to a process group, if that still exists and may be signalled."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, number)


def spawn(empty: int, job: bytes, stdout: int, stderr: int) -> int:
    """Start a command in a new process group and return its pid.

    The request is `(program, arguments, environment, cwd)`, by `marshal`. Its stdin is the descriptor
    `empty`: opening the null device anew would be one more call for the observer to hold.
    """
    program, arguments, environment, cwd = marshal.loads(job)
    os.chdir(cwd)
    actions = [
        (os.POSIX_SPAWN_DUP2, empty, 0),
        (os.POSIX_SPAWN_DUP2, stdout, 1),
        (os.POSIX_SPAWN_DUP2, stderr, 2),
    ]
    # Not every Python's `posix_spawn` has `setsid`: conda-forge's lacks it. A new group is enough, since
    # the server's session has no terminal.
    return os.posix_spawn(
        program, arguments, environment, file_actions=actions, setpgroup=0, setsigdef=_SIGNALS_TO_RESET
    )


def serve(descriptor: int, start: Callable[[bytes, int, int], int]) -> None:
    """Serve jobs until the other end of the control socket closes, then kill all descendants.

    `start(request, stdout, stderr)` must start a child that leads a new process group, and return its pid.
    """
    if sys.platform == "linux":
        # A process that leaves its group and loses its parent then becomes our child, and can be found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    server = _Server(descriptor, start)
    try:
        while server.serve_once():
            pass
    finally:
        server.end_children()


def _receive(connection: socket.socket, max_bytes: int) -> tuple[bytes, list[int]]:
    """Return a message and its descriptors, which children will not inherit. Both are empty at the end."""
    try:
        content, descriptors, *_ = socket.recv_fds(connection, max_bytes, 2)
    except ConnectionError:
        return b"", []
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return content, descriptors


class _Server:
    """A single-threaded poll loop over the control socket, the job channels and SIGCHLD."""

    def __init__(self, descriptor: int, start: Callable[[bytes, int, int], int]) -> None:
        self._start = start
        self._control = socket.socket(fileno=descriptor)
        self._control.set_inheritable(False)
        self._wakeup_reader, wakeup_writer = os.pipe()
        os.set_blocking(wakeup_writer, False)
        signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
        # The handler does nothing, but with one installed the signal writes to the pipe and ends `poll`.
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.siginterrupt(signal.SIGCHLD, False)  # Under the observer, `chdir` can be interrupted.
        # Each pair of channels by the job channel's descriptor, and each running job's channel by its pid.
        self._channels: dict[int, tuple[socket.socket, socket.socket]] = {}
        self._children: dict[int, socket.socket] = {}
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)
        self._poll.register(self._wakeup_reader, select.POLLIN)

    def serve_once(self) -> bool:
        """Wait for events and handle them. Return False once the harness is gone."""
        for descriptor, _ in self._poll.poll():
            if descriptor == self._wakeup_reader:
                os.read(descriptor, 4096)
                self._reap()
            elif descriptor in self._channels:
                self._take_job(*self._channels[descriptor])
            elif opened := _receive(self._control, 1)[1]:
                self._channels[opened[0]] = socket.socket(fileno=opened[0]), socket.socket(fileno=opened[1])
                self._poll.register(opened[0], select.POLLIN)
            else:
                return False
        return True

    def _take_job(self, channel: socket.socket, starts: socket.socket) -> None:
        """Read a request and start it, or close the channels if the harness has closed its ends."""
        content, outputs = _receive(channel, 1 << 16)
        length = INTEGER.unpack_from(content)[0] if outputs else -1
        job = content[INTEGER.size :]
        with suppress(ConnectionError):
            while len(job) < length and (more := channel.recv(length - len(job), socket.MSG_WAITALL)):
                job += more
        if len(job) == length:
            try:
                pid = self._start(job, outputs[0], outputs[-1])
                self._children[pid] = channel
            except OSError as error:
                pid = -(error.errno or 1)
            _reply(starts, START_NOTICE.pack(pid, time.monotonic()))
            if pid < 0:
                _reply(channel, INTEGER.pack(0))
        else:
            self._poll.unregister(channel)
            for each in self._channels.pop(channel.fileno()):
                each.close()
        for descriptor in outputs:
            os.close(descriptor)

    def _reap(self) -> None:
        """For each job that has ended, kill the rest of its process group and send its status."""
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if channel := self._children.pop(ended[0], None):
                    if os.WIFSIGNALED(ended[1]):
                        # An observer notices an interrupted call only at the next one, so make one.
                        os.access("/", os.F_OK)
                    kill_group(ended[0])
                    _reply(channel, INTEGER.pack(os.waitstatus_to_exitcode(ended[1])))

    def end_children(self) -> None:
        """Kill all descendants, in rounds: the orphans of each become children of this process."""
        for pid in self._children:
            kill_group(pid)
        while killed := [pid for pid in _own_children() if _kill(pid)]:
            for pid in killed:
                with suppress(ChildProcessError):
                    os.waitpid(pid, 0)


def _own_children() -> list[int]:
    """Return the pids of this process's children, or an empty list if the system does not list them."""
    with suppress(OSError), open(f"/proc/self/task/{os.getpid()}/children") as listing:
        return list(map(int, listing.read().split()))
    return []


def _kill(pid: int) -> bool:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGKILL)
        return True
    return False


def _reply(channel: socket.socket, content: bytes) -> None:
    with suppress(OSError):
        channel.sendall(content)


def main(control: int) -> None:
    """Serve commands until the harness closes the control socket, then exit."""
    serve(control, partial(spawn, os.open(os.devnull, os.O_RDONLY)))
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
