"""A Hypothesis strategy for valid graphs, with sizes and strides to run them at."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from hypothesis import strategies as st

from kernels.fuzz.op_set import EVERYTHING, OpSet
from kernels.ir.binding import concrete_shape
from kernels.ir.builder import IRBuilder, Term, can_mix
from kernels.ir.dtypes import BOOL, DTYPES, F32, I32, I64, DType
from kernels.ir.graph import Graph, Value
from kernels.ir.ops import CONVOLUTIONS, OPS, Op, window_rank
from kernels.ir.printer import graph_text
from kernels.ir.sizes import ONE, Shape, Size, product

_Item = TypeVar("_Item")
_EXTENTS = (2, 1, 3, 5, 8, 17, 33, 70, 0)
_MAX_ELEMENTS = 40_000
_MAX_RANK = 5
_FAMILIES = (
    ["elementwise"] * 4
    + ["movement"] * 4
    + ["reduction"] * 2
    + ["matrix", "composed", "scan", "sort", "indexed"]
)


@dataclass(frozen=True, repr=False)
class Sample:
    """A random graph, with a value for each named size, and strides for some inputs and outputs."""

    graph: Graph
    sizes: Mapping[str, int]
    strides: Mapping[str, Shape]

    def __repr__(self) -> str:
        return f"\n{graph_text(self.graph)}sizes: {self.sizes}\nstrides: {self.strides}\n"


@st.composite
def samples(draw: st.DrawFn, max_ops: int = 8, op_set: OpSet = EVERYTHING) -> Sample:
    """Draw a graph of up to about `max_ops` ops from `op_set`."""
    generator = _GraphGenerator(draw, op_set)
    dtype = generator.pick(op_set.among([F32, *DTYPES.values(), F32, F32]))
    generator.input(dtype, generator.shape(generator.pick([2, 1, 3, 4, 0])))
    for _ in range(draw(st.integers(1, max_ops))):
        generator.grow()
    return generator.finish()


class _GraphGenerator:
    """Builds a random graph, by applying one op at a time to a recent value and inventing other operands.

    The method `_NAME`, for an op's name or else its family's, draws that op's operands and attributes. It
    returns None if the op does not suit the value. Simple choices come first in each list.
    """

    def __init__(self, draw: st.DrawFn, op_set: OpSet) -> None:
        self.draw = draw
        self.op_set = op_set
        self.builder = IRBuilder()
        self.sizes: dict[str, int] = {}
        self.inputs: list[Value] = []
        self.values: list[Value] = []

    def pick(self, options: Sequence[_Item]) -> _Item:
        return self.draw(st.sampled_from(options))

    def number(self, low: int, high: int) -> int:
        return self.draw(st.integers(low, high))

    def size(self, options: Sequence[int] = _EXTENTS) -> Size:
        """Draw a size, fixed or named. Equal named sizes share a name, so that shapes can match."""
        extent = self.pick(options)
        if self.pick([False, True]):
            return Size.of(extent)
        self.sizes.setdefault(f"n{extent}", extent)
        return Size.symbol(f"n{extent}")

    def shape(self, rank: int) -> Shape:
        return tuple(self.size(_EXTENTS if rank < 3 else _EXTENTS[:6]) for _ in range(rank))

    def input(self, dtype: DType, shape: Shape, shared: bool = True) -> Value:
        """Add an input, after one for each named size that its shape has only inside an expression.

        Later ops may use it only if it is `shared`.
        """
        known = {size.name for value in self.inputs for size in value.shape}
        for name in dict.fromkeys(name for size in shape for name in size.symbols if name not in known):
            if Size.symbol(name) not in shape:
                self.input(dtype, (Size.symbol(name),), shared=False)
        self.inputs.append(self.builder.input(f"x{len(self.inputs)}", dtype, shape))
        self.values += self.inputs[-1:] if shared else []
        return self.inputs[-1]

    def apply(self, op: str, operands: Sequence[Term], **attributes: Any) -> Value:
        value = self.builder.to_operand(self.builder.apply(op, operands, attributes))
        assert isinstance(value, Value)
        return value

    def grow(self) -> None:
        """Apply one more op, unless it does not suit the value drawn, or its result is too large."""
        x = self.pick([*self.values[-1:] * 4, *self.values[::-1]])
        ops = [OPS[name] for name in self.op_set.ops]
        family = self.pick([family for family in _FAMILIES if any(op.family == family for op in ops)])
        op = self.pick([op for op in ops if op.family == family])
        if not self.op_set.has(op.name, x.dtype):
            x = self.like(x, self.pick(self.op_set.ops[op.name]))
        step: Callable[[Op, Value], Value | None] = getattr(self, f"_{op.name}", None) or getattr(
            self, f"_{family}"
        )
        result = (
            step(op, x) if x.shape or family == "elementwise" or op.name in ("broadcast", "sum") else None
        )
        if result and math.prod(concrete_shape(result.shape, self.sizes)) <= _MAX_ELEMENTS:
            self.values.append(result)

    def like(self, x: Value, dtype: DType) -> Value:
        """Return a value of `x`'s shape in another dtype."""
        if self.op_set.has("cast", x.dtype):
            return self.apply("cast", [x], dtype=dtype)
        return self.input(dtype, x.shape)

    def finish(self) -> Sample:
        """Choose the outputs and some strides, and return the graph without its dead code."""
        others = self.draw(st.lists(st.sampled_from(self.values), max_size=2))
        graph = self.builder.finish(list(dict.fromkeys([self.values[-1], *others])))
        graph = Graph(graph.inputs, tuple(graph.live_instructions()), graph.outputs)
        strided = [
            value for value in (*graph.inputs, *graph.outputs) if value.shape and self.number(0, 5) == 5
        ]
        sizes = {name: self.sizes[name] for name in graph.symbols}
        return Sample(graph, sizes, {value.name: self.strides(value.shape) for value in strided})

    def strides(self, shape: Shape) -> Shape:
        """Draw strides in any order of the axes, with gaps, but with no overlap."""
        strides, reach = {}, ONE
        for axis in self.draw(st.permutations(range(len(shape))))[::-1]:
            strides[axis] = reach * self.pick([1, 2])
            reach = strides[axis] * shape[axis] + self.pick([0, 3])
        return tuple(strides[axis] for axis in range(len(shape)))

    def partner(self, x: Value, dtype: DType) -> Term:
        """Draw an operand that broadcasts against `x`: an earlier value, a new input or a literal."""
        fitting = [
            value
            for value in self.values
            if value.dtype is dtype
            and len(value.shape) <= len(x.shape)
            and all(own in (ONE, other) for own, other in zip(value.shape[::-1], x.shape[::-1], strict=False))
        ]
        choice = self.pick(["old", "old", "new", "literal"])
        if choice == "old" and fitting:
            return self.pick(fitting[::-1])
        if choice == "literal":
            return self.builder.to_operand(self.pick([1, 0, 2.5, -3] if dtype.is_float else [1, 0]), dtype)
        kept = x.shape[self.pick([0, 0, 1]) :]
        return self.input(dtype, tuple(self.pick([size, size, ONE]) for size in kept))

    def axis(self, x: Value) -> int:
        return self.number(0, len(x.shape) - 1)

    def extent(self, x: Value, axis: int) -> int:
        return int(x.shape[axis].evaluate(self.sizes))

    def _elementwise(self, op: Op, x: Value) -> Value:
        # Many compilers take no other condition than a bool.
        truths = list(dict.fromkeys([*[BOOL] * (op.name == "where"), *self.op_set.dtypes]))
        truths = [each for each in truths if not each.is_storage] or [BOOL]
        dtypes = {"data": [x.dtype], "truth": truths, "count": self.op_set.among([I32, x.dtype.wide])}
        operands = [self.partner(x, self.pick(dtypes[role])) for role in list(op.operands.values())[:-1]]
        operands.insert(len(operands) if op.name == "where" else 0, x)
        if "count" in op.operands.values():
            operands[1] = self.partner(x, self.pick(dtypes["count"]))
        options: dict[str, list[Any]] = {
            "alpha": [0.8],
            "approximate": ["none", "tanh"],
            "dtype": [*self.op_set.dtypes],
        }
        return self.apply(op.name, operands, **{name: self.pick(options[name]) for name in op.attributes})

    def _bitcast(self, op: Op, x: Value) -> Value:
        alike = [each for each in self.op_set.dtypes if each.bits == x.dtype.bits and each is not BOOL]
        return self.apply(op.name, [x], dtype=self.pick(alike or [x.dtype]))

    def _scan(self, op: Op, x: Value) -> Value:
        return self.apply(op.name, [x], axis=self.axis(x))

    def _sort(self, op: Op, x: Value) -> Value:
        if "k" not in op.attributes:
            return self.apply(op.name, [x], axis=self.axis(x))
        return self.apply(
            op.name, [x], k=self.pick([min(self.extent(x, -1), 2), x.shape[-1], x.shape[-1] // 2])
        )

    def _reduction(self, op: Op, x: Value) -> Value | None:
        axes = sorted({self.axis(x) for _ in range(self.number(1, 2) if x.shape else 0)})
        if op.name.startswith("arg") and not all(self.extent(x, axis) for axis in axes):
            return None
        return self.apply(op.name, [x], axis=axes, keepdims=self.pick([True, False]))

    def _segment_sum(self, op: Op, x: Value) -> Value:
        axis = self.axis(x)
        return self.apply(op.name, [x], ids=[i * i % 3 for i in range(self.extent(x, axis))], axis=axis)

    def known_size(self) -> Size:
        return self.pick([Size.of(3), *(size for value in self.inputs for size in value.shape)])

    def _arange(self, op: Op, x: Value) -> Value:
        start, step = self.pick([0, -4, self.known_size()]), self.pick([1, -3, self.known_size()])
        counts = self.apply(op.name, [], length=x.shape[-1], start=start, step=step)
        if not (self.op_set.has("cast", counts.dtype) and self.op_set.has("add", x.dtype)):
            return counts
        return self.apply("add", [x, self.apply("cast", [counts], dtype=x.dtype)])

    def _as_shape(self, op: Op, x: Value) -> Value:
        shape = [self.pick([size, Size.of(self.extent(x, axis))]) for axis, size in enumerate(x.shape)]
        return self.apply(op.name, [x], shape=shape)

    def _broadcast(self, op: Op, x: Value) -> Value:
        shape = [self.known_size() if size == ONE else size for size in (ONE, *x.shape)[-_MAX_RANK:]]
        return self.apply(op.name, [x], shape=shape)

    def _reshape(self, op: Op, x: Value) -> Value:
        axis, shape = self.axis(x), list(x.shape)
        factors = [factor for factor in (2, 3, 1) if shape[axis].is_multiple_of(factor)]
        choice = self.pick(["merge", "split", "reverse"] if len(shape) < _MAX_RANK else ["merge"])
        if choice == "merge":
            shape[axis : axis + 2] = [product(shape[axis : axis + 2])]
        elif choice == "split":
            shape[axis : axis + 1] = [shape[axis] // factors[0], Size.of(factors[0])]
        return self.apply(op.name, [x], shape=shape[::-1] if choice == "reverse" else shape)

    def _transpose(self, op: Op, x: Value) -> Value:
        return self.apply(op.name, [x], axes=self.draw(st.permutations(range(len(x.shape)))))

    def _slice(self, op: Op, x: Value) -> Value:
        bound = st.none() | st.integers(-9, 9) | st.just(self.known_size() - self.pick([0, 4]))
        entry: Any = self.draw(st.tuples(bound, bound, st.sampled_from([1, 2, -1, 3, -2])))
        axis = self.axis(x)
        if self.extent(x, axis) and self.number(0, 4) == 4:
            entry = self.pick([0, -1])
        return self.apply(op.name, [x], index=[(None, None, 1)] * axis + [entry])

    def _concat(self, op: Op, x: Value) -> Value:
        axis, pieces = self.axis(x), [x]
        for _ in range(self.pick([1, 2, 5])):
            shape = (
                *x.shape[:axis],
                self.pick([x.shape[axis], self.size(_EXTENTS[:5])]),
                *x.shape[axis + 1 :],
            )
            fitting = [value for value in self.values if (value.dtype, value.shape) == (x.dtype, shape)]
            pieces.append(self.pick([None, *fitting]) or self.input(x.dtype, shape))
        return self.apply(op.name, self.draw(st.permutations(pieces)), axis=axis)

    def _pad(self, op: Op, x: Value) -> Value:
        widths = [[self.pick([0, 0, 1, 3]), self.pick([0, 0, 2])] for _ in x.shape]
        return self.apply(op.name, [x], widths=widths, value=self.pick([0, 1]))

    def indices(self, x: Value, axis: int, shape: Shape) -> Value:
        """Draw indices into an axis of `x`, which may be computed."""
        indices = self.input(self.pick(self.op_set.among([I32, I64])), shape, shared=False)
        if (
            x.shape[axis].constant
            and self.op_set.has("remainder", indices.dtype)
            and self.pick([False, True])
        ):
            return self.apply("remainder", [indices, self.extent(x, axis)])
        return indices

    def _gather(self, op: Op, x: Value) -> Value | None:
        axis, shape = self.axis(x), self.shape(self.number(0, 2 if len(x.shape) < _MAX_RANK else 1))
        return (
            self.apply(op.name, [x, self.indices(x, axis, shape)], axis=axis)
            if self.extent(x, axis)
            else None
        )

    def _take_along_axis(self, op: Op, x: Value) -> Value | None:
        axis = self.axis(x)
        shape = tuple(
            self.size() if n == axis else self.pick([size, size, ONE]) for n, size in enumerate(x.shape)
        )
        return (
            self.apply(op.name, [x, self.indices(x, axis, shape)], axis=axis)
            if self.extent(x, axis)
            else None
        )

    def _scatter(self, op: Op, x: Value) -> Value | None:
        axis, shape = self.axis(x), self.shape(self.pick([1, 0, 2] if len(x.shape) < _MAX_RANK else [1]))
        places = (*x.shape[:axis], *shape, *x.shape[axis + 1 :])
        if not self.extent(x, axis) or math.prod(concrete_shape(places, self.sizes)) > _MAX_ELEMENTS:
            return None
        combine = self.pick(["set"] if x.dtype is BOOL or x.dtype.is_storage else ["set", "add"])
        updates = self.partner(Value("", x.dtype, places), x.dtype)
        return self.apply(op.name, [x, self.indices(x, axis, shape), updates], axis=axis, combine=combine)

    def _resize(self, op: Op, x: Value) -> Value | None:
        axes = range(len(x.shape))[-self.number(1, 2) :]
        if not all(self.extent(x, axis) for axis in axes):
            return None
        shape = [
            self.pick([2 * x.shape[axis], self.known_size(), Size.of(5), x.shape[axis] // 2]) for axis in axes
        ]
        is_linear = OPS["exp"].accepts(x.dtype) and self.pick([False, True])
        options = {"mode": "linear", "align_corners": self.pick([False, True])} if is_linear else {}
        return self.apply(op.name, [x], shape=shape, **options)

    def product(self, op: Op, x: Value, shape: Shape, **attributes: Any) -> Value:
        """Multiply `x` by a new input, which may have another dtype, and maybe into a wider one."""
        others = [each for each in self.op_set.ops[op.name] if can_mix(x.dtype, each)]
        other = self.input(self.pick([x.dtype, self.pick([x.dtype, *others])]), shape)
        wide = F32 if x.dtype.is_float else I32
        return self.apply(
            op.name,
            [x, other],
            dtype=self.pick([None, wide] if wide in self.op_set.dtypes else [None]),
            **attributes,
        )

    def _matmul(self, op: Op, x: Value) -> Value:
        batch = self.pick([(), x.shape[:-2]])
        return self.product(op, x, self.pick([(x.shape[-1],), (*batch, x.shape[-1], self.size())]))

    def _matrix(self, op: Op, x: Value) -> Value | None:
        sides = range(window_rank(op.name))
        if len(x.shape) != 2 + len(sides):
            leading = (self.size([1, 2]), Size.of(self.pick([2, 3, 4])))
            x = self.input(x.dtype, (*leading, *self.shape(len(sides))))
        window, padding = [self.number(1, 3) for _ in sides], [self.number(0, 1) for _ in sides]
        dilation = self.pick([1, 2])
        if any((window[s] - 1) * dilation >= self.extent(x, 2 + s) + 2 * padding[s] for s in sides):
            return None
        strides = [self.number(1, 2) for _ in sides]
        common = {"stride": strides, "padding": padding, "dilation": dilation}
        if not op.is_product:
            return self.apply(op.name, [x], window=window, **common)
        groups = self.pick([count for count in (1, 2, 3) if x.shape[1].is_multiple_of(count)])
        filters, sizes = self.number(1, 3), tuple(map(Size.of, window))
        if op.name in CONVOLUTIONS:
            return self.product(
                op, x, (Size.of(groups * filters), x.shape[1] // groups, *sizes), groups=groups, **common
            )
        if any(self.extent(x, 2 + s) <= 2 * padding[s] for s in sides) or not self.extent(x, 1):
            return None
        extra = [self.number(0, stride - 1) for stride in strides]
        return self.product(
            op, x, (x.shape[1], Size.of(filters), *sizes), groups=groups, output_padding=extra, **common
        )

    def _softmax(self, op: Op, x: Value) -> Value:
        return self.apply(op.name, [x], axis=self.axis(x))

    def _layer_norm(self, op: Op, x: Value) -> Value:
        return self.apply(op.name, [x, self.partner(x, x.dtype), self.partner(x, x.dtype)])
