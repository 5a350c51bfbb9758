"""The parent of every case: starts each in a process group of its own, and ends all that they leave behind.

It runs by itself for commands, and inside a warm worker for Python kinds. To start fast it imports nothing of
the harness.

The control socket brings pairs of channels, one pair for each job that may run at once. A job comes on the
first with its length before it, and with descriptors for stdout and stderr. The reply there is its status.
The second gets the child's pid, or minus the errno, and the time, which seldom need wake the harness.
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

INTEGER = struct.Struct("q")
START_NOTICE = struct.Struct("qd")

_PR_SET_CHILD_SUBREAPER = 36
_SIGNALS_TO_RESET = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)


def kill_group(pid: int, number: int = signal.SIGKILL) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, number)


def spawn(job: bytes, stdout: int, stderr: int) -> int:
    program, arguments, environment, cwd = marshal.loads(job)
    os.chdir(cwd)
    actions = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_DUP2, stdout, 1),
        (os.POSIX_SPAWN_DUP2, stderr, 2),
    ]
    # Not every Python has `setsid` here: conda-forge's lacks it. Our own session has no terminal anyway.
    return os.posix_spawn(
        program, arguments, environment, file_actions=actions, setpgroup=0, setsigdef=_SIGNALS_TO_RESET
    )


def serve(descriptor: int, start: Callable[[bytes, int, int], int]) -> None:
    """Serves jobs until the other end of the control socket closes."""
    if sys.platform == "linux":
        # A process that leaves its group and loses its parent then becomes ours, and so can be found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    server = _Server(descriptor, start)
    try:
        while server.serve_once():
            pass
    finally:
        server.end_children()


def _receive(connection: socket.socket, max_bytes: int) -> tuple[bytes, list[int]]:
    try:
        content, descriptors, *_ = socket.recv_fds(connection, max_bytes, 2)
    except ConnectionError:
        return b"", []
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return content, descriptors


class _Server:
    def __init__(self, descriptor: int, start: Callable[[bytes, int, int], int]) -> None:
        self._start = start
        self._control = socket.socket(fileno=descriptor)
        self._control.set_inheritable(False)
        self._wakeup_reader, wakeup_writer = os.pipe()
        os.set_blocking(wakeup_writer, False)
        signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.siginterrupt(signal.SIGCHLD, False)  # Under the observer, `chdir` can be interrupted.
        self._channels: dict[int, tuple[socket.socket, socket.socket]] = {}
        self._children: dict[int, socket.socket] = {}
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)
        self._poll.register(self._wakeup_reader, select.POLLIN)

    def serve_once(self) -> bool:
        """Waits for something to do, and does it. False once the harness is gone."""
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
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if channel := self._children.pop(ended[0], None):
                    if os.WIFSIGNALED(ended[1]):
                        # An observer notices an interrupted call only at the next one, so make one.
                        os.access("/", os.F_OK)
                    kill_group(ended[0])
                    _reply(channel, INTEGER.pack(os.waitstatus_to_exitcode(ended[1])))

    def end_children(self) -> None:
        """The children of each that ends become ours in turn."""
        for pid in self._children:
            kill_group(pid)
        while killed := [pid for pid in _own_children() if _kill(pid)]:
            for pid in killed:
                with suppress(ChildProcessError):
                    os.waitpid(pid, 0)


def _own_children() -> list[int]:
    """None, where the system does not list them."""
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
    serve(control, spawn)
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
