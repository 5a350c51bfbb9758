"""The mlu-ops operators that only move elements."""

import numpy as np

from kernels.check.rounding import cast
from kernels.ir.constants import numpy_dtype
from kernels.ir.dtypes import F64
from kernels.replay.operator_call import Call

# The bit masks of `strided_slice`.
_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def copy(call: Call) -> str:
    return f"copy({call.operand(0)})"


def expand(call: Call) -> str:
    return f"broadcast({call.operand(0)}, {list(call.outputs[0].shape)})"


def concat(call: Call) -> str:
    for key in ("N", "num"):
        call.require(key, len(call.inputs))
    # An empty input may have any shape.
    numbers = [number for number, tensor in enumerate(call.inputs) if 0 not in tensor.shape]
    operands = ", ".join(map(call.operand, numbers or range(len(call.inputs))))
    return f"concat([{operands}], {call.get('axis', int, 0)})"


def transpose(call: Call) -> str:
    if not (axes := call.all("permute", int)) and call.inputs[0].shape:
        raise call.error("'permute' is missing; give it once for each axis")
    call.require("dim", len(axes))
    return f"transpose({call.operand(0)}, {axes})"


def strided_slice(call: Call) -> str:
    """Translate `strided_slice`. As in TensorFlow, bit i of each mask modifies subscript entry i."""
    begins, ends = call.all("begin", int), call.all("end", int)
    steps = call.all("stride", int) or [1] * len(begins)
    if not len(begins) == len(ends) == len(steps) or (call.inputs[0].shape and not begins):
        raise call.error("give 'begin', 'end' and 'stride' once for each axis", "begin")
    masks, subscripts = [call.get(key, int, 0) for key in _MASKS], []
    for axis, (begin, end, step) in enumerate(zip(begins, ends, steps, strict=True)):
        from_start, to_end, is_ellipsis, is_new, shrinks = (mask >> axis & 1 for mask in masks)
        whole = f"{'' if from_start else begin}:{'' if to_end else end}:{step}"
        subscripts.append("..." if is_ellipsis else "None" if is_new else str(begin) if shrinks else whole)
    return f"{call.operand(0)}[{', '.join(subscripts) or '...'}]"


def pad(call: Call) -> str:
    """Translate `pad`, whose second input holds the widths before and after each axis."""
    shape, table = call.inputs[0].shape, call.inputs[1]
    if table.data is None or not table.dtype.is_integer or table.data.size != 2 * len(shape):
        raise table.block.error(f"pad: this must hold {2 * len(shape)} integers: before and after each axis")
    pairs, operand = table.data.reshape(-1, 2).tolist(), call.operand(0)
    padded = f"pad({operand}, {[[max(n, 0) for n in pair] for pair in pairs]}, {_padding_value(call)!r})"
    if all(n >= 0 for pair in pairs for n in pair):
        return padded
    # A negative width takes elements away.
    return f"{padded}[{', '.join(f'{max(-before, 0)}:{min(after, 0) or None}' for before, after in pairs)}]"


def _padding_value(call: Call) -> object:
    """Return the fill value of the current part, from `padding_value_hex` or else `padding_value`."""
    dtype, element = call.inputs[0].dtype, call.inputs[0].element
    number, text = call.get("padding_value", float, 0.0), call.get("padding_value_hex", str, "")
    if not text:
        with np.errstate(all="ignore"):
            value = cast(np.array([0.0 if call.part else number]), F64, dtype)
    else:
        try:
            bits = int(text, 16).to_bytes(dtype.bytes * (1 + element.is_complex), "little")
        except (ValueError, OverflowError):
            raise call.error(
                f"{text[:40]!r} is not the bits of {element.name}", "padding_value_hex"
            ) from None
        value = np.frombuffer(bits, numpy_dtype(dtype))[call.part :]
    return (value.astype(np.float64) if dtype.is_float else value)[0].item()
