"""Translates the mlu-ops operators that can be replayed into expressions in the graph's text form.

Each operator is a function from an `OperatorCall` to an expression, such as `log2(x0)`. To add one, write
that function, add a row to `OPERATORS` at the end of this file, and list it in docs/kernels/recording.md. The
function must read every parameter that it supports, because a case with any other is rejected.

`translation.py` casts and reshapes each result to the type of the case's output.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from kernels.ir.dtypes import BOOL, F64, I32
from kernels.replay import moving_operators as moving
from kernels.replay.operator_call import Call

_LOGS = {"LOG_E": "log", "LOG_2": "log2", "LOG_10": "log10"}
_MODES = {"ADD": "sum", "MUL": "prod", "AVG": "mean", "MAX": "max", "MIN": "min", "AND": "all", "OR": "any"}
_REDUCTIONS = {f"REDUCE_TENSOR_{mode}": op for mode, op in _MODES.items()}
_INDICES = tuple(f"REDUCE_TENSOR_{word}_INDICES" for word in ("NO", "FLATTENED", "ONLY"))

# Parameters that are ignored: they choose how the library computes a result, not what it should be.
HINTS = ("prefer", "computation_preference", "algo", "allow_tf32", "atomics_allowed", "compute_dtype")


@dataclass(frozen=True)
class Operator:
    """An operator that can be replayed: a row of `OPERATORS`.

    `expression` returns the graph text of its output, or a list of them for several outputs. If
    `splits_complex` is set and the input is complex, it is called once for the real parts and once for the
    imaginary parts.
    """

    expression: Callable[[Call], str | list[str]]
    least_inputs: int = 1
    most_inputs: float = 1
    by_parts: bool = False


def _abs(call: Call) -> str:
    if not call.inputs[0].element.is_complex:
        return f"abs({call.operand(0, call.working())})"
    return f"hypot({call.operand(0, call.working(), 0)}, {call.operand(0, call.working(), 1)})"


def _add_n(call: Call) -> str:
    call.require("num", len(call.inputs))
    terms = [call.operand(number, call.working().wide) for number in range(len(call.inputs))]
    # Add in pairs, so that thousands of terms do not nest too deeply for the parser.
    while len(terms) > 2:
        terms = [f"({' + '.join(terms[start : start + 2])})" for start in range(0, len(terms), 2)]
    return " + ".join(terms)


def _function(name: str) -> Callable[[Call], str]:
    """Make the translation of an operator that applies the float op `name` to its input."""
    return lambda call: f"{name}({call.operand(0, call.working(as_float=True))})"


def _log(call: Call) -> str:
    return _function(_LOGS[call.choice("log_base", list(_LOGS), "LOG_E")])(call)


def _div(call: Call) -> str:
    return f"{call.operand(0, call.working())} / {call.operand(1, call.working())}"


def _sqrt_backward(call: Call) -> str:
    """Translate the gradient of y = sqrt(x), whose inputs are y and the gradient of y."""
    dtype = call.working(as_float=True).wide
    return f"0.5 * {call.operand(1, dtype)} / {call.operand(0, dtype)}"


def _matmul(call: Call) -> str:
    """Translate alpha * (a @ b) + beta * c, with a and b optionally transposed."""
    a, b = call.inputs[:2]
    for tensor in (tensor for tensor in (*call.inputs, *call.outputs) if tensor.dtype.is_integer):
        for key, neutral in (("position", 0), ("scale", 1), ("offset", 0)):
            if tensor.block.get(key, float, neutral) != neutral:
                raise tensor.block.error(f"matmul: a quantised tensor's {key} cannot be replayed", key)
    alpha, beta = call.get("alpha", float, 1.0), call.get("beta", float, 0.0)
    if beta and len(call.inputs) < 3:
        raise call.error("beta needs a third input to multiply", "beta")
    dtype, operands = call.working(as_float=alpha != 1 or beta != 0).wide, []
    for number, key in enumerate(("is_trans_a", "is_trans_b")):
        operand = call.operand(number, None if a.dtype is b.dtype and a.dtype.is_float else dtype)
        axes = list(range(len(call.inputs[number].shape)))
        swapped = f"transpose({operand}, {axes[:-2] + axes[-2:][::-1]})"
        operands.append(swapped if call.get(key, bool, False) else operand)
    product = f"matmul({', '.join(operands)}, dtype={dtype})"
    if alpha != 1:
        product += f" * {alpha!r}"
    return f"{product} + {call.operand(2, dtype)} * {beta!r}" if beta else product


def _reduce(call: Call) -> list[str]:
    """Translate `reduce`. A maximum or a minimum may give its indices too, or only its indices."""
    op, source = _REDUCTIONS[call.choice("mode", list(_REDUCTIONS))], call.inputs[0]
    call.require("alpha", 1)
    call.require("beta", 0)
    # Both can be ignored: the output's dtype gives the width of the indices, and only norms use `p`.
    call.read |= {"indices_type", "p"}
    several, one = call.all("axises", int), call.all("axis", int)
    axes = several or one
    if not axes and math.prod(call.outputs[0].shape) != 1:
        raise call.error("'axises' or 'axis' is missing")
    # The library also takes a lone -1 for every axis. Only the output's shape tells which is meant.
    is_total = axes in ([], [-1]) and math.prod(call.outputs[0].shape) == 1
    arguments = f"{None if is_total else axes}, keepdims=True"
    dtype = source.dtype
    if op in ("sum", "prod", "mean"):
        dtype = call.working()
        dtype = F64 if op == "mean" and not dtype.is_float else I32 if dtype is BOOL else dtype
    values = f"{op}({call.operand(0, dtype)}, {arguments})"
    wanted = _INDICES.index(call.choice("is_indices", _INDICES, _INDICES[0]))
    if not wanted or op not in ("max", "min"):
        return [values]
    indices = f"arg{op}({call.operand(0)}, {arguments})"
    return [indices] if wanted == 2 and len(call.outputs) == 1 else [values, indices]


OPERATORS = {
    "abs": Operator(_abs),
    "add_n": Operator(_add_n, 1, math.inf, by_parts=True),
    "concat": Operator(moving.concat, 1, math.inf, by_parts=True),
    "copy": Operator(moving.copy, by_parts=True),
    "div": Operator(_div, 2, 2),
    "expand": Operator(moving.expand, by_parts=True),
    "lgamma": Operator(_function("lgamma")),
    "log": Operator(_log),
    "matmul": Operator(_matmul, 2, 3),
    "pad": Operator(moving.pad, 2, 2, by_parts=True),
    "reduce": Operator(_reduce),
    "sqrt": Operator(_function("sqrt")),
    "sqrt_backward": Operator(_sqrt_backward, 2, 2),
    "strided_slice": Operator(moving.strided_slice, by_parts=True),
    "transpose": Operator(moving.transpose, by_parts=True),
}
