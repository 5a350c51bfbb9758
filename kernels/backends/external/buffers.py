"""Gives a kernel memory in which its mistakes show: stray reads and writes, and outputs left unwritten.

Each tensor has a mapping of its own:

    | fence | guard zone | padding, tensor, padding | guard zone | fence |

The padding holds random bytes, which must not change. No page of a guard zone is ever touched by us, so one
that the operating system has since mapped was read or written by the kernel. That names the tensor, with no
crash.

A guard zone can border only one end of a tensor, so the kernel is called twice: with each tensor at the start
of its pages, and then at their end. The outputs start with a different poison each time, so an element that
holds the poison both times was never written, whatever its dtype.
"""

import ctypes
import functools
import math
import mmap
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kernels.backends.external.interface import Arrays
from kernels.ir.constants import Array
from kernels.ir.errors import KernelRunError
from kernels.ir.sizes import shape_text, storage_size

_PAGE = mmap.PAGESIZE
# A zone costs only address space. It also grows with its tensor, to hold an index that is scaled wrongly.
_MIN_ZONE_BYTES, _ZONE_PER_BYTE = 16 << 20, 8
# As floats, the first is NaN, which survives a sum. The second is large, and survives a maximum.
_POISONS = (0xFF, 0x7B)
# Linux's MAP_NORESERVE, which Python names only from 3.13 on.
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0
_libc = ctypes.CDLL(None, use_errno=True)


class GuardedBuffer:
    """One tensor's mapping. `array` views the tensor and keeps it alive. `name` is empty if it has none."""

    def __init__(
        self,
        name: str,
        dtype: np.dtype[Any],
        shape: Sequence[int],
        strides: Sequence[int] | None,
        end_align: int,
    ) -> None:
        """`strides` are in bytes. With an `end_align`, the tensor lies as late as that alignment allows."""
        self.name = name
        steps = strides and [stride // dtype.itemsize for stride in strides]
        size = dtype.itemsize * (storage_size(shape, steps) if steps else math.prod(shape))
        self._zone = _round_up(_MIN_ZONE_BYTES + _ZONE_PER_BYTE * size)
        self._end = self._zone + _round_up(size) + _PAGE
        start = (self._end - size) // end_align * end_align if end_align else self._zone
        self._tensor = slice(start, start + size)

        self._bytes = _fenced_memory(self._end + self._zone)
        if not _reports_touched_pages():
            _forbid(self._bytes[: self._zone])
            _forbid(self._bytes[self._end :])
        # Each tensor's differs, so that a copy from one padding into another shows.
        random = np.random.default_rng(zlib.crc32(ascii(name).encode()))
        self._padding = [
            random.integers(1, 255, n, np.uint8) for n in (start - self._zone, self._end - start - size)
        ]
        self._bytes[self._zone : start], self._bytes[start + size : self._end] = self._padding
        self.array: Array = np.ndarray(shape, dtype, self._bytes.data, start, strides)

    @property
    def address(self) -> int:
        """Where the tensor starts, even if it is empty."""
        return int(self._bytes.ctypes.data + self._tensor.start)

    def fill(self, byte: int) -> None:
        """Set every byte of the tensor, and of the gaps that its strides leave."""
        self._bytes[self._tensor] = byte

    def stray_accesses(self) -> Iterator[tuple[str, str, str]]:
        """Yield `wrote` or `read`, the side, and how far out, for each side that was accessed."""
        start, stop, memory = self._tensor.start, self._tensor.stop, self._bytes
        # Both are turned so that offsets count away from the tensor.
        sides = (
            (
                "before the start",
                memory[self._zone : start][::-1],
                self._padding[0][::-1],
                memory[: self._zone],
                -1,
            ),
            ("past the end", memory[stop : self._end], self._padding[1], memory[self._end :], 1),
        )
        for side, padding, original, zone, direction in sides:
            touched = np.flatnonzero(_mapped_pages(zone)[::direction]) if _reports_touched_pages() else ()
            written = np.flatnonzero(padding != original)
            for page in touched if not written.size else ():
                offset = page * _PAGE
                if (found := np.flatnonzero(zone[::direction][offset : offset + _PAGE])).size:
                    written = found + offset + padding.size
                    break
            if written.size:
                first, last = (int(written[end]) // self.array.itemsize + 1 for end in (0, -1))
                extent = (
                    f"{first} to {last} elements" if last > first else f"{first} element{'s' * (first > 1)}"
                )
                yield "wrote", side, f", {extent} beyond it"
            elif len(touched):
                yield "read", side, ""


class Buffers:
    """The guarded buffers of one call of a kernel."""

    def __init__(self, poison: int, end_align: int) -> None:
        self._poison, self._end_align = poison, end_align
        self.all: list[GuardedBuffer] = []
        self.inputs: dict[str, Array] = {}

    def input(self, name: str, array: Array) -> GuardedBuffer:
        """Return a buffer with a copy of an input, at the same strides."""
        strides = None if array.flags.c_contiguous else array.strides
        buffer = self.allocate(name, array.dtype, array.shape, strides)
        buffer.array[...] = array
        self.inputs[name] = buffer.array
        return buffer

    def allocate(
        self, name: str, dtype: np.dtype[Any], shape: Sequence[int], strides: Sequence[int] | None = None
    ) -> GuardedBuffer:
        """Return a new buffer, full of poison."""
        self.all.append(buffer := GuardedBuffer(name, dtype, shape, strides, self._end_align))
        buffer.fill(self._poison)
        return buffer

    def stray_accesses(self, results: Mapping[str, Any]) -> Iterator[tuple[tuple[str, str], str]]:
        """Yield the tensor and the side of each stray access, with a line for the report.

        A buffer that has no name takes that of the result which lies in it.
        """
        for buffer in self.all:
            name = buffer.name or next((name for name, each in results.items() if _lies_in(each, buffer)), "")
            label = f"'{name}'" if name else "a tensor that it allocated"
            for verb, side, distance in buffer.stray_accesses():
                shape = shape_text(buffer.array.shape)
                yield (label, side), f"the kernel {verb} {side} of {label}, of shape {shape}{distance}"


def call_guarded(
    call: Callable[[Buffers], Mapping[str, Any]],
    inputs: Arrays,
    align: int,
    explain_crash: Callable[[str], None],
) -> list[Mapping[str, Any]]:
    """Have `call` run a kernel in each placement, and return the results that differ.

    Raises `KernelRunError` for a stray access or an unwritten element. A change to an input is copied to
    `inputs`. Every tensor starts at a multiple of `align` bytes, and of its element's size.
    """
    runs, strays = [], dict[tuple[str, str], str]()
    for poison, end_align in zip(_POISONS, (0, align), strict=True):
        if end_align:
            explain_crash(
                "it had just run on the same data with its tensors at the start of a page. If it needs them "
                "aligned, add to its implementation, say, align: 64"
            )
        runs.append(results := call(buffers := Buffers(poison, end_align)))
        for place, line in buffers.stray_accesses(results):
            # A zero that is written to a guard zone looks like a read, so a write says more.
            if not strays.get(place, "").startswith("the kernel wrote"):
                strays[place] = line
        changed = {
            name: own for name, own in buffers.inputs.items() if own.tobytes() != inputs[name].tobytes()
        }
        if changed and not strays:
            for name, array in changed.items():
                inputs[name][...] = array
            return [results]
    if strays:
        raise KernelRunError("\n".join(sorted(strays.values(), reverse=True)), "access out of bounds")
    first, second = runs
    comparable = [name for name in first if _have_one_form(first[name], second.get(name))]
    if unwritten := [line for name in comparable for line in _unwritten(name, first[name], second[name])]:
        raise KernelRunError("\n".join(unwritten), "unwritten output")
    is_same = len(comparable) == len(first) and all(first[x].tobytes() == second[x].tobytes() for x in first)
    return [first] if is_same else runs


def _unwritten(name: str, first: Array, second: Array) -> Iterator[str]:
    """Yield a line for the elements of an output that still show the poison, if any do."""
    holds = [
        np.ascontiguousarray(run).view(np.uint8).reshape(first.size, first.itemsize) == poison
        for run, poison in zip((first, second), _POISONS, strict=True)
    ]
    wrong = is_unwritten = holds[0].all(1) & holds[1].all(1)
    if first.dtype.kind in "fV":
        # A sum that starts from the first poison keeps its bits, and from the second is no NaN.
        with np.errstate(all="ignore"):
            wrong = holds[0].all(1) & ~np.isnan(second).ravel()
    if wrong.any():
        ends = [shape_text(np.unravel_index(each, first.shape)) for each in np.flatnonzero(wrong)[[0, -1]]]
        where = f"from {ends[0]} to {ends[1]}" if wrong.sum() > 1 else f"at {ends[0]}"
        which = f"{wrong.sum()} of the {wrong.size} elements of '{name}'"
        mistake = (
            f"left {which} unwritten"
            if (wrong == is_unwritten).all()
            else f"used {which} before setting them"
        )
        yield f"the kernel {mistake}, {where}"


def _have_one_form(first: object, second: object) -> bool:
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)) or first.dtype.hasobject:
        return False
    return bool(first.dtype == second.dtype and first.shape == second.shape)


