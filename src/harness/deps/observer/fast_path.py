"""Compiles, loads and drives `fast_path.c`, which answers repeated calls at a third of Python's cost.

The trace is the same with or without the fast path. The library is compiled on first need, so a machine with
no C compiler goes without. It is kept as `build/harness/observer/fast-path-MACHINE-SOURCE-SELF.so`, where the
last two parts are the CRC-32 of the C source and of the library itself. An outdated or damaged library
therefore has the wrong name, and is never loaded.
"""

import ctypes
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Generic, TypeVar

from harness.deps.observer.seccomp import NOTIFICATION

_SOURCE = os.path.join(os.path.dirname(__file__), "fast_path.c")
# These must equal NUMBERS and LOG in the C file.
_NUMBERS, _LOG = 512, 1 << 14

# A system call as the program made it: its number, its flags, its absolute path, and `Program.lookup_class`.
RawCall = tuple[int, int, bytes, int]
_Result = TypeVar("_Result")


class _Shared(ctypes.Structure):
    """Mirrors `struct shared` in the C file, which documents the fields."""

    _fields_ = (
        ("notification", ctypes.c_ubyte * NOTIFICATION.size),
        ("expected", ctypes.c_uint64),
        ("architecture", ctypes.c_uint32),
        ("last_thread", ctypes.c_uint32),
        ("lost", ctypes.c_uint32),
        ("logged", ctypes.c_uint32),
        ("path_argument", ctypes.c_uint8 * _NUMBERS),
        ("flags_argument", ctypes.c_uint8 * _NUMBERS),
        ("log", ctypes.c_uint32 * _LOG),
    )


def load_library(folder: str) -> ctypes.CDLL | None:
    """Return the library if the directory holds an intact build of the current source, or else None."""
    with suppress(OSError):
        stem = _stem(folder)
        for path in (f"{folder}/{name}" for name in os.listdir(folder)):
            if path.startswith(stem) and path == f"{stem}-{_checksum(path)}.so":
                return ctypes.CDLL(path)
    return None


def compile_library(folder: str) -> str:
    """Compile the library into the directory, and return its path, or an empty string on failure."""
    with suppress(OSError):
        output = f"{_stem(folder)}.{os.getpid()}"
        quiet = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_WRONLY, 0) for number in (1, 2)]
        command = ["cc", "-O2", "-shared", "-fPIC", "-o", output, _SOURCE]
        variables = {**os.environ, "TMPDIR": folder}
        compiler = os.posix_spawnp("cc", command, variables, file_actions=quiet, setsigmask=())
        if not os.waitpid(compiler, 0)[1]:
            os.replace(output, path := f"{_stem(folder)}-{_checksum(output)}.so")
            return path
    return ""


def save_library(path: str, folder: str) -> None:
    """Copy a compiled library into the directory, for later runs. A failure is ignored."""
    from harness.storage import write_atomically

    with suppress(OSError), open(path, "rb") as file:
        write_atomically(f"{folder}/{os.path.basename(path)}", file.read(), 0o777)


def _stem(folder: str) -> str:
    return f"{folder}/fast-path-{os.uname().machine}-{_checksum(_SOURCE)}"


def _checksum(path: str) -> str:
    with open(path, "rb") as file:
        return f"{zlib.crc32(file.read()):08x}"


class FastPath(Generic[_Result]):
    """The C loop and its tables. It maps each call that it knows to a result, which is opaque to it.

    `audit` is the native architecture's AUDIT_ARCH. `cacheable` gives, by system call number, the positions
    of the arguments that hold the path and the flags.
    """

    def __init__(self, library: ctypes.CDLL, audit: int, cacheable: Mapping[int, tuple[int, int]]) -> None:
        self._library = library
        integer = ctypes.c_int
        library.set_call.argtypes = [integer, ctypes.c_uint64, ctypes.c_char_p, integer, integer]
        self.shared = _Shared.in_dll(library, "shared")
        self.shared.architecture = audit
        for number, (path, flags) in cacheable.items():
            self.shared.path_argument[number], self.shared.flags_argument[number] = path + 1, flags
        # The C loop knows a result by its index here.
        self._results: list[_Result] = []
        # These two are the C functions themselves.
        self.serve, self.set_thread = library.serve, library.set_thread

    def add(self, call: RawCall, result: _Result) -> None:
        """Let the C loop answer this call from now on. `take_log` reports each repeat with `result`."""
        self._library.set_call(*call, len(self._results))
        self._results.append(result)

    def remove(self, call: RawCall) -> None:
        """Have the C loop hand this call to Python again."""
        self._library.set_call(*call, -1)

    def clear_calls(self) -> None:
        self._library.clear_calls()
        self._results.clear()

    def clear_threads(self) -> None:
        self._library.clear_threads()

    def take_log(self) -> Iterator[tuple[int, _Result]]:
        """Return the calls that the C loop has answered, as (thread, result) in order, and empty its log."""
        log, self.shared.logged = self.shared.log[: self.shared.logged], 0
        return zip(log[::2], map(self._results.__getitem__, log[1::2]), strict=True)
