"""The op table: the operands, attributes, dtypes and accuracy of every op.

The parser, the printer, `kernels.Builder` and the fuzzer are all driven by this table. It holds no
arithmetic. To add an op, add a row to `_TABLE`, and then:

- For an elementwise op, write its C in `codegen/ops/`.
- For any other op, write a shape rule in `ir/shapes.py` and a lowering rule in `schedule/rules/`, or else
  its steps in `optimizer/passes/expand.py`.
- Write its reference in `check/`, add a test case, and list it in docs/kernels/graphs.md.

CONTRIBUTING.md shows the whole change for an elementwise op.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from kernels.ir.dtypes import DType, Kind

# "matrix" covers matrix products, convolutions and pools. A "composed" op is made of several simpler ones. An
# "indexed" op either moves elements or adds some up, as its attributes say.
Family = Literal["elementwise", "reduction", "scan", "sort", "movement", "indexed", "matrix", "composed"]

# What an operand is for. All the `data` operands of an op have the same dtype, unless it is a product. A
# `truth` is tested against zero, and may have any dtype. A shift's `count` and a gather's `index` may have
# any integer dtype.
Role = Literal["data", "truth", "count", "index"]

# The op's cost class on a vector unit. A chip file gives the rate of each class.
Cost = Literal["basic", "divide", "special"]

FLOATS: tuple[Kind, ...] = ("float",)
INTEGERS: tuple[Kind, ...] = ("signed", "unsigned")
BITS: tuple[Kind, ...] = ("bool", *INTEGERS)
NUMBERS: tuple[Kind, ...] = (*INTEGERS, *FLOATS)
ANY: tuple[Kind, ...] = ("bool", *NUMBERS)

# The default of an attribute that every call must give.
REQUIRED = object()


@dataclass(frozen=True)
class Op:
    """The definition of one op: a row of the table.

    `operands` maps each operand's name to its role, in call order, and `attributes` maps each attribute to
    its default. `takes` lists the kinds of dtype that the `data` operands may have. A `variadic` op takes one
    list of any number of `data` operands. One that `takes_storage` also takes the storage dtypes, such as
    `i4`.

    `ulps` bounds the error of a float result, in units in the last place of the dtype that it is computed in.
    Zero means exact: correctly rounded, or bit for bit what the number rules say.
    """

    name: str
    family: Family
    operands: Mapping[str, Role]
    takes: tuple[Kind, ...]
    attributes: Mapping[str, object] = field(default_factory=dict)
    returns_bool: bool = False
    ulps: int = 0
    cost: Cost = "basic"
    variadic: bool = False
    takes_storage: bool = False

    def accepts(self, dtype: DType) -> bool:
        """Say whether the `data` operands may have this dtype."""
        return dtype.kind in self.takes and (self.takes_storage or not dtype.is_storage)

    @property
    def is_product(self) -> bool:
        """Whether it sums products of its two operands, as a matrix product or a convolution does."""
        return self.family == "matrix" and len(self.operands) == 2

    def roles(self, count: int) -> list[Role]:
        """Return the role of each operand, for a call with `count` operands."""
        return ["data"] * count if self.variadic else list(self.operands.values())


# Operands and attributes that several rows share.
_X: Mapping[str, Role] = {"x": "data"}
_AB: Mapping[str, Role] = {"a": "data", "b": "data"}
_AXES = {"axis": None, "keepdims": False}
_POOL = {"window": REQUIRED, "stride": None, "padding": 0, "dilation": 1}
_CONVOLUTION = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1, "dtype": None}
_TRANSPOSED = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1, "output_padding": 0, "dtype": None}
_XW: Mapping[str, Role] = {"x": "data", "w": "data"}
_INDEXED: Mapping[str, Role] = {"x": "data", "indices": "index"}


def _rows(
    names: str, family: Family, operands: Mapping[str, Role], takes: tuple[Kind, ...], **rest: object
) -> list[Op]:
    """Return an op for each of the space-separated `names`, all with the same signature."""
    return [Op(name, family, operands, takes, **rest) for name in names.split()]  # type: ignore[arg-type]


def _maps(names: str, operands: Mapping[str, Role], takes: tuple[Kind, ...], **rest: object) -> list[Op]:
    """Return an elementwise op for each of the space-separated `names`, all with the same signature."""
    return _rows(names, "elementwise", operands, takes, **rest)


def _moves(
    names: str, operands: Mapping[str, Role], attributes: Mapping[str, object], **rest: object
) -> list[Op]:
    """Return an op that only rearranges elements, of any dtype, for each of the space-separated `names`."""
    return _rows(names, "movement", operands, ANY, attributes=attributes, takes_storage=True, **rest)


_TABLE = [
    # Elementwise arithmetic and functions of one operand.
    *_maps("abs", _X, ANY),
    *_maps("copy", _X, ANY, takes_storage=True),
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
    # Elementwise ops of several operands, which broadcast.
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
    *_maps("where", {"condition": "truth", "a": "data", "b": "data"}, ANY, takes_storage=True),
    # Comparisons, logic, bits and casts.
    *_maps("eq ne lt le gt ge", _AB, ANY, returns_bool=True),
    *_maps("isnan isinf isfinite signbit", _X, NUMBERS, returns_bool=True),
    *_maps("logical_and logical_or logical_xor", {"a": "truth", "b": "truth"}, ANY, returns_bool=True),
    *_maps("logical_not", {"x": "truth"}, ANY, returns_bool=True),
    *_maps("bitwise_and bitwise_or bitwise_xor", _AB, BITS),
    *_maps("bitwise_not", _X, BITS),
    *_maps("shift_left shift_right", {"x": "data", "count": "count"}, INTEGERS),
    *_maps("cast", _X, ANY, attributes={"dtype": REQUIRED}, takes_storage=True),
    *_maps("bitcast", _X, NUMBERS, attributes={"dtype": REQUIRED}, takes_storage=True),
    # Reductions.
    *_rows("sum prod", "reduction", _X, NUMBERS, attributes=_AXES),
    *_rows("mean", "reduction", _X, FLOATS, attributes=_AXES),
    *_rows("max min argmax argmin", "reduction", _X, ANY, attributes=_AXES),
    *_rows("any all", "reduction", {"x": "truth"}, ANY, attributes=_AXES, returns_bool=True),
    Op("segment_sum", "reduction", _X, NUMBERS, {"ids": REQUIRED, "axis": -1}),
    # Running totals, and sorting. The library's `top_k` gives the results of the last two together.
    *_rows("cumsum cumprod", "scan", _X, NUMBERS, attributes={"axis": None}),
    *_rows("sort argsort", "sort", _X, ANY, attributes={"axis": -1}),
    *_rows("top_values top_indices", "sort", _X, ANY, attributes={"k": REQUIRED}),
    # Ops that generate or rearrange elements.
    Op("arange", "movement", {}, ANY, {"length": REQUIRED, "start": 0, "step": 1}),
    *_moves("broadcast reshape as_shape", _X, {"shape": REQUIRED}),
    *_moves("transpose", _X, {"axes": None}),
    *_moves("slice", _X, {"index": REQUIRED}),
    *_moves("concat", {"values": "data"}, {"axis": 0}, variadic=True),
    *_moves("pad", _X, {"widths": REQUIRED, "value": 0}),
    *_moves("gather", _INDEXED, {"axis": 0}),
    *_moves("take_along_axis", _INDEXED, {"axis": -1}),
    Op(
        "scatter",
        "indexed",
        {**_INDEXED, "updates": "data"},
        ANY,
        {"axis": 0, "combine": "set"},
        takes_storage=True,
    ),
    Op(
        "resize",
        "indexed",
        _X,
        ANY,
        {"shape": REQUIRED, "mode": "nearest", "align_corners": False},
        takes_storage=True,
    ),
    # Matrix products and sliding windows.
    Op("matmul", "matrix", _AB, NUMBERS, {"dtype": None}, takes_storage=True),
    *_rows("conv2d conv3d", "matrix", _XW, NUMBERS, attributes=_CONVOLUTION, takes_storage=True),
    *_rows(
        "conv_transpose2d conv_transpose3d",
        "matrix",
        _XW,
        NUMBERS,
        attributes=_TRANSPOSED,
        takes_storage=True,
    ),
    *_rows("max_pool2d max_pool3d", "matrix", _X, NUMBERS, attributes=_POOL),
    *_rows("avg_pool2d avg_pool3d", "matrix", _X, FLOATS, attributes=_POOL),
    # Normalisations.
    Op("softmax", "composed", _X, FLOATS, {"axis": -1}),
    Op("layer_norm", "composed", {"x": "data", "scale": "data", "bias": "data"}, FLOATS, {"epsilon": 1e-5}),
]

OPS: Mapping[str, Op] = {op.name: op for op in _TABLE}

CONVOLUTIONS = ("conv2d", "conv3d")
TRANSPOSED_CONVOLUTIONS = ("conv_transpose2d", "conv_transpose3d")
# The ops whose results are `i64` positions.
POSITION_OPS = ("argmax", "argmin", "argsort", "top_indices", "arange")
MAX_POOLS = ("max_pool2d", "max_pool3d")
AVERAGE_POOLS = ("avg_pool2d", "avg_pool3d")


def window_rank(op_name: str) -> int:
    """Return the number of axes that a convolution's or a pool's window slides along: 2 for `conv2d`."""
    return int(op_name[-2])


def only_moves(op_name: str, attributes: Mapping[str, object]) -> bool:
    """Say whether a call only generates or rearranges elements, with no arithmetic on them."""
    adds = attributes.get("combine") == "add" or attributes.get("mode") == "linear"
    return OPS[op_name].family in ("movement", "indexed") and not adds
