"""Keeps other people's code in a child process, so that its crash or hang is just a failed check.

The child is a fork. It lives from one request to the next, and is started again after it has crashed.
Requests and replies are pickled. A reply is a pair: `note` and a line that explains a later crash, `error`
and an exception, or `value` and the result.
"""

import ctypes
import faulthandler
import fcntl
import os
import signal
import sys
import textwrap
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from typing import Any, Generic, NoReturn, TypeVar

from kernels.ir.errors import KernelRunError, KernelsError

Greeting = TypeVar("Greeting")
# Is called in the child, with a function that sends a note. It returns a first reply, and the function that
# serves each request.
Start = Callable[[Callable[[str], None]], tuple[Greeting, Callable[..., Any]]]

_POLL_SECONDS = 0.05
_MAX_MESSAGE_LINES = 6
_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))


class KernelCrash(KernelRunError):
    """The child died. `signal` is the one that killed it, or 0 if it exited."""

    signal = 0


class KernelProcess(Generic[Greeting]):
    """A child that runs `start`, and then serves calls. Close it, so that none of its processes is left.

    A start or a call that takes over `seconds` raises `KernelRunError`, as does any exception in the child
    but a `KernelsError`, which is passed on as it is.
    """

    def __init__(self, start: Start[Greeting], seconds: float, subject: str = "the kernel") -> None:
        """`subject` is what a report calls the child."""
        self._start, self._seconds, self._subject = start, seconds, subject
        self._pid = 0

    def start(self) -> Greeting:
        """Fork the child, and return its first reply."""
        self._connection, theirs = Pipe()
        watched, self._lifeline = os.pipe()
        sys.stdout.flush()
        sys.stderr.flush()
        if (pid := os.fork()) == 0:
            self._connection.close()
            os.close(self._lifeline)
            _serve(self._start, theirs, watched)
        self._pid = pid
        theirs.close()
        os.close(watched)
        greeting: Greeting = self._receive()
        return greeting

    def call(self, *arguments: Any) -> Any:
        """Return what the child's function returns for these arguments."""
        if not self._pid:
            self.start()
        with suppress(ConnectionError):  # `_receive` reports how it died.
            self._connection.send(arguments)
        return self._receive()

    def close(self) -> None:
        """End the child. It gets the time to write its coverage."""
        if self._pid:
            with suppress(ConnectionError, KernelRunError):
                self._connection.send(None)
                self._receive()
            self._kill()

    def _receive(self) -> Any:
        """Wait for a reply. Without one, the child is gone when this raises."""
        deadline, note = time.monotonic() + self._seconds, ""
        try:
            while (reply := self._next_reply(deadline, note))[0] == "note":
                note = reply[1]
        except BaseException:
            self._kill()
            raise
        if reply[0] == "error":
            raise reply[1]
        return reply[1]

    def _next_reply(self, deadline: float, note: str) -> tuple[str, Any]:
        is_open = True
        # The pipe does not end with the child if that has forked, so its status is asked for too.
        while time.monotonic() < deadline:
            if is_open and self._connection.poll(_POLL_SECONDS):
                try:
                    reply: tuple[str, Any] = self._connection.recv()
                    return reply
                except (EOFError, OSError):
                    is_open = False
            if ended := os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                raise _crash(self._subject, ended, note)
            time.sleep(0 if is_open else 0.001)
        raise KernelRunError(f"{self._subject} had not returned after {self._seconds:g} s", "hang")

    def _kill(self) -> None:
        if self._pid:
            # The child is not reaped yet, so its number can be no one else's.
            for kill in (os.killpg, os.kill):
                with suppress(ProcessLookupError, PermissionError):
                    kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
            self._connection.close()
            os.close(self._lifeline)
            self._pid = 0


def _crash(subject: str, ended: os.waitid_result, note: str) -> KernelCrash:
    if ended.si_code == os.CLD_EXITED:
        return KernelCrash(f"{subject} exited half way, with exit status {ended.si_status}", "crash")
    number = ended.si_status
    name = next((each.name for each in signal.Signals if each == number), f"signal {number}")
    crash = KernelCrash(f"{subject} crashed with {name}: {signal.strsignal(number)}\n{note}".strip(), "crash")
    crash.signal = number
    return crash


def _serve(start: Start[Any], connection: Connection, lifeline: int) -> NoReturn:
    """Be the child: answer each request until the parent sends None."""
    try:
        # However the parent ends, the end of this pipe raises SIGIO, which kills our whole process group.
        os.setpgid(0, 0)
        signal.signal(signal.SIGIO, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGIO])
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        if wait([lifeline], 0):  # It ended too early for a signal.
            os._exit(0)
        faulthandler.disable()  # It would print our own frames, and none of a C kernel's.
        # A background process that reads the terminal would be stopped.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        serve: Callable[..., Any] | None = None

        def begin() -> Any:
            nonlocal serve
            greeting, serve = start(lambda text: connection.send(("note", text)))
            return greeting

        _reply(connection, begin)
        while (arguments := connection.recv()) is not None and serve:
            _reply(connection, serve, *arguments)
    finally:
        os._exit(0)


def _reply(connection: Connection, function: Callable[..., Any], *arguments: Any) -> None:
    reply: tuple[str, Any]
    try:
        reply = "value", function(*arguments)
    except (KernelsError, KernelRunError) as error:
        reply = "error", error
    except BaseException as error:
        reply = "error", _describe(error)
    # What the kernel printed must reach the log, even if the next call crashes.
    sys.stdout.flush()
    sys.stderr.flush()
    ctypes.CDLL(None).fflush(None)
    connection.send(reply)


def _describe(error: BaseException) -> KernelRunError:
    """Return an exception of other people's code as a failure, with the place where it was raised."""
    frames = traceback.extract_tb(error.__traceback__)
    # The user's own line says more than one deep inside a library.
    own = [each for each in frames if "site-packages" not in each.filename and os.path.isfile(each.filename)]
    own = [each for each in own if not each.filename.startswith((_PACKAGE, os.path.dirname(os.__file__)))]
    kind = type(error).__name__
    said = [
        part
        for line in f"it raised {kind}: {error}".removesuffix(": ").splitlines()
        for part in textwrap.wrap(line, 170)
    ]
    lines = [*said[:_MAX_MESSAGE_LINES], *(f"at {each.filename}:{each.lineno}" for each in own[-1:])]
    details = "".join(traceback.format_exception(error))
    return KernelRunError("\n".join(lines), f"{kind} in {frames[-1].name}", details)
