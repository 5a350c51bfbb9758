"""The supervisor: the process that answers a job slot's seccomp notifications.

`fork_observed` splits a new slot's process in two. The child installs the filter, passes the listener to its
parent, and becomes the slot's server. The parent checks that observation works on this system, reports the
result to the harness, and runs the event loop until the server ends. The loop waits for notifications, for
the harness's requests (see `messages.py`) and for stopped shells (see `signals.py`).
"""

import errno
import fcntl
import itertools
import marshal
import os
import select
import signal
import socket
import sys
import threading
from contextlib import suppress

from harness.deps.observer.call_cache import CallResult
from harness.deps.observer.fast_path import FastPath, compile_library, load_library, save_library
from harness.deps.observer.job import JobRecorder
from harness.deps.observer.messages import receive_message, send_message
from harness.deps.observer.seccomp import (
    CONTINUE,
    NOTIFICATION,
    RECEIVE,
    RESPONSE,
    SEND,
    Memory,
    install_filter,
    respond,
    set_sync_wake_up,
)
from harness.deps.observer.signals import SignalGuard
from harness.deps.observer.syscalls import Architecture, native_architecture
from harness.layout import STATE

_WAKES_BETWEEN_PRUNING = 16
# A job with fewer calls gains nothing from the fast path, or less than compiling it costs.
_CALLS_BEFORE_FAST_PATH, _CALLS_BEFORE_COMPILING = 100, 4000
_ID_MASK = (1 << 64) - 1
_PROBE = b"/proc/self/harness-probe"


def fork_observed(channel_descriptor: int, inherited: int, root: str, private: str) -> None:
    """Fork, and return only in the child, which is under the filter. The parent supervises it, then exits.

    `channel_descriptor` is the socket to the harness, and `inherited` a descriptor that only the child needs.
    `root` is the project's root. Nothing below the `private` directory is recorded. If observation does not
    work here, the harness is told why, and neither process returns.
    """
    channel = socket.socket(fileno=channel_descriptor)
    ours, theirs = socket.socketpair()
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
        _Supervisor(architecture, listener, server, channel, f"{root}/{STATE}/observer", private).run()
    except BaseException as error:
        os.kill(server, signal.SIGKILL)
        if not isinstance(error, ConnectionError):  # The harness is gone.
            sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)


def _enter_filter(architecture: Architecture, link: socket.socket) -> None:
    """In the child: install the filter, pass the listener to the parent, and make two test calls."""
    with link:
        # `sendmsg` is watched, and would block with no supervisor listening yet. So a thread that starts
        # before the filter sends the listener, or the negated errno if the filter cannot be installed.
        pipe = os.pipe()

        def pass_on() -> None:
            listener = int(os.read(pipe[0], 32))
            socket.send_fds(link, [b"%d" % listener], [listener] if listener >= 0 else [])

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
    """In the parent: receive the listener, and return it if the child's two test calls are observed properly.

    The observer must be able to read a caller's memory and its /proc entry, and notification ids must be
    consecutive. Otherwise raise `OSError`, with a message for the user.
    """
    with link:
        message, descriptors, *_ = socket.recv_fds(link, 32, 1)
        if not descriptors:
            is_nested = message == b"%d" % -errno.EBUSY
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


