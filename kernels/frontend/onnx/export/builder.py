"""Collects the nodes of an ONNX graph, and casts around an op that does not take a dtype."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, defs, helper, numpy_helper

from kernels.ir.binding import symbol_sources
from kernels.ir.constants import Array, dtype_of_array, numpy_dtype, scalar_array
from kernels.ir.dtypes import BOOL, DTYPES, F4E2M1, F32, F64, I64, DType, Number
from kernels.ir.errors import UnsupportedError
from kernels.ir.graph import Graph, unique_name
from kernels.ir.sizes import ONE, Atom, Size, maximum

# The usual one. A graph gets a later one only for what that adds, since few runtimes have the latest.
OPSET = 21
_LATER_OPSETS = {F4E2M1.name: 24, "bitcast": 26, "cumprod": 26}

# Says whether a runtime has an op, by its name, for a type parameter such as "T" and a dtype.
HasKernel = Callable[[str, str, DType], bool]

_MOVES = (
    "Concat",
    "Expand",
    "Gather",
    "GatherElements",
    "Pad",
    "Reshape",
    "Resize",
    "ScatterElements",
    "Slice",
    "Transpose",
    "Where",
)
# These give the same bits for signed and unsigned integers.
_SIGN_AGNOSTIC = (
    *_MOVES,
    *("Add", "Sub", "Mul", "Neg", "Equal", "MatMul", "ReduceSum", "ReduceProd", "CumSum", "CumProd"),
    *("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot"),
)
# These only choose among their operands, so a float that holds an integer exactly will do for it.
_CHOOSING = (
    *_MOVES,
    "Max",
    "Min",
    "Clip",
    "Relu",
    "MaxPool",
    "ReduceMax",
    "ReduceMin",
    "ArgMax",
    "ArgMin",
    "TopK",
)


def element_type(dtype: DType) -> int:
    """Return ONNX's number for a dtype."""
    return int(helper.np_dtype_to_tensor_dtype(numpy_dtype(dtype)))


def type_name(dtype: DType) -> str:
    """Return a dtype as ONNX's schemas spell it, such as `tensor(float)`."""
    return f"tensor({TensorProto.DataType.Name(element_type(dtype)).lower()})"


def _operator(op_type: str, dtype: DType | None = None) -> Callable[[Tensor, Tensor | Number], Tensor]:
    return lambda left, right: left.builder.op(op_type, left, left.like(right), dtype=dtype)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value of the ONNX graph. Its operators add nodes, and turn a number into a constant of its dtype."""

    builder: ModelBuilder
    name: str
    dtype: DType

    __add__, __sub__, __mul__, __truediv__ = map(_operator, ("Add", "Sub", "Mul", "Div"))
    __and__, __or__, __xor__ = map(_operator, ("And", "Or", "Xor"))
    __lt__, __gt__, equals = (_operator(name, BOOL) for name in ("Less", "Greater", "Equal"))

    def __invert__(self) -> Tensor:
        return self.apply("Not")

    def apply(self, op_type: str, *others: Tensor | Number, **attributes: Any) -> Tensor:
        """Return an op's result, with this as its first input."""
        return self.builder.op(op_type, self, *map(self.like, others), **attributes)

    def like(self, other: Tensor | Number) -> Tensor:
        """Return a tensor as it is, and a number as a constant of this one's dtype."""
        return other if isinstance(other, Tensor) else self.builder.constant(scalar_array(other, self.dtype))

    def to(self, dtype: DType) -> Tensor:
        """Return this tensor cast to a dtype."""
        if dtype is self.dtype:
            return self
        x = self
        if (
            (dtype.is_storage or x.dtype.is_storage)
            and x.dtype.wide is not dtype
            and dtype.wide is not x.dtype
        ):
            # Runtimes have few of these casts, and ONNX rounds a float to a 4-bit integer where we truncate.
            if x.dtype.is_storage:
                return x.to(x.dtype.wide).to(dtype)
            if not (dtype.is_float and x.dtype.bits == 64):
                is_clamped = x.dtype.is_float and dtype.is_integer
                x = (x.apply("Clip", dtype.lowest, dtype.highest) if is_clamped else x).to(dtype.wide)
        options = {"saturate": 0} if dtype.is_float and dtype.bits == 8 else {}
        return self.builder.node("Cast", [x], dtype, to=element_type(dtype), **options)


