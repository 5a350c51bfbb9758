"""Builds and drives `repeats.c`, which answers most of a long job's calls at a third of Python's cost.

The observer sees the same with or without it. It is compiled on first need, so a machine with no C compiler
goes without.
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
    _fields_ = (
        ("notification", ctypes.c_ubyte * NOTIFICATION.size),
        ("expected", ctypes.c_uint64),
        ("architecture", ctypes.c_uint32),
        ("lost", ctypes.c_uint32),
        ("logged", ctypes.c_uint32),
        ("path_argument", ctypes.c_uint8 * _NUMBERS),
        ("flags_argument", ctypes.c_uint8 * _NUMBERS),
        ("log", ctypes.c_uint32 * _LOG),
    )


def load_library(folder: str) -> ctypes.CDLL | None:
    """Return the library if it is in the folder. Its name has the checksums of its source and of itself."""
    with suppress(OSError):
        stem = _stem(folder)
        for path in (f"{folder}/{name}" for name in os.listdir(folder)):
            if path.startswith(stem) and path == f"{stem}-{_checksum(path)}.so":
                return ctypes.CDLL(path)
    return None


def compile_library(folder: str) -> str:
    """Return the path of a new library in the folder, or nothing if it cannot be compiled."""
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
    from harness.storage import write_atomically

    with suppress(OSError), open(path, "rb") as file:
        write_atomically(f"{folder}/{os.path.basename(path)}", file.read(), 0o777)


def _stem(folder: str) -> str:
    return f"{folder}/fast-path-{os.uname().machine}-{_checksum(_SOURCE)}"


def _checksum(path: str) -> str:
    with open(path, "rb") as file:
        return f"{zlib.crc32(file.read()):08x}"


class FastPath(Generic[_Result]):
    """`repeatable` gives, for a call's number, the arguments that hold its path and its flags."""

    def __init__(self, library: ctypes.CDLL, audit: int, cacheable: Mapping[int, tuple[int, int]]) -> None:
        self._library = library
        integer = ctypes.c_int
        library.set_call.argtypes = [integer, ctypes.c_uint64, ctypes.c_char_p, integer, integer]
        self.shared = _Shared.in_dll(library, "shared")
        self.shared.architecture = audit
        for number, (path, flags) in cacheable.items():
            self.shared.path_argument[number], self.shared.flags_argument[number] = path + 1, flags
        self._results: list[_Result] = []
        self.serve, self.set_thread = library.serve, library.set_thread

    def add(self, call: RawCall, result: _Result) -> None:
        self._library.set_call(*call, len(self._results))
        self._results.append(result)

    def remove(self, call: RawCall) -> None:
        self._library.set_call(*call, -1)

    def clear_calls(self) -> None:
        self._library.clear_calls()
        self._results.clear()

    def clear_threads(self) -> None:
        self._library.clear_threads()

    def take_log(self) -> Iterator[tuple[int, _Result]]:
        """Yield each thread with the answer to a call that it has repeated, in their order."""
        log, self.shared.logged = self.shared.log[: self.shared.logged], 0
        return zip(log[::2], map(self._results.__getitem__, log[1::2]), strict=True)
