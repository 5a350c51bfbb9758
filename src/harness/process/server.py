"""The parent of every case: starts each in a process group of its own, and ends them all if the harness dies.

It runs as a script for commands, and inside a warm worker for Python kinds. To start fast it imports nothing
of the harness.

A request is one byte on the control socket with three descriptors: a channel, stdout and stderr. The job
follows on the channel. The replies there are the child's pid, or minus the errno, and later its status.
"""

import marshal
import os
import select
import signal
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress

NUMBER = struct.Struct("q")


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
    ignored = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)
    return os.posix_spawn(
        program, arguments, environment, file_actions=actions, setsid=True, setsigdef=ignored
    )


def serve(descriptor: int, start: Callable[[bytes, int, int], int]) -> None:
    """Serves requests until the other end of the control socket closes."""
    control = socket.socket(fileno=descriptor)
    control.set_inheritable(False)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    children: dict[int, socket.socket] = {}
    try:
        while True:
            ready = select.select([descriptor, woken], [], [])[0]
            if woken in ready:
                os.read(woken, 4096)
                _reap(children)
            if descriptor in ready and not _accept(control, start, children):
                return
    finally:
        for pid in children:
            kill_group(pid)


def _accept(
    control: socket.socket, start: Callable[[bytes, int, int], int], children: dict[int, socket.socket]
) -> bool:
    descriptors = socket.recv_fds(control, 1, 3)[1]
    if not descriptors:
        return False
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    channel = socket.socket(fileno=descriptors[0])
    with channel.makefile("rb") as stream:
        job = stream.read()
    try:
        pid = start(job, *descriptors[1:])
        children[pid] = channel
        _reply(channel, pid)
    except OSError as error:
        _reply(channel, -(error.errno or 1))
        channel.close()
    for descriptor in descriptors[1:]:
        os.close(descriptor)
    return True


def _reap(children: dict[int, socket.socket]) -> None:
    for pid in list(children):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            kill_group(pid)
            with children.pop(pid) as channel:
                _reply(channel, os.waitstatus_to_exitcode(status))


def _reply(channel: socket.socket, number: int) -> None:
    with suppress(OSError):
        channel.sendall(NUMBER.pack(number))


if __name__ == "__main__":
    # A job cut short means that the harness died while sending it.
    with suppress(EOFError, ConnectionError):
        serve(int(sys.argv[1]), spawn)
