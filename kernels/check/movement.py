"""The ops that move elements and change none, and the windows that convolution and pooling read."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kernels.check.rounding import constant
from kernels.ir.binding import Array, Sizes, concrete
from kernels.ir.errors import GraphError
from kernels.ir.graph import Instruction


def move(instruction: Instruction, operands: Sequence[Array], sizes: Sizes) -> Array:
    x, attributes = operands[0], instruction.attributes
    match instruction.op:
        case "broadcast":
            return np.broadcast_to(x, concrete(attributes["shape"], sizes))
        case "reshape":
            return x.reshape(concrete(attributes["shape"], sizes))
        case "transpose":
            return x.transpose(attributes["axes"])
        case "slice":
            index = [slice(*entry) if isinstance(entry, tuple) else entry for entry in attributes["index"]]
            return np.asarray(x[(*index, ...)])
        case "concat":
            return np.concatenate(operands, attributes["axis"])
        case "pad":
            return pad(x, attributes["widths"], constant(attributes["value"], instruction.result.dtype))
        case "gather":
            return _gather(instruction, x, operands[1])
    raise NotImplementedError(f"the reference lacks {instruction.op}")


def pad(x: Array, widths: Sequence[tuple[int, int]], fill: Array | float) -> Array:
    sides = list(zip(x.shape, widths, strict=True))
    result = np.full([before + extent + after for extent, (before, after) in sides], fill, x.dtype)
    result[tuple(slice(before, before + extent) for extent, (before, _) in sides)] = x
    return result


def windows(x: Array, window: Sequence[int], attributes: Mapping[str, Any], fill: float) -> Array:
    """An NCHW image as [N, C, result rows, result columns, window rows, window columns]."""
    padded = pad(x, [(0, 0), (0, 0), *attributes["padding"]], fill)
    positions = []
    for side, dilation in enumerate(attributes.get("dilation", (1, 1))):
        starts = np.arange(
            0, padded.shape[2 + side] - (window[side] - 1) * dilation, attributes["stride"][side]
        )
        positions.append(starts[:, None] + np.arange(window[side]) * dilation)
    rows, columns = positions
    return padded[:, :, rows[:, None, :, None], columns[None, :, None, :]]


def _gather(instruction: Instruction, x: Array, indices: Array) -> Array:
    axis = instruction.attributes["axis"]
    extent = x.shape[axis]
    outside = (indices < -extent) | (indices >= extent)
    if outside.any():
        complaint = f"gather: the index {indices[outside][0]} is out of range for an axis of {extent}"
        raise GraphError(complaint, instruction.line)
    return np.asarray(np.take(x, indices.astype(np.intp), axis))
