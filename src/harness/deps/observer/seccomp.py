"""Wraps the kernel's interfaces: the seccomp filter, its notifications, and reading a process's memory.

See seccomp(2), seccomp_unotify(2) and process_vm_readv(2).
"""

import ctypes
import fcntl
import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress

from harness.deps.observer.syscalls import AT_EMPTY_PATH, Architecture

# The listener's ioctls: SECCOMP_IOCTL_NOTIF_RECV and SECCOMP_IOCTL_NOTIF_SEND.
RECEIVE = 0xC0502100
SEND = 0xC0182101
# `struct seccomp_notif`: the notification's id, the thread, flags, the call's number, its architecture, the
# instruction pointer and six arguments.
NOTIFICATION = struct.Struct("QIIiIQ6Q")
# `struct seccomp_notif_resp`: the id, a return value, a negated errno, and flags.
RESPONSE = struct.Struct("QqiI")
# The response flag that lets the kernel carry out the call.
CONTINUE = 1

_SET_FLAGS, _SYNC_WAKE_UP = 0x40082104, 1
_PR_SET_NO_NEW_PRIVS = 38
_SET_MODE_FILTER = 1
# Without SPEC_ALLOW, some kernels turn on slow speculation mitigations for every filtered process.
_SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE_RECV = 4, 8, 32

# BPF opcodes, the filter's two verdicts, and offsets into `struct seccomp_data`.
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _NOTIFY = (_RETURN, 0, 0, 0x7FFF0000), (_RETURN, 0, 0, 0x7FC00000)
_NUMBER_OFFSET, _ARCHITECTURE_OFFSET, _ARGUMENTS_OFFSET = 0, 4, 16
_FIRST_X32_CALL = 0x40000000
_AT_FDCWD = 0xFFFFFF9C
_PAGE, _SHORT = 4096, 256

_libc = ctypes.CDLL(None, use_errno=True)

# An opcode, the two jump offsets, and an operand.
Instruction = tuple[int, int, int, int]


def install_filter(architecture: Architecture) -> int:
    """Put the calling thread and all its future children under the filter, and return the listener.

    The listener is the file descriptor from which notifications are received. Raise `OSError` if the kernel
    rejects the filter, with EBUSY if the process already has a listener.
    """
    code = b"".join(struct.pack("HBBI", *instruction) for instruction in _program(architecture))
    instructions = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(instructions))
    _libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    # With WAIT_KILLABLE_RECV, a signal cannot interrupt a call whose notification has been received. Linux
    # before 5.19 rejects the flag.
    for flags in (_WAIT_KILLABLE_RECV, 0):
        arguments = (architecture.numbers["seccomp"], _SET_MODE_FILTER, _SPEC_ALLOW | _NEW_LISTENER | flags)
        if (listener := _libc.syscall(*map(ctypes.c_long, arguments), program)) >= 0:
            return int(listener)
    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def set_sync_wake_up(listener: int, is_wanted: bool) -> None:
    """Set whether a caller and the supervisor hand one core back and forth. Linux before 6.6 ignores it."""
    with suppress(OSError):
        fcntl.ioctl(listener, _SET_FLAGS, _SYNC_WAKE_UP if is_wanted else 0)


def respond(listener: int, response: bytes, keeps_core: bool) -> None:
    """Send a response. Raise `FileNotFoundError` if a signal has interrupted the call meanwhile.

    With `keeps_core`, the caller goes on where the supervisor runs, which is far quicker than waking an idle
    core. That suits a run of calls from one thread, but would pull the processes of a parallel job together.
    """
    if keeps_core:
        fcntl.ioctl(listener, SEND, response)
        return
    set_sync_wake_up(listener, False)
    try:
        fcntl.ioctl(listener, SEND, response)
    finally:
        set_sync_wake_up(listener, True)


