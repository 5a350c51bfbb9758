"""Evaluates the ops that generate or rearrange elements, and cuts images into sliding windows.

These work on arrays of any dtype. So the rest of the checker also uses them to move error bounds, flags
on elements and positions exactly as the graph moves its data.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kernels.check.reference.rounding import constant
from kernels.ir.binding import Sizes, concrete_shape
from kernels.ir.constants import Array
from kernels.ir.errors import GraphError
from kernels.ir.graph import Instruction
from kernels.ir.ops import OPS, only_moves
from kernels.ir.sizes import Size


def is_movement(instruction: Instruction) -> bool:
    """Return whether the instruction only generates or rearranges elements."""
    return only_moves(instruction.op, instruction.attributes)


def has_indices(instruction: Instruction) -> bool:
    """Return whether the instruction's second operand indexes an axis of its first, as in a gather."""
    return "index" in OPS[instruction.op].operands.values()


def is_rearrangement(instruction: Instruction, position: int = 0) -> bool:
    """Return whether the op only moves or casts the elements of its operand at `position`."""
    is_index = has_indices(instruction) and position == 1
    return not is_index and (is_movement(instruction) or instruction.op in ("cast", "copy"))


def evaluate_movement(instruction: Instruction, operands: Sequence[Array], sizes: Sizes) -> Array:
    """Return the result of an instruction that `is_movement`. It may be a view of an operand.

    Raises `GraphError` if an index is out of range.
    """
    attributes = instruction.attributes
    if instruction.op == "arange":
        length, start, step = concrete_shape(
            (attributes["length"], attributes["start"], attributes["step"]), sizes
        )
        return start + step * np.arange(length, dtype=np.int64)
    x = operands[0]
    match instruction.op:
        case "as_shape":
            return x
        case "broadcast":
            return np.broadcast_to(x, concrete_shape(attributes["shape"], sizes))
        case "reshape":
            return x.reshape(concrete_shape(attributes["shape"], sizes))
        case "transpose":
            return x.transpose(attributes["axes"])
        case "slice":
            return np.asarray(x[(*(_subscript(entry, sizes) for entry in attributes["index"]), ...)])
        case "concat":
            return np.concatenate(operands, attributes["axis"])
        case "pad":
            return pad(x, attributes["widths"], constant(attributes["value"], instruction.result.dtype))
        case "gather":
            return np.asarray(np.take(x, checked_indices(instruction, x, operands[1]), attributes["axis"]))
        case "take_along_axis":
            return np.take_along_axis(x, checked_indices(instruction, x, operands[1]), attributes["axis"])
        case "scatter":
            places, updates = scatter_rows(instruction, x, *operands[1:])
            # Of equal indices the last wins, which NumPy does not promise of an assignment.
            _, from_end = np.unique(places[::-1], return_index=True)
            result = np.array(x)
            np.moveaxis(result, attributes["axis"], 0)[places[::-1][from_end]] = updates[::-1][from_end]
            return result
        case "resize":
            for axis, new in enumerate(concrete_shape(attributes["shape"], sizes)):
                x = (
                    x
                    if new == x.shape[axis]
                    else np.take(x, np.arange(new) * x.shape[axis] // max(new, 1), axis)
                )
            return x
    raise NotImplementedError(f"the reference lacks {instruction.op}")


def _subscript(entry: Any, sizes: Sizes) -> Any:
    if not isinstance(entry, tuple):
        return entry
    return slice(*(part.evaluate(sizes) if isinstance(part, Size) else part for part in entry))


def pad(x: Array, widths: Sequence[tuple[int, int]], fill: Array | float) -> Array:
    """Return `x` padded with `fill`. `widths` has a (before, after) pair for each axis."""
    sides = list(zip(x.shape, widths, strict=True))
    result = np.full([before + extent + after for extent, (before, after) in sides], fill, x.dtype)
    result[tuple(slice(before, before + extent) for extent, (before, _) in sides)] = x
    return result


def sliding_windows(x: Array, window: Sequence[int], attributes: Mapping[str, Any], fill: float) -> Array:
    """Return the windows that a convolution or a pool reads from the images `x`, padded with `fill`.

    The shape is [N, C, *the output's size, *the window's size].
    """
    padded = pad(x, [(0, 0), (0, 0), *attributes["padding"]], fill)
    # One array of indices for each spatial axis, shaped so that they broadcast together.
    positions = []
    for axis, dilation in enumerate(attributes["dilation"]):
        starts = np.arange(
            0, padded.shape[2 + axis] - (window[axis] - 1) * dilation, attributes["stride"][axis]
        )
        shape = [1] * 2 * len(window)
        shape[axis], shape[len(window) + axis] = len(starts), window[axis]
        positions.append((starts[:, None] + np.arange(window[axis]) * dilation).reshape(shape))
    return padded[:, :, *positions]


def checked_indices(instruction: Instruction, x: Array, indices: Array) -> Array:
    """Return the indices into an axis of `x` as positions from its start, or raise for one out of range."""
    extent = x.shape[instruction.attributes["axis"]]
    outside = (indices < -extent) | (indices >= extent)
    if outside.any():
        complaint = (
            f"{instruction.op}: the index {indices[outside][0]} is out of range for an axis of {extent}"
        )
        raise GraphError(complaint, instruction.line)
    return np.asarray(indices.astype(np.intp) % max(extent, 1))


def scatter_rows(instruction: Instruction, x: Array, indices: Array, updates: Array) -> tuple[Array, Array]:
    """Return a scatter's positions as a flat list, and its updates with the axis of those moved first."""
    axis = instruction.attributes["axis"]
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    updates = np.broadcast_to(updates, (*before, *indices.shape, *after)).reshape(
        *before, indices.size, *after
    )
    return checked_indices(instruction, x, indices).ravel(), np.moveaxis(updates, axis, 0)
