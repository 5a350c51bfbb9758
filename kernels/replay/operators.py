"""Translates the mlu-ops operators that can be replayed into expressions in the graph's text form.

Each operator is a function from an `OperatorCall` to an expression, such as `log2(x0)`. To add one, write
that function, add a row to `OPERATORS` at the end of this file, and list it in docs/kernels/recording.md. The
function must read every parameter that it supports, because a case with any other is rejected.

`translation.py` casts and reshapes each result to the type of the case's output.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from kernels.check.reference.rounding import cast
from kernels.ir.constants import numpy_dtype
from kernels.ir.dtypes import BOOL, F32, F64, I32, DType
from kernels.record import RecordError, Recording, Tensor

T = TypeVar("T")

# The bit masks of `_strided_slice`.
_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")

_LOGS = {"LOG_E": "log", "LOG_2": "log2", "LOG_10": "log10"}
_MODES = {"ADD": "sum", "MUL": "prod", "AVG": "mean", "MAX": "max", "MIN": "min", "AND": "all", "OR": "any"}
_REDUCTIONS = {f"REDUCE_TENSOR_{mode}": op for mode, op in _MODES.items()}
_INDICES = tuple(f"REDUCE_TENSOR_{word}_INDICES" for word in ("NO", "FLATTENED", "ONLY"))

# Parameters that are ignored: they choose how the library computes a result, not what it should be.
HINTS = ("prefer", "computation_preference", "algo", "allow_tf32", "atomics_allowed", "compute_dtype")


@dataclass
class OperatorCall:
    """One recorded call, as the function that translates its operator sees it.

    `inputs` and `outputs` leave out absent tensors. `part` is 1 while the imaginary parts are being
    translated. `graph_inputs` collects the tensor parts that the expressions use, by name. `read_params`
    collects the parameters that were read, so that the caller can reject any other.
    """

    recording: Recording
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    part: int = 0
    graph_inputs: dict[str, tuple[Tensor, int]] = field(default_factory=dict)
    read_params: set[str] = field(default_factory=set)

    def error(self, message: str, key: str = "") -> RecordError:
        """Return a `RecordError` that names the operator, and points to the parameter `key`."""
        return self.recording.param.error(f"{self.recording.op_name}: {message}", key)

    def get(self, key: str, kind: type[T], default: T) -> T:
        """Return a parameter's single value, or `default`, and mark the parameter as read."""
        self.read_params.add(key)
        return self.recording.param.get(key, kind, default)

    def all(self, key: str, kind: type[T]) -> list[T]:
        """Return all the values of a repeated parameter, and mark the parameter as read."""
        self.read_params.add(key)
        return self.recording.param.all(key, kind)

    def choice(self, key: str, options: Sequence[str], default: str = "") -> str:
        """Return an enum parameter that must be one of `options`, without any MLUOP_ or CNNL_ prefix."""
        word = self.get(key, str, default).removeprefix("MLUOP_").removeprefix("CNNL_")
        if word not in options:
            raise self.error(f"{key} is {word or 'missing'}; it must be one of {', '.join(options)}", key)
        return word

    def require(self, key: str, neutral: float) -> None:
        """Check that a parameter is absent or has the one value that a replay supports."""
        if any(value != neutral for value in self.all(key, float)):
            raise self.error(f"it can be replayed only with {key}: {neutral}", key)

    def operand(self, number: int, dtype: DType | None = None, part: int | None = None) -> str:
        """Return the graph text for input `number`, cast to `dtype` if that is given.

        This makes it an input of the graph. For a complex input, `part` defaults to the part being
        translated.
        """
        tensor, part = self.inputs[number], self.part if part is None else part
        name = part_name("x", number, tensor, part)
        self.graph_inputs[name] = tensor, part
        return name if dtype in (None, tensor.dtype) else f"cast({name}, {dtype})"

    def compute_dtype(self, as_float: bool = False) -> DType:
        """Return the dtype to compute in: the widest among the inputs and the first output, floats first.

        With `as_float`, it is f32 if none of them is a float.
        """
        dtypes = [tensor.dtype for tensor in (*self.inputs, self.outputs[0])]
        dtype = max(dtypes, key=lambda each: (each.is_float, each.bytes))
        return F32 if as_float and not dtype.is_float else dtype