class _Supervisor:
    """The event loop. The fast path's compiled library is kept in `library_directory`."""

    def __init__(
        self,
        architecture: Architecture,
        listener: int,
        server: int,
        channel: socket.socket,
        library_directory: str,
        private: str,
    ) -> None:
        self._architecture, self._listener, self._server = architecture, listener, server
        self._channel, self._library_directory, self._private = channel, library_directory, private
        self._guard = SignalGuard(frozenset(architecture.numbers.values()))
        self._job = JobRecorder(architecture, private, server, self._guard.guard)
        self._waiting = select.poll()
        for descriptor in (channel.fileno(), self._guard.descriptor, listener):
            self._waiting.register(descriptor, select.POLLIN)
        self._has_channel = True
        # The id that the next notification should have. It is unknown at the start of a job.
        self._expected: int | None = None
        # How many calls of the current job Python has answered.
        self._calls = 0
        self._fast_path: FastPath[CallResult] | None = None
        self._has_compiled = False
        # A newly compiled library. It is saved only after the job, which may be deleting `build/`.
        self._unsaved = ""
        self._last_thread = 0
        set_sync_wake_up(listener, True)

    def run(self) -> None:
        """Answer notifications until the server has ended. Without this, every watched call would fail."""
        sys.setrecursionlimit(20_000)  # A path is resolved by recursion, with two frames for each directory.
        for wake in itertools.count(1):
            if not wake % _WAKES_BETWEEN_PRUNING:
                self._job.processes.prune()
            if self._job.cache.fast_path and self._expected is not None and self._run_fast_path():
                continue
            descriptor, event = self._waiting.poll()[0]
            if descriptor == self._listener and event & select.POLLIN:
                try:
                    notification = _receive(self._listener)
                except FileNotFoundError:  # A signal has just interrupted it.
                    continue
                self._respond(NOTIFICATION.unpack(notification))
            elif descriptor == self._channel.fileno():
                self._handle_request()
            else:
                is_hung_up = descriptor == self._listener  # No process is left under the filter.
                if is_hung_up or self._server in self._guard.resume_stopped(self._job.processes.note_restart):
                    return

    def _run_fast_path(self) -> bool:
        """Let the C loop answer while it can. If it stops at a call, answer that one and return True."""
        fast_path = self._job.cache.fast_path
        assert fast_path and self._expected is not None
        shared, channel = fast_path.shared, self._channel.fileno() if self._has_channel else -1
        shared.expected, shared.last_thread = self._expected, self._last_thread
        is_notified = not fast_path.serve(self._listener, channel, self._guard.descriptor)
        self._expected, self._last_thread = shared.expected, shared.last_thread
        if shared.logged:
            self._job.record_fast_path_calls()
        while shared.lost:
            shared.lost -= 1
            self._job.processes.note_interruption()
        if is_notified:
            self._respond(NOTIFICATION.unpack_from(shared))
        return is_notified

    def _respond(self, notification: tuple[int, ...]) -> None:
        """Record a held call, and let it continue or make it fail."""
        call, thread, _, number, architecture, _, *arguments = notification
        # Ids are consecutive. A call that a signal interrupts before we receive it leaves a gap.
        if call != self._expected and self._expected is not None:
            for _ in range((call - self._expected) & _ID_MASK):
                self._job.processes.note_interruption()
        self._expected = (call + 1) & _ID_MASK
        failure = self._job.handle(thread, number, architecture, arguments)
        self._calls += 1
        if self._calls in (_CALLS_BEFORE_FAST_PATH, _CALLS_BEFORE_COMPILING):
            self._start_fast_path()
        response = RESPONSE.pack(call, 0, -failure, 0) if failure else RESPONSE.pack(call, 0, 0, CONTINUE)
        # A job with a single scope runs no Make, Ninja or ctest, so it is taken to be serial.
        keeps_core = thread == self._last_thread or len(self._job.processes.scopes) == 1
        self._last_thread = thread
        try:
            respond(self._listener, response, keeps_core)
        except FileNotFoundError:  # A signal interrupted the call meanwhile.
            self._job.processes.note_interruption()

    def _start_fast_path(self) -> None:
        """Use the fast path for the rest of the job. It is compiled only for a job with very many calls."""
        library = None if self._fast_path else load_library(self._library_directory)
        if not (self._fast_path or library or self._has_compiled) and self._calls == _CALLS_BEFORE_COMPILING:
            self._has_compiled, self._unsaved = True, compile_library(self._private)
            library = load_library(self._private)
        if library:
            self._fast_path = FastPath(library, self._architecture.audit, self._job.cacheable)
        self._job.cache.fast_path = self._fast_path

    def _handle_request(self) -> None:
        try:
            if request := receive_message(self._channel):
                self._job.file_calls.hidden = frozenset(marshal.loads(request))
            else:
                if self._unsaved:
                    save_library(self._unsaved, self._library_directory)
                    self._unsaved = ""
                send_message(self._channel, marshal.dumps(self._job.end()))
                self._job.begin()
                self._expected, self._calls = None, 0
        except (EOFError, ConnectionError):
            # The harness is gone, but the server's calls need answers until it has ended.
            self._waiting.unregister(self._channel)
            self._has_channel = False