class ModelBuilder:
    """The nodes and initialisers of one graph's model, in order."""

    def __init__(self, graph: Graph, has_kernel: HasKernel) -> None:
        self.nodes: list[NodeProto] = []
        self.initializers: list[TensorProto] = []
        # New values are named after the one that is being exported.
        self.prefix = ""
        features = [*(each.op for each in graph), *(each.dtype.name for each in graph.values)]
        self.opset = max([OPSET, *(_LATER_OPSETS.get(each, OPSET) for each in features)])
        self._graph, self._has_kernel = graph, has_kernel
        self._names = {value.name for value in graph.values}
        self._constants: dict[tuple[Any, ...], Tensor] = {}
        self._sizes: dict[Size, Tensor] = {}

    def _new_name(self, what: str) -> str:
        self._names.add(name := unique_name(f"{self.prefix}/{what}_{len(self._names)}", self._names))
        return name

    def node(self, op_type: str, inputs: Sequence[Tensor], dtype: DType, /, **attributes: Any) -> Tensor:
        """Add one node just as it is given, and return its result, which has `dtype`."""
        name = self._new_name(op_type)
        self.nodes.append(helper.make_node(op_type, [each.name for each in inputs], [name], **attributes))
        return Tensor(self, name, dtype)

    def op(self, op_type: str, *inputs: Tensor, dtype: DType | None = None, **attributes: Any) -> Tensor:
        """Apply an op, in a wider dtype if it does not take that of its data.

        `dtype` is the result's, if the op fixes it. Otherwise the result is cast back to the data's.
        """
        formals = defs.get_schema(op_type, self.opset).inputs
        # The last formal input may be variadic.
        parameters = [formals[min(position, len(formals) - 1)].type_str for position in range(len(inputs))]
        data_parameter = _data_parameter(op_type)
        own = inputs[parameters.index(data_parameter)].dtype
        working = self.working_dtype(op_type, own)
        operands = [
            each.to(working) if parameter == data_parameter or op_type == "Pow" else each
            for each, parameter in zip(inputs, parameters, strict=True)
        ]
        return self.node(op_type, operands, dtype or working, **attributes).to(dtype or own)

    def working_dtype(self, op_type: str, dtype: DType) -> DType:
        """Return the first dtype that an op takes and that can stand in for `dtype`."""
        parameter = _data_parameter(op_type)
        constraints = defs.get_schema(op_type, self.opset).type_constraints
        [allowed] = [each.allowed_type_strs for each in constraints if each.type_param_str == parameter]
        for each in _stand_ins(op_type, dtype):
            if type_name(each) in allowed and self._has_kernel(op_type, parameter, each):
                return each
        raise UnsupportedError(f"there is no {op_type} for {dtype}")

    def top_k(self, x: Tensor, count: Size, axis: int, is_largest: bool) -> Tensor:
        """Return the positions of the `count` smallest or largest elements, with ties in their own order."""
        x = x.to(self.working_dtype("TopK", x.dtype))
        values = self.node("TopK", [x, self.integers([count])], x.dtype, axis=axis, largest=int(is_largest))
        self.nodes[-1].output.append(positions := self._new_name("TopK"))
        return dataclasses.replace(values, name=positions, dtype=I64)

    def constant(self, array: Array) -> Tensor:
        """Return an initialiser with these elements. Equal ones are shared."""
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = Tensor(self, self._new_name("constant"), dtype_of_array(array))
            self.initializers.append(numpy_helper.from_array(array, self._constants[key].name))
        return self._constants[key]

    def integers(self, entries: Sequence[int | Size]) -> Tensor:
        """Return a vector of i64, such as a shape or a list of axes."""
        sizes = list(map(Size.of, entries))
        if all(size.constant is not None for size in sizes):
            return self.constant(np.array([size.constant for size in sizes], np.int64))
        parts = list(map(self._size, sizes))
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=0)

    def scalar(self, size: Size) -> Tensor:
        """Return a size as an i64 with no axes."""
        if size.constant is not None:
            return self.constant(scalar_array(size.constant, I64))
        return self._size(size).apply("Squeeze", self.integers([0]))

    def _size(self, size: Size) -> Tensor:
        """Return a size as a vector of one element, computed from the inputs' shapes."""
        if size.constant is not None:
            return self.integers([size])
        if size not in self._sizes:
            terms = []
            for atoms, coefficient in size.terms:
                factors = [self.integers([coefficient])] if coefficient != 1 or not atoms else []
                factors += map(self._atom, atoms)
                terms.append(_fold("Mul", factors))
            self._sizes[size] = _fold("Add", terms)
        return self._sizes[size]

    def _atom(self, atom: Atom) -> Tensor:
        if not atom.function:
            symbol = Size.symbol(atom.text)
            if symbol not in self._sizes:
                source = next(each for each in symbol_sources(self._graph.inputs) if each.name == atom.text)
                extent = self.node(
                    "Shape", [Tensor(self, source.input, I64)], I64, start=source.axis, end=source.axis + 1
                )
                if source.rest.terms:
                    extent -= self._size(source.rest)
                self._sizes[symbol] = (
                    extent if source.factor == ONE else extent / self._size(maximum(source.factor, 1))
                )
            return self._sizes[symbol]
        left, right = map(self._size, atom.arguments)
        if atom.function != "//":
            return left.apply(atom.function.title(), right)
        dividend, divisor = atom.arguments
        if dividend.never_negative and (divisor.constant or 0) > 0:
            return left / right
        if divisor.constant:
            return (left - left.apply("Mod", right)) / right
        # A size divided by zero is zero.
        is_zero = right.equals(0)
        safe = where(is_zero, right.like(1), right)
        return where(is_zero, right, (left - left.apply("Mod", safe)) / safe)


