"""The ONNX nodes for each elementwise op. A rule takes the operands by position and the attributes by name.

ONNX leaves some results undefined, and so does the model: integer division by zero, and a cast of a float
that does not fit an integer.
"""

import math
from collections.abc import Callable
from typing import Any

from kernels.frontend.onnx.export.builder import Tensor, element_type, where
from kernels.ir.dtypes import BOOL, DTYPES, F64, I64, DType

Rule = Callable[..., Tensor]


def _direct(op_type: str, **fixed: Any) -> Rule:
    return lambda x, *others, **attributes: x.apply(op_type, *others, **fixed, **attributes)


def _same(x: Tensor) -> Tensor:
    return x


def _by_kind(**rules: Rule) -> Rule:
    """Return a rule that goes by the kind of the first operand's dtype, or else takes `other`."""
    return lambda x, *others: rules.get(x.dtype.kind, rules["other"])(x, *others)


def _in_dtype(choose: Callable[[DType], DType], rule: Rule) -> Rule:
    """Return a rule that takes its steps in a wider dtype, and rounds once at the end."""

    def widened(*operands: Tensor, **attributes: Any) -> Tensor:
        dtype = operands[0].dtype
        return rule(*(each.to(choose(dtype)) for each in operands), **attributes).to(dtype)

    return widened


def widened(rule: Rule) -> Rule:
    """Return a rule that computes 16-bit floats in f32."""
    return _in_dtype(lambda dtype: dtype.wide, rule)


def _in_f64(rule: Rule) -> Rule:
    return _in_dtype(lambda dtype: F64, rule)


def _logical(op_type: str) -> Rule:
    return lambda x, *others: x.to(BOOL).apply(op_type, *(each.to(BOOL) for each in others))


def _test(op_type: str) -> Rule:
    """Return the rule for a test that only floats can meet."""
    return _by_kind(float=_direct(op_type, dtype=BOOL), other=lambda x: ~x.equals(x))


def _expm1(x: Tensor) -> Tensor:
    # Kahan's correction: the rounding error of exp cancels in the quotient.
    power = x.apply("Exp")
    small = where(power.equals(1), x, (power - 1) * (x / power.apply("Log")))
    return where(x.apply("Abs") < 1, small, power - 1)


def _log1p(x: Tensor) -> Tensor:
    total = x + 1
    logarithm = total.apply("Log")
    return where(x.apply("Abs") < 1, where(total.equals(1), x, logarithm * (x / (total - 1))), logarithm)


def _hypot(a: Tensor, b: Tensor) -> Tensor:
    a, b = a.apply("Abs"), b.apply("Abs")
    large, small = where(a > b, a, b), where(a > b, b, a)
    ratio = where(large.equals(0), small, small / large)
    is_infinite = a.equals(math.inf) | b.equals(math.inf)
    return where(is_infinite, a.like(math.inf), large * (ratio * ratio + 1).apply("Sqrt"))


def _is_negative(x: Tensor) -> Tensor:
    """Return a float's sign bit. No op can see that of a NaN, which counts as positive."""
    wide = x.to(x.dtype.wide)
    return (wide < 0) | (wide.like(1) / wide < 0)


def _copysign(a: Tensor, b: Tensor) -> Tensor:
    return a.apply("Abs") * where(_is_negative(b), a.like(-1), a.like(1))


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    up, across = y.apply("Abs"), x.apply("Abs")
    # Two zeros, or two infinities, have no quotient.
    ratio = where(up.equals(across), where(up.equals(0), up, up.like(1)), up / across)
    angle = ratio.apply("Atan")
    return _copysign(where(_is_negative(x), x.like(math.pi) - angle, angle), y)


def _is_rounded_up(rest: Tensor, divisor: Tensor) -> Tensor:
    """Return where a truncated quotient lies above the floored one, given its remainder."""
    return ~rest.equals(0) & ((rest < 0) ^ (divisor < 0))


def _float_remainder(a: Tensor, b: Tensor) -> Tensor:
    rest = a.apply("Mod", b, fmod=1)
    return _copysign(where(_is_rounded_up(rest, b), rest + b, rest), b)


def _float_floor_div(a: Tensor, b: Tensor) -> Tensor:
    rest = a.apply("Mod", b, fmod=1)
    quotient = (a - rest) / b - _is_rounded_up(rest, b).to(a.dtype)
    floor = quotient.apply("Floor")
    floor += (quotient - floor > 0.5).to(a.dtype)
    return _copysign(where(b.equals(0), a / b, floor), a / b)


def _signed_floor_div(a: Tensor, b: Tensor) -> Tensor:
    quotient = a / b
    return quotient - _is_rounded_up(a - quotient * b, b).to(a.dtype)


