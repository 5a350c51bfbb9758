"""The process that answers a job slot's notifications. It is the parent of the slot's server."""

import errno
import fcntl
import marshal
import os
import select
import signal
import socket
import sys
import threading
from contextlib import suppress

from harness.deps.observer.calls import Calls
from harness.deps.observer.messages import receive_message, send_message
from harness.deps.observer.processes import Processes
from harness.deps.observer.seccomp import (
    CONTINUE,
    NOTIFICATION,
    RECEIVE,
    RESPONSE,
    SEND,
    Memory,
    install_filter,
)
from harness.deps.observer.signals import SignalGuard
from harness.deps.observer.syscalls import Architecture, native_architecture
from harness.layout import SCRATCH

_CALLS_BETWEEN_TIDYING = 1 << 14
_ID_MASK = (1 << 64) - 1
_PROBE = b"/proc/self/harness-probe"


def fork_observed(channel_descriptor: int, inherited: int, root: str) -> None:
    """Return in a child that is under the filter. This process supervises it, and exits when it does.

    `inherited` is a descriptor that only the child needs. `root` is the project's.
    """
    channel = socket.socket(fileno=channel_descriptor)
    ours, theirs = socket.socketpair()
    private = os.path.realpath(f"{root}/{SCRATCH}")
    try:
        architecture = native_architecture()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        if not (server := os.fork()):
            channel.close()
            ours.close()
            _enter_filter(architecture, theirs)
            return
        os.close(inherited)
        theirs.close()
        listener = _take_listener(architecture, ours)
    except OSError as error:
        with suppress(ConnectionError):
            send_message(channel, str(error.strerror).encode())
        os._exit(1)
    try:
        send_message(channel, b"")
        _supervise(architecture, listener, server, channel, private)
    except BaseException as error:
        os.kill(server, signal.SIGKILL)
        if not isinstance(error, ConnectionError):  # The harness is gone.
            sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)


def _enter_filter(architecture: Architecture, link: socket.socket) -> None:
    """Hand the listener to the parent, and make two calls for it to check."""
    with link:
        # `sendmsg` is watched, and nobody is listening yet. So a thread that has no filter passes it on.
        pipe = os.pipe()

        def pass_on() -> None:
            listener = int(os.read(pipe[0], 32))
            socket.send_fds(link, [b"%d" % listener], [listener] * (listener >= 0))

        (helper := threading.Thread(target=pass_on)).start()
        try:
            listener = install_filter(architecture)
        except OSError as error:
            listener = -(error.errno or errno.ENOSYS)
        os.write(pipe[1], b"%d" % listener)
        helper.join()
        if listener < 0:
            os._exit(1)
        for descriptor in (listener, *pipe):
            os.close(descriptor)
        for _ in range(2):
            os.access(_PROBE, os.F_OK)
        if not link.recv(1):
            os._exit(1)


def _take_listener(architecture: Architecture, link: socket.socket) -> int:
    """Return it once all that the observer counts on has been seen to work. Otherwise raise `OSError`."""
    with link:
        word, descriptors, *_ = socket.recv_fds(link, 32, 1)
        if not descriptors:
            is_nested = word == b"%d" % -errno.EBUSY
            raise OSError(0, "the harness is itself observed" if is_nested else "seccomp is not available")
        listener, ids = descriptors[0], []
        try:
            for _ in range(2):
                call, thread, _, _, _, _, *arguments = NOTIFICATION.unpack(_receive(listener))
                ids.append(call)
                is_readable = _PROBE in (Memory().string(thread, each) for each in arguments[:2])
                is_readable &= os.readlink(f"/proc/{thread}/exe") == os.readlink("/proc/self/exe")
                fcntl.ioctl(listener, SEND, RESPONSE.pack(call, 0, 0, CONTINUE))
        except PermissionError:
            is_readable = False
        except OSError:
            raise OSError(0, "it needs Linux 5.5 or newer, with /proc") from None
        if not is_readable or ids[1] != (ids[0] + 1) & _ID_MASK:
            raise OSError(0, "this system does not let one process inspect another")
        link.send(b"!")
        return listener


def _receive(listener: int, empty: bytes = bytes(NOTIFICATION.size)) -> bytes:
    return fcntl.ioctl(listener, RECEIVE, empty)


def _supervise(
    architecture: Architecture, listener: int, server: int, channel: socket.socket, private: str
) -> None:
    """Answer until the server has ended. Without us, each watched call would fail."""
    sys.setrecursionlimit(20_000)  # A path is resolved by recursion, with two frames for each directory.
    guard = SignalGuard(frozenset(architecture.numbers.values()))
    processes = Processes(server, guard.guard)
    calls = Calls(architecture, processes, private)
    waiting = select.poll()
    for descriptor in (channel.fileno(), guard.descriptor, listener):
        waiting.register(descriptor, select.POLLIN)
    expected, count = None, 0
    while True:
        descriptor, event = waiting.poll()[0]
        if descriptor == listener and event & select.POLLIN:
            try:
                call, thread, _, number, abi, _, *arguments = NOTIFICATION.unpack(_receive(listener))
            except FileNotFoundError:
                continue
            # Ids are consecutive. A call that a signal interrupts before we receive it leaves a gap.
            for _ in range(0 if expected is None else (call - expected) & _ID_MASK):
                processes.note_interruption()
            expected, count = (call + 1) & _ID_MASK, count + 1
            refusal = calls.take(thread, number, abi, arguments)
            try:
                response = (
                    RESPONSE.pack(call, 0, -refusal, 0) if refusal else RESPONSE.pack(call, 0, 0, CONTINUE)
                )
                fcntl.ioctl(listener, SEND, response)
            except FileNotFoundError:
                processes.note_interruption()
            if not count % _CALLS_BETWEEN_TIDYING:
                processes.tidy()
        elif descriptor == channel.fileno():
            try:
                if request := receive_message(channel):
                    calls.hidden = frozenset(marshal.loads(request))
                else:
                    send_message(channel, marshal.dumps(calls.end_job()))
                    processes.begin_job()
                    calls.begin_job()
                    expected = None
            except (EOFError, ConnectionError):
                waiting.unregister(channel)
        elif descriptor == listener or server in guard.attend(processes.note_restart):
            return