def where(condition: Tensor, chosen: Tensor, otherwise: Tensor) -> Tensor:
    """Return `chosen` where the condition holds, and `otherwise` elsewhere."""
    return condition.builder.op("Where", condition, chosen, otherwise)


def _fold(op_type: str, tensors: Sequence[Tensor]) -> Tensor:
    result = tensors[0]
    for each in tensors[1:]:
        result = result.apply(op_type, each)
    return result


def _data_parameter(op_type: str) -> str:
    """Return the name of the type parameter of an op's data, such as "T"."""
    return str(defs.get_schema(op_type).inputs[1 if op_type == "Where" else 0].type_str)


def _stand_ins(op_type: str, dtype: DType) -> Iterator[DType]:
    """Yield `dtype`, and then the dtypes in which an op gives the same result, once that is cast back."""
    # A storage dtype goes through its wide one, since runtimes have little else for it than casts.
    yield dtype.wide if dtype.is_storage else dtype
    if not dtype.is_float:
        integers = sorted(
            (each for each in DTYPES.values() if each.is_integer and not each.is_storage),
            key=lambda each: each.bytes,
        )
        yield from (
            each for each in integers if each.lowest <= dtype.lowest and dtype.highest <= each.highest
        )
        if op_type in _SIGN_AGNOSTIC:
            yield from (each for each in integers if each.bytes >= dtype.bytes)
    if dtype.is_float or op_type in _CHOOSING:
        yield from (each for each in (F32, F64) if (dtype.precision or dtype.bits) <= each.precision)