def _leaky_relu(x: Tensor, alpha: float) -> Tensor:
    # An attribute has the precision of f32.
    return where(x < 0, x * alpha, x) if x.dtype is F64 else x.apply("LeakyRelu", alpha=alpha)


def _clip(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return x.apply("Max", low).apply("Min", high)


def _shift(x: Tensor, count: Tensor, direction: str) -> Tensor:
    """Shift the bits of `x` as an unsigned number. A count outside its width gives 0."""
    unsigned, count = x.to(DTYPES[f"u{x.dtype.bits}"]), count.to(I64)
    is_valid = (count > -1) & (count < x.dtype.bits)
    shifted = unsigned.apply("BitShift", (count * is_valid.to(I64)).to(unsigned.dtype), direction=direction)
    return shifted.to(x.dtype) * is_valid.to(x.dtype)


def _signed_shift_right(x: Tensor, count: Tensor) -> Tensor:
    # A negative number is inverted before and after, so that ones are shifted in.
    ones = (x < 0).to(x.dtype) * -1
    return _shift(x.apply("BitwiseXor", ones), count, "RIGHT").apply("BitwiseXor", ones)


_SAME_NAME = """
    sign reciprocal sqrt exp log sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf sigmoid gelu
    sub div pow
"""

ELEMENTWISE: dict[str, Rule] = {
    **{name: _direct(name.title()) for name in _SAME_NAME.split()},
    **{name: _by_kind(float=_direct(name.title()), other=_same) for name in ("floor", "ceil", "round")},
    "trunc": _by_kind(float=lambda x: where(x < 0, x.apply("Ceil"), x.apply("Floor")), other=_same),
    "copy": _same,
    "abs": _by_kind(bool=_same, other=_direct("Abs")),
    "neg": _by_kind(unsigned=lambda x: x.like(0) - x, other=_direct("Neg")),
    "relu": _by_kind(unsigned=_same, other=_direct("Relu")),
    "relu6": lambda x: x.apply("Clip", 0, 6),
    "leaky_relu": _leaky_relu,
    "rsqrt": widened(lambda x: x.apply("Sqrt").apply("Reciprocal")),
    "exp2": lambda x: x.like(2).apply("Pow", x),
    "expm1": _in_f64(_expm1),
    "log2": _in_f64(lambda x: x.apply("Log") / math.log(2)),
    "log10": _in_f64(lambda x: x.apply("Log") / math.log(10)),
    "log1p": _in_f64(_log1p),
    "add": _by_kind(bool=_direct("Or"), other=_direct("Add")),
    "mul": _by_kind(bool=_direct("And"), other=_direct("Mul")),
    "maximum": _by_kind(bool=_direct("Or"), other=_direct("Max")),
    "minimum": _by_kind(bool=_direct("And"), other=_direct("Min")),
    "floor_div": _by_kind(float=widened(_float_floor_div), signed=_signed_floor_div, other=_direct("Div")),
    "remainder": _by_kind(float=widened(_float_remainder), other=_direct("Mod")),
    "fmod": _direct("Mod", fmod=1),
    "hypot": _in_f64(_hypot),
    "copysign": _copysign,
    "atan2": widened(_atan2),
    "axpy": widened(lambda x, y, alpha: x + y * alpha),
    "fma": _in_f64(lambda a, b, c: a * b + c),
    "clip": _clip,
    "where": lambda condition, a, b: where(condition.to(BOOL), a, b),
    "eq": _direct("Equal", dtype=BOOL),
    "ne": lambda a, b: ~a.equals(b),
    "lt": _direct("Less", dtype=BOOL),
    "le": _direct("LessOrEqual", dtype=BOOL),
    "gt": _direct("Greater", dtype=BOOL),
    "ge": _direct("GreaterOrEqual", dtype=BOOL),
    "isnan": _test("IsNaN"),
    "isinf": _test("IsInf"),
    "isfinite": lambda x: ~(_test("IsNaN")(x) | _test("IsInf")(x)),
    "signbit": _by_kind(float=_is_negative, other=lambda x: x < 0),
    **{f"logical_{name.lower()}": _logical(name) for name in ("And", "Or", "Xor", "Not")},
    **{
        f"bitwise_{name.lower()}": _by_kind(bool=_direct(name), other=_direct(f"Bitwise{name}"))
        for name in ("And", "Or", "Xor", "Not")
    },
    "shift_left": lambda x, count: _shift(x, count, "LEFT"),
    "shift_right": _by_kind(signed=_signed_shift_right, other=lambda x, count: _shift(x, count, "RIGHT")),
    "cast": lambda x, dtype: x.to(dtype),
    "bitcast": lambda x, dtype: x.builder.node("BitCast", [x], dtype, to=element_type(dtype)),
}