def _program(architecture: Architecture) -> Iterator[Instruction]:
    """Yield the filter, in classic BPF. It notifies on each watched call, and on any call of another ABI.

    A jump's two offsets count the instructions to skip if its test is true, and if it is false.
    """
    yield from ((_LOAD, 0, 0, _ARCHITECTURE_OFFSET), (_IF_EQUAL, 1, 0, architecture.audit), _NOTIFY)
    yield from ((_LOAD, 0, 0, _NUMBER_OFFSET), (_IF_AT_LEAST, 0, 1, _FIRST_X32_CALL), _NOTIFY)
    for name, number in architecture.numbers.items():
        body = list(_decision(name))
        yield from ((_IF_EQUAL, 0, len(body), number), *body)
    yield _ALLOW


def _decision(name: str) -> Iterable[Instruction]:
    """Return the instructions that decide about one system call, once its number has matched."""

    def load(argument: int, half: int = 0) -> Instruction:
        return _LOAD, 0, 0, _ARGUMENTS_OFFSET + 8 * argument + 4 * half

    if name in ("newfstatat", "statx"):  # Skip glibc's `fstat`: these with a descriptor and AT_EMPTY_PATH.
        flags = load(3 if name == "newfstatat" else 2)
        return (
            load(0),
            (_IF_EQUAL, 3, 0, _AT_FDCWD),
            flags,
            (_IF_ANY_BIT, 0, 1, AT_EMPTY_PATH),
            _ALLOW,
            _NOTIFY,
        )
    if name == "sendto":  # With a null address it is `send`, on a socket whose `connect` was seen.
        return load(4), (_IF_EQUAL, 0, 3, 0), load(4, 1), (_IF_EQUAL, 0, 1, 0), _ALLOW, _NOTIFY
    return [_ALLOW if name == "seccomp" else _NOTIFY]


class Memory:
    """Reads other processes' memory, through one reused buffer.

    A bad address gives no bytes and no error, since the held call is going to fail by itself.
    """

    def __init__(self) -> None:
        self._buffer = ctypes.create_string_buffer(_PAGE)
        # Each of these three is a `struct iovec`: an address and a length.
        self._local = (ctypes.c_uint64 * 2)(ctypes.addressof(self._buffer), _PAGE)
        self._remote = (ctypes.c_uint64 * 2)()
        self._short = (ctypes.c_uint64 * 2)(0, _SHORT)
        self._read = _libc.process_vm_readv
        self._one, self._zero = ctypes.c_ulong(1), ctypes.c_ulong(0)

    def read(self, thread: int, address: int, size: int) -> bytes:
        """Return up to a page of a thread's memory. Raise `PermissionError` for a non-dumpable process."""
        self._remote[0], self._remote[1] = address, size
        count = self._read(thread, self._local, self._one, self._remote, self._one, self._zero)
        if count >= 0:
            return self._buffer[:count]  # type: ignore[return-value]
        error = OSError(ctypes.get_errno(), "cannot read its memory")
        if isinstance(error, PermissionError):
            raise error
        return b""

    def short_string(self, thread: int, address: int) -> bytes:
        """Return a C string if a single short read gets all of it, or else no bytes."""
        self._short[0] = address
        if self._read(thread, self._local, self._one, self._short, self._one, self._zero) != _SHORT:
            return b""
        text = self._buffer.value
        return text if len(text) < _SHORT else b""

    def string(self, thread: int, address: int) -> bytes:
        """Return a C string of any length, without its terminator."""
        text = b""
        # No read crosses the end of a page, as the next may not be mapped.
        while part := self.read(thread, address, min(_PAGE - address % _PAGE, _SHORT + len(text))):
            if (end := part.find(0)) >= 0:
                return text + part[:end]
            text, address = text + part, address + len(part)
        return b""

    def strings(self, thread: int, address: int) -> list[str]:
        """Return a null-terminated array of strings, such as `argv`."""
        found: list[str] = []
        while pointer := int.from_bytes(self.read(thread, address + 8 * len(found), 8), "little"):
            found.append(os.fsdecode(self.string(thread, pointer)))
        return found