def part_name(letter: str, number: int, tensor: Tensor, part: int) -> str:
    """Return the graph's name for a part of a tensor, such as `x0` or `y1_imag`."""
    suffix = ("_real", "_imag")[part] if tensor.element.is_complex else ""
    return f"{letter}{number}{suffix}"


def _copy(call: OperatorCall) -> str:
    return f"copy({call.operand(0)})"


def _expand(call: OperatorCall) -> str:
    return f"broadcast({call.operand(0)}, {list(call.outputs[0].shape)})"


def _concat(call: OperatorCall) -> str:
    for key in ("N", "num"):
        call.require(key, len(call.inputs))
    # An empty input may have any shape.
    numbers = [number for number, tensor in enumerate(call.inputs) if 0 not in tensor.shape]
    operands = ", ".join(map(call.operand, numbers or range(len(call.inputs))))
    return f"concat([{operands}], {call.get('axis', int, 0)})"


def _transpose(call: OperatorCall) -> str:
    if not (axes := call.all("permute", int)) and call.inputs[0].shape:
        raise call.error("'permute' is missing; give it once for each axis")
    call.require("dim", len(axes))
    return f"transpose({call.operand(0)}, {axes})"


def _strided_slice(call: OperatorCall) -> str:
    """Translate `_strided_slice`. As in TensorFlow, bit i of each mask modifies subscript entry i."""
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


def _pad(call: OperatorCall) -> str:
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


def _padding_value(call: OperatorCall) -> object:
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


@dataclass(frozen=True)
class Operator:
    """An operator that can be replayed: a row of `OPERATORS`.

    `expression` returns the graph text of its output, or a list of them for several outputs. If
    `splits_complex` is set and the input is complex, it is called once for the real parts and once for the
    imaginary parts.
    """

    expression: Callable[[OperatorCall], str | list[str]]
    min_inputs: int = 1
    max_inputs: float = 1
    splits_complex: bool = False


def _abs(call: OperatorCall) -> str:
    if not call.inputs[0].element.is_complex:
        return f"abs({call.operand(0, call.compute_dtype())})"
    return f"hypot({call.operand(0, call.compute_dtype(), 0)}, {call.operand(0, call.compute_dtype(), 1)})"


def _add_n(call: OperatorCall) -> str:
    call.require("num", len(call.inputs))
    terms = [call.operand(number, call.compute_dtype().wide) for number in range(len(call.inputs))]
    # Add in pairs, so that thousands of terms do not nest too deeply for the parser.
    while len(terms) > 2:
        terms = [f"({' + '.join(terms[start : start + 2])})" for start in range(0, len(terms), 2)]
    return " + ".join(terms)


def _function(name: str) -> Callable[[OperatorCall], str]:
    """Make the translation of an operator that applies the float op `name` to its input."""
    return lambda call: f"{name}({call.operand(0, call.compute_dtype(as_float=True))})"


def _log(call: OperatorCall) -> str:
    return _function(_LOGS[call.choice("log_base", list(_LOGS), "LOG_E")])(call)


def _div(call: OperatorCall) -> str:
    return f"{call.operand(0, call.compute_dtype())} / {call.operand(1, call.compute_dtype())}"


def _sqrt_backward(call: OperatorCall) -> str:
    """Translate the gradient of y = sqrt(x), whose inputs are y and the gradient of y."""
    dtype = call.compute_dtype(as_float=True).wide
    return f"0.5 * {call.operand(1, dtype)} / {call.operand(0, dtype)}"


