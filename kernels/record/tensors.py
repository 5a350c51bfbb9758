"""Reads an `input` or `output` block of a case: the tensor's layout and its data.

The data comes from the first of these that the block has:

- `value_*` entries, as `elements.py` describes them.
- `path`: a side file of raw numbers in the machine's byte order, with no header. The path is relative to the
  case's directory, and must not lead out of it, even through a symbolic link.
- `random_data`: a recipe, as `recipes.py` describes it.

The data covers the tensor's storage: every position from its first element to its last, including any gaps
that the strides leave. A missing side file or a wrong number of values raises `RecordError`.
"""

import math
import os
import resource
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.dtypes import F64, DType
from kernels.ir.errors import suggestion
from kernels.ir.forking import cached_property
from kernels.ir.sizes import storage_size
from kernels.record.elements import (
    ELEMENT_TYPES,
    INT31,
    INT31_POSITIONS,
    ElementType,
    decode_int31,
    decode_values,
)
from kernels.record.prototxt import VALUE_KEYS, Block
from kernels.record.recipes import Recipe

# The id of an optional tensor that the call did not pass.
ABSENT_ID = "NULL"
_MAX_RANK = 31


@dataclass(frozen=True, eq=False)
class Tensor:
    """An input or an output of a case.

    `strides` count elements. `stored` is the flat storage, if the case lists the values or has a `side_file`.
    """

    id: str
    element: ElementType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    block: Block = field(repr=False)
    stored: Array | None = field(default=None, repr=False)
    side_file: Path | None = None

    @property
    def dtype(self) -> DType:
        """The dtype of the arrays in `parts`."""
        return F64 if self.element.name == INT31 else self.element.dtype

    @cached_property
    def recipe(self) -> Recipe | None:
        """The recipe that generates the data, or None if the data is stored or has no source.

        It is read only on demand, because public cases leave incomplete recipes on their outputs.
        """
        if self.stored is not None or self.id == ABSENT_ID or "random_data" not in self.block.fields:
            return None
        return Recipe.read(self.block.child("random_data"))

    @cached_property
    def parts(self) -> list[Array] | None:
        """The data as one array, or as a real and an imaginary array. It is None if there is no source."""
        count = 2 if self.element.is_complex else 1
        flat = self.stored
        if flat is None:
            if self.recipe is None:
                return None
            try:
                flat = self.recipe.draw(count * storage_size(self.shape, self.strides), self.dtype)
            except MemoryError:
                raise self.block.error(f"'{self.id}' is too large for the free memory", "shape") from None
        return [strided_view(flat[part::count], self.shape, self.strides) for part in range(count)]

    @cached_property
    def data(self) -> Array | None:
        """The data as an array of the tensor's shape, or None if there is no source.

        Both complex types give complex64.
        """
        if self.parts is None or len(self.parts) == 1:
            return self.parts[0] if self.parts else None
        with np.errstate(all="ignore"):
            return np.stack(self.parts, -1).astype(np.float32, order="C").view(np.complex64)[..., 0]


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    """Return the strides, in elements, of a row-major tensor with no gaps."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def strided_view(flat: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """Return a view of a flat array with this shape and these strides, which count elements.

    The caller must ensure that `flat` covers the whole storage.
    """
    if not flat.size:
        return flat.reshape(shape)
    steps = [stride * flat.strides[0] if n > 1 else 0 for n, stride in zip(shape, strides, strict=True)]
    # `as_strided` goes through NumPy's array interface, which cannot describe bf16, so view the bits.
    return np.lib.stride_tricks.as_strided(flat.view(f"u{flat.itemsize}"), shape, steps).view(flat.dtype)


def read_tensor(block: Block, folder: Path) -> Tensor:
    """Read an `input` or `output` block. Its side file, if it has one, is read from `folder`."""
    name = block.get("id", str, "")
    if name == ABSENT_ID:
        return Tensor(name, ELEMENT_TYPES["DTYPE_FLOAT"], (0,), (1,), block)
    if (dtype := block.require("dtype", str)) not in ELEMENT_TYPES:
        raise block.error(f"unknown dtype {dtype[:40]}.{suggestion(dtype[:40], ELEMENT_TYPES)}", "dtype")
    element = ELEMENT_TYPES[dtype]
    shape, strides = _read_layout(block.require("shape", Block), element)
    count, side_file = storage_size(shape, strides) * element.parts, None
    if key := next((key for key in VALUE_KEYS if key in block.value_chunks), None):
        stored = _read_listed_values(block, key, element, count)
    elif "path" in block.fields:
        side_file, stored = _read_side_file(block, folder, element, count)
    else:
        return Tensor(name, element, shape, strides, block)
    if element.name == INT31:
        if (position := block.get("position", int, 0)) not in INT31_POSITIONS:
            raise block.error(f"no number can have the position {position}", "position")
        stored = decode_int31(stored, position)
    return Tensor(name, element, shape, strides, block, stored, side_file=side_file)


def _read_layout(block: Block, element: ElementType) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the shape and the strides in a `shape` block, and check that the tensor can fit in memory."""
    shape, strides = block.all("dims", int), block.all("dim_stride", int)
    if len(shape) > _MAX_RANK:
        raise block.error(f"the shape has {len(shape)} dims, and the most is {_MAX_RANK}")
    if strides and len(strides) != len(shape):
        raise block.error(f"there are {len(shape)} dims but {len(strides)} strides", "dim_stride")
    if min([*shape, *strides], default=0) < 0:
        raise block.error("a dim or a stride is negative")
    steps = tuple(strides) or dense_strides(shape)
    needed, memory = max(storage_size(shape, steps), math.prod(shape)) * element.bytes, _memory_bytes()
    # NumPy also rejects an empty array whose other axes are too large to address.
    if needed > memory or math.prod(n or 1 for n in shape) >= 1 << 59:
        raise block.error(f"the shape {shape} is too large for this machine's {memory} bytes of memory")
    return tuple(shape), steps


def _memory_bytes() -> int:
    """Return the physical memory, or the process's address space limit if that is lower."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def _read_listed_values(block: Block, key: str, element: ElementType, count: int) -> Array:
    """Return the `count` numbers that the block lists under `key`."""
    chunks = block.value_chunks[key]
    # The `Tensor` keeps the block, so release the 64-bit copies of its values.
    block.value_chunks = {}
    if (found := sum(chunk.size for chunk in chunks)) != count:
        raise block.error(f"there are {found} {key} entries, but the shape and strides need {count}", key)
    try:
        return np.concatenate([decode_values(key, chunk, element.dtype) for chunk in chunks])
    except ValueError as error:
        raise block.error(f"the {key} entry {error} does not fit {element.name}", key) from None


def _read_side_file(block: Block, folder: Path, element: ElementType, count: int) -> tuple[Path, Array]:
    """Return the path of the block's side file, and the `count` numbers in it."""
    name, wanted = block.require("path", str), count * element.dtype.bytes
    try:
        path = Path(os.path.realpath(folder / name))
        if not path.is_relative_to(os.path.realpath(folder)):
            raise block.error(f"the path {name!r} leaves the case's directory; move the file into it", "path")
        if not path.is_file():
            raise block.error(f"the side file {name!r} is missing; copy it along with the case", "path")
        if (found := path.stat().st_size) != wanted:
            raise block.error(f"the side file {name!r} has {found} bytes, but {wanted} are needed", "path")
        return folder / name, np.fromfile(path, np.uint8).view(numpy_dtype(element.dtype))
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise block.error(f"cannot read the side file {name[:200]!r}: {reason}", "path") from None