def _lies_in(result: object, buffer: GuardedBuffer) -> bool:
    return isinstance(result, np.ndarray) and np.may_share_memory(result, buffer.array)


def _round_up(size: int) -> int:
    return -(-size // _PAGE) * _PAGE


def _pointer(memory: Array) -> ctypes.c_void_p:
    return ctypes.c_void_p(memory.ctypes.data)


def _fenced_memory(size: int) -> Array:
    """Return untouched pages, between two inaccessible ones.

    Those keep out a read that runs on from a neighbouring mapping, as the observer's read of a string may.
    """
    mapping = mmap.mmap(-1, size + 2 * _PAGE, flags=mmap.MAP_PRIVATE | _NO_RESERVE)
    memory = np.frombuffer(mapping, np.uint8)
    if hasattr(mmap, "MADV_NOHUGEPAGE"):  # A huge page would map the zones along with the tensor.
        _libc.madvise(_pointer(memory), ctypes.c_size_t(memory.size), mmap.MADV_NOHUGEPAGE)
    _forbid(memory[:_PAGE])
    _forbid(memory[-_PAGE:])
    return memory[_PAGE:-_PAGE]


def _forbid(pages: Array) -> None:
    """Make any access to some pages a crash."""
    _libc.mprotect(_pointer(pages), ctypes.c_size_t(pages.size), 0)


def _mapped_pages(memory: Array) -> Array:
    """Return, for each page of some memory, whether it has been touched."""
    pages = np.zeros(memory.size // _PAGE, np.uint8)
    if _libc.mincore(_pointer(memory), ctypes.c_size_t(memory.size), _pointer(pages)):
        pages[:] = 1
    return pages & 1


@functools.cache
def _reports_touched_pages() -> bool:
    """Say whether `mincore` tells a page that was read from one that was not. gVisor's does not.

    Where it does not, the guard zones are made inaccessible, and a stray access is a crash.
    """
    memory = np.frombuffer(mmap.mmap(-1, 2 * _PAGE, flags=mmap.MAP_PRIVATE), np.uint8)
    return not memory[0] and _mapped_pages(memory).tolist() == [1, 0]
