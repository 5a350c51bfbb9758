"""The op table: each op's operands, attributes, dtypes and accuracy. It holds no arithmetic."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from kernels.ir.dtypes import Kind

Family = Literal["elementwise", "reduction", "movement", "matrix", "composed"]

# What an operand is for. All of an op's `data` operands have one dtype; a `truth` may have any; a
# `count` or an `index` may have any integer dtype.
Role = Literal["data", "truth", "count", "index"]

# How long a vector unit takes over an op. A chip's file gives the rate of each class.
Cost = Literal["basic", "divide", "special"]

FLOATS: tuple[Kind, ...] = ("float",)
INTEGERS: tuple[Kind, ...] = ("signed", "unsigned")
BITS: tuple[Kind, ...] = ("bool", *INTEGERS)
NUMBERS: tuple[Kind, ...] = (*INTEGERS, *FLOATS)
ANY: tuple[Kind, ...] = ("bool", *NUMBERS)

REQUIRED = object()


@dataclass(frozen=True)
class Op:
    """One row of the table.

    `operands` maps each operand's name to its role, and `attributes` each attribute to its default.
    `ulps` bounds the error of a float result, in units in the last place of the dtype that it is
    computed in. Zero means exact: correctly rounded, or bit for bit what the number rules say.
    """

    name: str
    family: Family
    operands: Mapping[str, Role]
    takes: tuple[Kind, ...]
    attributes: Mapping[str, object] = field(default_factory=dict)
    gives_bool: bool = False
    ulps: int = 0
    cost: Cost = "basic"
    variadic: bool = False

    def roles(self, count: int) -> list[Role]:
        """The role of each of `count` operands."""
        return ["data"] * count if self.variadic else list(self.operands.values())


_X: Mapping[str, Role] = {"x": "data"}
_AB: Mapping[str, Role] = {"a": "data", "b": "data"}
_AXES = {"axis": None, "keepdims": False}
_POOL = {"window": REQUIRED, "stride": None, "padding": 0, "dilation": 1}
_CONVOLUTION = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1}


def _rows(
    names: str, family: Family, operands: Mapping[str, Role], takes: tuple[Kind, ...], **rest: object
) -> list[Op]:
    return [Op(name, family, operands, takes, **rest) for name in names.split()]  # type: ignore[arg-type]


def _maps(names: str, operands: Mapping[str, Role], takes: tuple[Kind, ...], **rest: object) -> list[Op]:
    return _rows(names, "elementwise", operands, takes, **rest)


_TABLE = [
    *_maps("abs copy", _X, ANY),
    *_maps("neg sign floor ceil round trunc relu relu6", _X, NUMBERS),
    *_maps("reciprocal sqrt", _X, FLOATS, cost="divide"),
    *_maps("rsqrt", _X, FLOATS, ulps=2, cost="divide"),
    *_maps(
        "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan", _X, FLOATS, ulps=4, cost="special"
    ),
    *_maps("sinh cosh tanh asinh acosh atanh erf sigmoid", _X, FLOATS, ulps=4, cost="special"),
    *_maps("erfc erfcx lgamma digamma", _X, FLOATS, ulps=8, cost="special"),
    *_maps("leaky_relu", _X, FLOATS, attributes={"alpha": 0.01}),
    *_maps("gelu", _X, FLOATS, attributes={"approximate": "none"}, ulps=4, cost="special"),
    *_maps("add mul maximum minimum", _AB, ANY),
    *_maps("sub", _AB, NUMBERS),
    *_maps("div floor_div remainder fmod", _AB, NUMBERS, cost="divide"),
    *_maps("pow", _AB, NUMBERS, ulps=4, cost="special"),
    *_maps("hypot", _AB, FLOATS, ulps=2, cost="divide"),
    *_maps("copysign", _AB, FLOATS),
    *_maps("atan2", {"y": "data", "x": "data"}, FLOATS, ulps=4, cost="special"),
    *_maps("axpy", {"x": "data", "y": "data"}, FLOATS, attributes={"alpha": 1.0}),
    *_maps("fma", {"a": "data", "b": "data", "c": "data"}, FLOATS),
    *_maps("clip", {"x": "data", "low": "data", "high": "data"}, ANY),
    *_maps("where", {"condition": "truth", "a": "data", "b": "data"}, ANY),
    *_maps("eq ne lt le gt ge", _AB, ANY, gives_bool=True),
    *_maps("isnan isinf isfinite signbit", _X, NUMBERS, gives_bool=True),
    *_maps("logical_and logical_or logical_xor", {"a": "truth", "b": "truth"}, ANY, gives_bool=True),
    *_maps("logical_not", {"x": "truth"}, ANY, gives_bool=True),
    *_maps("bitwise_and bitwise_or bitwise_xor", _AB, BITS),
    *_maps("bitwise_not", _X, BITS),
    *_maps("shift_left shift_right", {"x": "data", "count": "count"}, INTEGERS),
    *_maps("cast", _X, ANY, attributes={"dtype": REQUIRED}),
    *_rows("sum prod", "reduction", _X, NUMBERS, attributes=_AXES),
    *_rows("mean", "reduction", _X, FLOATS, attributes=_AXES),
    *_rows("max min argmax argmin", "reduction", _X, ANY, attributes=_AXES),
    *_rows("any all", "reduction", {"x": "truth"}, ANY, attributes=_AXES, gives_bool=True),
    Op("segment_sum", "reduction", _X, NUMBERS, {"ids": REQUIRED, "axis": -1}),
    Op("arange", "movement", {}, ANY, {"length": REQUIRED, "start": 0, "step": 1}),
    *_rows("broadcast reshape as_shape", "movement", _X, ANY, attributes={"shape": REQUIRED}),
    Op("transpose", "movement", _X, ANY, {"axes": None}),
    Op("slice", "movement", _X, ANY, {"index": REQUIRED}),
    Op("concat", "movement", {"values": "data"}, ANY, {"axis": 0}, variadic=True),
    Op("pad", "movement", _X, ANY, {"widths": REQUIRED, "value": 0}),
    Op("gather", "movement", {"x": "data", "indices": "index"}, ANY, {"axis": 0}),
    Op("matmul", "matrix", _AB, NUMBERS, {"dtype": None}),
    *_rows("conv2d conv3d", "matrix", {"x": "data", "w": "data"}, NUMBERS, attributes=_CONVOLUTION),
    *_rows("max_pool2d max_pool3d", "matrix", _X, NUMBERS, attributes=_POOL),
    *_rows("avg_pool2d avg_pool3d", "matrix", _X, FLOATS, attributes=_POOL),
    Op("softmax", "composed", _X, FLOATS, {"axis": -1}),
    Op("layer_norm", "composed", {"x": "data", "scale": "data", "bias": "data"}, FLOATS, {"epsilon": 1e-5}),
]

OPS: Mapping[str, Op] = {op.name: op for op in _TABLE}

CONVOLUTIONS = ("conv2d", "conv3d")
MAX_POOLS = ("max_pool2d", "max_pool3d")
AVERAGE_POOLS = ("avg_pool2d", "avg_pool3d")


def sides_of(op_name: str) -> int:
    """How many axes the window of a convolution or a pool slides along."""
    return int(op_name[-2])