def _matmul(call: OperatorCall) -> str:
    """Translate alpha * (a @ b) + beta * c, with a and b optionally transposed."""
    a, b = call.inputs[:2]
    for tensor in (tensor for tensor in (*call.inputs, *call.outputs) if tensor.dtype.is_integer):
        for key, neutral in (("position", 0), ("scale", 1), ("offset", 0)):
            if tensor.block.get(key, float, neutral) != neutral:
                raise tensor.block.error(f"matmul: a quantised tensor's {key} cannot be replayed", key)
    alpha, beta = call.get("alpha", float, 1.0), call.get("beta", float, 0.0)
    if beta and len(call.inputs) < 3:
        raise call.error("beta needs a third input to multiply", "beta")
    dtype, operands = call.compute_dtype(as_float=alpha != 1 or beta != 0).wide, []
    for number, key in enumerate(("is_trans_a", "is_trans_b")):
        operand = call.operand(number, None if a.dtype is b.dtype and a.dtype.is_float else dtype)
        axes = list(range(len(call.inputs[number].shape)))
        swapped = f"transpose({operand}, {axes[:-2] + axes[-2:][::-1]})"
        operands.append(swapped if call.get(key, bool, False) else operand)
    product = f"matmul({', '.join(operands)}, dtype={dtype})"
    if alpha != 1:
        product += f" * {alpha!r}"
    return f"{product} + {call.operand(2, dtype)} * {beta!r}" if beta else product


def _reduce(call: OperatorCall) -> list[str]:
    """Translate `reduce`. A maximum or a minimum may give its indices too, or only its indices."""
    op, source = _REDUCTIONS[call.choice("mode", list(_REDUCTIONS))], call.inputs[0]
    call.require("alpha", 1)
    call.require("beta", 0)
    # Both can be ignored: the output's dtype gives the width of the indices, and only norms use `p`.
    call.read_params |= {"indices_type", "p"}
    several, one = call.all("axises", int), call.all("axis", int)
    axes = several or one
    if not axes and math.prod(call.outputs[0].shape) != 1:
        raise call.error("'axises' or 'axis' is missing")
    # The library also takes a lone -1 for every axis. Only the output's shape tells which is meant.
    is_total = axes in ([], [-1]) and math.prod(call.outputs[0].shape) == 1
    arguments = f"{None if is_total else axes}, keepdims=True"
    dtype = source.dtype
    if op in ("sum", "prod", "mean"):
        dtype = call.compute_dtype()
        dtype = F64 if op == "mean" and not dtype.is_float else I32 if dtype is BOOL else dtype
    values = f"{op}({call.operand(0, dtype)}, {arguments})"
    wanted = _INDICES.index(call.choice("is_indices", _INDICES, _INDICES[0]))
    if not wanted or op not in ("max", "min"):
        return [values]
    indices = f"arg{op}({call.operand(0)}, {arguments})"
    return [indices] if wanted == 2 and len(call.outputs) == 1 else [values, indices]


OPERATORS = {
    "abs": Operator(_abs),
    "add_n": Operator(_add_n, 1, math.inf, splits_complex=True),
    "concat": Operator(_concat, 1, math.inf, splits_complex=True),
    "copy": Operator(_copy, splits_complex=True),
    "div": Operator(_div, 2, 2),
    "expand": Operator(_expand, splits_complex=True),
    "lgamma": Operator(_function("lgamma")),
    "log": Operator(_log),
    "matmul": Operator(_matmul, 2, 3),
    "pad": Operator(_pad, 2, 2, splits_complex=True),
    "reduce": Operator(_reduce),
    "sqrt": Operator(_function("sqrt")),
    "sqrt_backward": Operator(_sqrt_backward, 2, 2),
    "strided_slice": Operator(_strided_slice, splits_complex=True),
    "transpose": Operator(_transpose, splits_complex=True),
}
