"""Keeps a signal from making a shell's watched call fail.

A signal can interrupt a call that is waiting for the supervisor. The call then fails with EINTR if the
signal's handler lacks SA_RESTART. dash's handler for SIGCHLD lacks it, so a pipeline would often find an
existing program missing. Once a shell has a child, the supervisor therefore attaches to it by ptrace, for
signals alone, and has the kernel restart such a call. It detaches when the shell executes a program, and
leaves other programs alone, so that debuggers and LeakSanitizer can attach to them.
"""

import ctypes
import os
import signal
from collections.abc import Callable, Collection
from contextlib import suppress

# These have the prefix PTRACE in ptrace(2).
_PEEKUSER, _POKEUSER, _CONT, _DETACH, _SEIZE, _LISTEN = 3, 6, 7, 17, 0x4206, 0x4208
_O_TRACEEXEC = 0x10
_EVENT_EXEC, _EVENT_STOP = 4, 128
# The offsets of `rax` and `orig_rax` in x86-64's `struct user`.
_RESULT, _CALL_NUMBER = 10 * 8, 15 * 8
# The kernel's internal results of an interrupted call. It restarts the first only under SA_RESTART, and the
# second always.
_ERESTARTSYS, _ERESTARTNOINTR = 512, 513
_WAIT_FOR_ALL = 0x40000000

_libc = ctypes.CDLL(None)
_libc.ptrace.restype = ctypes.c_long
_libc.ptrace.argtypes = [ctypes.c_long] * 4


class SignalGuard:
    """Traces shells to restart their interrupted calls, and reaps the supervisor's children.

    `watched` holds the numbers of the watched system calls. `descriptor` becomes readable when a child or a
    guarded process has stopped or ended.
    """

    def __init__(self, watched: Collection[int]) -> None:
        self._watched = watched
        self._knows_registers = os.uname().machine == "x86_64"
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        mask = (ctypes.c_uint64 * 16)(1 << (signal.SIGCHLD - 1))
        self.descriptor: int = _libc.signalfd(-1, mask, os.O_CLOEXEC | os.O_NONBLOCK)

    def guard(self, pid: int) -> None:
        """Attach to a shell, on x86-64 only.

        A failure, as under a debugger, is safe: an interrupted call is still detected, and the job is run
        again.
        """
        if self._knows_registers:
            _libc.ptrace(_SEIZE, pid, 0, _O_TRACEEXEC)

    def resume_stopped(self, may_restart: Callable[[int], bool]) -> list[int]:
        """Resume each stopped process, and return the ids of those that have ended.

        If a signal interrupted a process's watched call, `may_restart` decides whether the call is restarted.
        """
        ended = []
        with suppress(BlockingIOError):
            os.read(self.descriptor, 4096)
        with suppress(ChildProcessError):
            while (change := os.waitpid(-1, os.WNOHANG | _WAIT_FOR_ALL))[0]:
                if os.WIFSTOPPED(change[1]):
                    self._resume(*change, may_restart)
                else:
                    ended.append(change[0])
        return ended

    def _resume(self, pid: int, status: int, may_restart: Callable[[int], bool]) -> None:
        event, number = status >> 16, os.WSTOPSIG(status)
        if event == _EVENT_EXEC:
            _libc.ptrace(_DETACH, pid, 0, 0)
        elif event == _EVENT_STOP:  # Job control has stopped it, or has let it go on.
            _libc.ptrace(_CONT if number == signal.SIGTRAP else _LISTEN, pid, 0, 0)
        else:  # A signal is about to be delivered.
            if (
                _libc.ptrace(_PEEKUSER, pid, _RESULT, 0) == -_ERESTARTSYS
                and _libc.ptrace(_PEEKUSER, pid, _CALL_NUMBER, 0) in self._watched
                and may_restart(pid)
            ):
                _libc.ptrace(_POKEUSER, pid, _RESULT, -_ERESTARTNOINTR)
            _libc.ptrace(_CONT, pid, 0, number)
