"""Builds a graph one instruction at a time, checking dtypes and inferring each result's type.

The parser, `kernels.Builder`, the ONNX importer and the verifier all apply ops through `IRBuilder`, so the
typing rules are written once.

Operands are never promoted, but a bare number has no dtype until it meets a typed operand: in `x + 1`, the 1
takes the dtype of `x`. The same holds for an expression of bare numbers, as in `x * (1 / 3)`, so such an
expression is held back as `Untyped` until its dtype is known. A size, as in `x / d`, counts as a bare number.
"""

from __future__ import annotations

import contextlib
import dataclasses
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from kernels.ir.attributes import check_rank, to_dtype, to_literal, to_static_shape
from kernels.ir.dtypes import BOOL, F32, I32, I64, DType, Number, unsigned_like
from kernels.ir.errors import GraphError, suggestion
from kernels.ir.graph import Condition, Graph, Instruction, Literal, Operand, Value, unique_name
from kernels.ir.ops import FLOATS, OPS, POSITION_OPS, REQUIRED, Op
from kernels.ir.printer import type_text
from kernels.ir.shapes import OpCall, result_shape
from kernels.ir.sizes import Shape, Size, maximum, minimum, product


@dataclass(frozen=True)
class Untyped:
    """An elementwise op on bare numbers, which is not emitted until its context gives it a dtype."""

    op: Op
    operands: tuple[Term, ...]
    attributes: Mapping[str, Any]


# Anything that may be passed as an operand, whether or not it has a dtype yet.
Term = Operand | Untyped | Number | Size
_Argument = TypeVar("_Argument")

# The ops under which sizes stay sizes.
_SIZE_OPS: Mapping[str, Callable[..., Size]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")},
    "floor_div": operator.floordiv,
    "minimum": minimum,
    "maximum": maximum,
}


class IRBuilder:
    """A graph under construction. Each method checks its arguments, and raises `GraphError`.

    Generated names avoid those in `reserved`. The caller may set `line`, which each new instruction records.
    """

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self.line: int | None = None
        self._reserved = set(reserved)
        self._inputs: list[Value] = []
        self._instructions: list[Instruction] = []
        self._names: set[str] = set()
        self._constants: dict[str, bytes] = {}
        self._variables: dict[str, str] = {}
        self._assignments: dict[Value, Value] = {}

    @contextlib.contextmanager
    def transaction(self, subject: str = "") -> Iterator[None]:
        """Remove the inputs and instructions that the block added, if it raises `GraphError`.

        The error is raised again, with `subject` before its message.
        """
        inputs, instructions = len(self._inputs), len(self._instructions)
        try:
            yield
        except GraphError as error:
            for value in (
                *self._inputs[inputs:],
                *(each.result for each in self._instructions[instructions:]),
            ):
                self._names.remove(value.name)
                self._constants.pop(value.name, None)
            del self._inputs[inputs:], self._instructions[instructions:]
            raise GraphError(f"{subject}: {error.message}" if subject else error.message) from None

    def input(self, name: str, dtype: DType, shape: Shape) -> Value:
        """Add an input, and return its value."""
        self._inputs.append(self._value(name, dtype, shape))
        return self._inputs[-1]

    def constant(self, name: str | None, dtype: DType, shape: Shape, data: bytes) -> Value:
        """Add a constant whose elements are `data`. If `name` is None, a name is generated."""
        if name is None:
            name = self._unique_name(f"constant_{len(self._constants)}")
        value = self.input(name, dtype, shape)
        self._constants[value.name] = data
        return value

    def variable(self, name: str, dtype: DType, shape: Shape, memory: object) -> Value:
        """Add a variable: an input of fixed shape that keeps its value from run to run."""
        if memory not in ("hbm", "rdma"):
            raise GraphError(f'its memory must be "hbm" or "rdma", not {memory!r}')
        to_static_shape(shape, "a variable")
        value = self.input(name, dtype, shape)
        self._variables[name] = str(memory)
        return value

    def assign(self, variable: Value, term: Term) -> None:
        """Set the value that a variable takes at the end of each run. A literal is broadcast to its shape."""
        if variable.name not in self._variables:
            raise GraphError(f"assign({describe(variable)}): only a variable can be assigned")
        value = self.to_operand(term, variable.dtype)
        if isinstance(value, Literal):
            value = self.to_operand(self.apply("broadcast", [value], {"shape": variable.shape}))
        assert isinstance(value, Value)
        call = f"assign({describe(variable)}, {describe(value)})"
        if (value.dtype, value.shape) != (variable.dtype, variable.shape):
            raise GraphError(f"{call}: the value must have the variable's dtype and shape")
        if variable in self._assignments:
            raise GraphError(f"{call}: it is already assigned '{self._assignments[variable].name}'")
        self._assignments[variable] = value

    def apply(
        self, op_name: str, operands: Sequence[Term], attributes: Mapping[str, Any], name: str | None = None
    ) -> Value | Untyped:
        """Add an instruction, and return its result.

        An unnamed elementwise op on bare numbers returns `Untyped` instead, unless the op fixes its result's
        dtype. Pass the result to `to_operand` to be sure of a value.
        """
        op = find_op(op_name)
        bare = not any(isinstance(operand, Value | Literal) for operand in operands)
        keeps_dtype = op.family == "elementwise" and not op.returns_bool and "dtype" not in op.attributes
        if bare and keeps_dtype and name is None:
            return Untyped(op, tuple(operands), attributes)
        if op.name == "bitcast" and "dtype" in attributes:
            x, dtype = self.to_operand(operands[0]), to_dtype(attributes["dtype"])
            if x.dtype.bits != dtype.bits and BOOL not in (x.dtype, dtype):
                with self._error_context(op, [x]):
                    operands = [self._regroup_bits(x, unsigned_like(dtype))]
        flattens = op.family in ("scan", "sort") or op.name == "take_along_axis"
        if flattens and {**op.attributes, **attributes}.get("axis", 0) is None:
            x, attributes = self.to_operand(operands[0]), {**attributes, "axis": 0}
            if len(x.shape) != 1:
                operands = [self.apply("reshape", [x], {"shape": [product(x.shape)]}), *operands[1:]]
        return self._emit(op, operands, attributes, name, None)

    def _regroup_bits(self, x: Operand, part: DType) -> Term:
        """Return the bits of each row of `x` as unsigned elements of another width, low bits first."""

        def step(op: str, *operands: Term, **attributes: Any) -> Term:
            return self.apply(op, operands, attributes)

        if not x.shape:
            raise GraphError(
                f"a scalar keeps its width; write x[None] to make an axis of {part.bits}-bit elements"
            )
        *outer, last = x.shape
        narrow, wide = sorted((x.dtype.bits, part.bits))
        word, count = unsigned_like(max(x.dtype, part, key=lambda each: each.bits)), wide // narrow
        bits = step("cast", step("bitcast", x, dtype=unsigned_like(x.dtype)), dtype=word)
        shifts = step("arange", length=count, step=narrow)
        if part is word:
            parts = step("shift_left", step("reshape", bits, shape=[*outer, last // count, count]), shifts)
            return step("sum", parts, axis=-1)
        parts = step("shift_right", step("slice", bits, index=[..., None]), shifts)
        return step("reshape", step("cast", parts, dtype=part), shape=[*outer, last * count])

    def __len__(self) -> int:
        return len(self._instructions)

    def rename(self, value: Value, name: str, since: int) -> Value | None:
        """Give another name to a result of one of the instructions from position `since` on.

        Return it under that name, or None if none of those instructions made it.
        """
        recent = self._instructions[since:]
        if all(each.result != value for each in recent) or value in self._assignments.values():
            return None
        renamed = self._value(name, value.dtype, value.shape)
        self._names.remove(value.name)
        self._instructions[since:] = [
            dataclasses.replace(each, result=renamed)
            if each.result == value
            else each.replace_operands({value: renamed})
            for each in recent
        ]
        return renamed

    def finish(self, outputs: Sequence[Value], name: str = "graph") -> Graph:
        """Return the graph built so far, with these outputs. The builder stays usable."""
        return Graph(
            tuple(self._inputs),
            tuple(self._instructions),
            tuple(outputs),
            name,
            dict(self._constants),
            dict(self._variables),
            tuple(self._assignments.items()),
        )

    def to_operand(self, term: Term, dtype: DType | None = None) -> Operand:
        """Convert a term to a typed operand, emitting any instructions that were held back.

        Bare numbers take `dtype`, or their default dtype if it is None. A typed term is returned unchanged.
        """
        if isinstance(term, Value | Literal):
            return term
        if (size := as_size(term)) is not None and has_size(term):
            return self._size_as_operand(size, dtype or I64)
        if isinstance(term, Untyped):
            return self._emit(term.op, term.operands, term.attributes, None, dtype)
        return to_literal(term, dtype or _default_dtype([term]))

    def _size_as_operand(self, size: Size, dtype: DType) -> Operand:
        """Return a size's value as a scalar. It must fit the dtype, which each run checks."""
        highest = int(dtype.largest if dtype.is_float else dtype.highest)
        lowest = -highest if dtype.is_float else int(dtype.lowest)
        message = f"the size {size} does not fit {dtype}; cast the other operand to a type that holds it"
        if size.constant is not None:
            if not lowest <= size.constant <= highest:
                raise GraphError(message)
            return to_literal(size.constant, dtype)
        vector = self.apply("arange", [], {"length": 1, "start": size})
        value = self.to_operand(self.apply("slice", [vector], {"index": [0]}))
        if dtype is not I64:
            value = self.to_operand(self.apply("cast", [value], {"dtype": dtype}))
            fits = (Condition(-size + highest, message), Condition(size - lowest, message))
            self._instructions[-1] = dataclasses.replace(self._instructions[-1], conditions=fits)
        return value

    def _emit(
        self, op: Op, terms: Sequence[Term], given: Mapping[str, Any], name: str | None, dtype: DType | None
    ) -> Value:
        """Type-check an op and append its instruction. `dtype` is used only if no operand gives one."""
        roles = op.roles(len(terms))
        data = [term for term, role in zip(terms, roles, strict=True) if role == "data"]
        # In `1 << count`, the bare 1 takes the dtype of the count.
        counts = [term for term, role in zip(terms, roles, strict=True) if role == "count"]
        dtypes = [term.dtype for term in (*data, *counts) if isinstance(term, Value | Literal)]
        dtype = dtypes[0] if dtypes else dtype or _default_dtype([Untyped(op, tuple(terms), given)])
        with self._error_context(op, terms):
            operands = tuple(
                self.to_operand(term, dtype if role in ("data", "count") else None)
                for term, role in zip(terms, roles, strict=True)
            )
        call = OpCall(op, operands, {**op.attributes, **given})
        with self._error_context(op, operands):
            _check_attributes(op, call.attributes)
            _check_dtypes(op, operands)
            name = self._unique_name(f"{op.name}_{len(self._instructions)}") if name is None else name
            result = self._value(name, _result_dtype(call, dtype), result_shape(call))
        self._instructions.append(
            Instruction(op.name, operands, call.attributes, result, tuple(call.conditions), self.line)
        )
        return result

    @contextlib.contextmanager
    def _error_context(self, op: Op, terms: Sequence[Term]) -> Iterator[None]:
        """Prefix the message of a `GraphError` with the call, as in `add(x: f32[n], 1): `."""
        try:
            yield
        except GraphError as error:
            raise GraphError(f"{op.name}({', '.join(map(describe, terms))}): {error.message}") from None

    def _value(self, name: str, dtype: DType, shape: Shape) -> Value:
        """Claim a name, and return a value that has it."""
        if not isinstance(name, str) or not name:
            raise GraphError(f"a name must be some text, not {name!r}")
        if name in self._names:
            raise GraphError(f"the name '{name}' is already taken")
        check_rank(len(shape))
        self._names.add(name)
        return Value(name, dtype, shape)

    def _unique_name(self, name: str) -> str:
        return unique_name(name, self._names, self._reserved)


def find_op(name: str) -> Op:
    """Return the op called `name`, or raise `GraphError` with a suggestion."""
    if name not in OPS:
        raise GraphError(f"unknown op '{name}'.{suggestion(name, OPS)}")
    return OPS[name]


def bind_arguments(
    op: Op, positional: Sequence[_Argument], keywords: Iterable[tuple[str | None, _Argument]]
) -> tuple[list[_Argument], dict[str, _Argument]]:
    """Match a call's positional and keyword arguments to an op's parameters, as Python would.

    Return the operands in order, and the attributes that the call gives, by name.
    """
    arguments = match_arguments(op.name, [*op.operands, *op.attributes], op.operands, positional, keywords)
    return [arguments.pop(operand) for operand in op.operands], arguments


def match_arguments(
    callee: str,
    parameters: Sequence[str],
    required: Iterable[str],
    positional: Sequence[_Argument],
    keywords: Iterable[tuple[str | None, _Argument]],
) -> dict[str, _Argument]:
    """Return a call's arguments by the names of its parameters."""
    usage = f"{callee}({', '.join(parameters)})"
    if len(positional) > len(parameters):
        raise GraphError(f"too many arguments for {usage}")
    arguments = dict(zip(parameters, positional, strict=False))
    for name, value in keywords:
        if name is None or name not in parameters:
            raise GraphError(f"unknown argument '{name}' for {usage}.{suggestion(str(name), parameters)}")
        if name in arguments:
            raise GraphError(f"'{name}' is given twice for {usage}")
        arguments[name] = value
    if missing := [name for name in required if name not in arguments]:
        raise GraphError(f"'{missing[0]}' is missing for {usage}")
    return arguments


def as_size(term: object) -> Size | None:
    """Return a term as a size if it is one, or a whole number, or integer arithmetic on those."""
    if isinstance(term, Untyped) and term.op.name in _SIZE_OPS:
        sizes = list(map(as_size, term.operands))
        return None if None in sizes else _SIZE_OPS[term.op.name](*sizes)
    return Size.of(term) if isinstance(term, Size | int) and not isinstance(term, bool) else None


def has_size(term: object) -> bool:
    """Say whether a term is a size, or an expression of bare numbers with one in it."""
    return any(map(has_size, term.operands)) if isinstance(term, Untyped) else isinstance(term, Size)


def describe(operand: Term) -> str:
    """Format a term for an error message, as in `x: f32[n]`."""
    if not isinstance(operand, Value):
        return f"{operand.op.name}(...)" if isinstance(operand, Untyped) else repr(operand)
    return f"{operand.name}: {type_text(operand)}"


def _default_dtype(terms: Iterable[Term]) -> DType:
    """Return the dtype of bare numbers that meet no typed operand: f32, else i64, else bool.

    An op that takes only floats makes them f32, and so does `/` on a size, as in `1 / d`.
    """
    numbers: set[type] = set()
    pending = list(terms)
    while pending:
        term = pending.pop()
        if isinstance(term, Untyped):
            roles = term.op.roles(len(term.operands))
            pending += [operand for operand, role in zip(term.operands, roles, strict=True) if role == "data"]
            if term.op.takes == FLOATS or (term.op.name == "div" and has_size(term)):
                numbers.add(float)
        else:
            numbers.add(int if isinstance(term, Size) else type(term))
    return F32 if float in numbers else I64 if int in numbers else BOOL


def _check_attributes(op: Op, attributes: Mapping[str, Any]) -> None:
    for name, value in attributes.items():
        if name not in op.attributes:
            raise GraphError(f"unknown argument '{name}'.{suggestion(name, [*op.operands, *op.attributes])}")
        if value is REQUIRED:
            raise GraphError(f"the argument '{name}' is missing")


def _check_dtypes(op: Op, operands: Sequence[Operand]) -> None:
    roles = op.roles(len(operands))
    data = [operand.dtype for operand, role in zip(operands, roles, strict=True) if role == "data"]
    for operand, role in zip(operands, roles, strict=True):
        dtype = operand.dtype
        if role == "data" and dtype is not data[0] and not (op.is_product and can_mix(*data)):
            raise GraphError(f"operands must have one dtype, not {data[0]} and {dtype}; cast one of them")
        if dtype.is_storage and not (role == "data" and op.takes_storage):
            raise GraphError(
                f"{dtype} is only for storing, moving, casting and products; cast to {dtype.wide}"
            )
        if role == "data" and dtype.kind not in op.takes:
            wanted = "a float" if op.takes == FLOATS else "a number" if "float" in op.takes else "an integer"
            raise GraphError(f"it does not take {dtype}; cast to {wanted} type")
        if role in ("count", "index") and not dtype.is_integer:
            raise GraphError(f"the {role} must be an integer, not {dtype}")


def can_mix(a: DType, b: DType) -> bool:
    """Say whether a product may have factors of two dtypes: any integers, or a storage float and a float."""
    return (a.is_integer and b.is_integer) or (a.is_float and b.is_float and (a.is_storage or b.is_storage))


def product_dtype(a: DType, b: DType) -> DType:
    """Return the dtype of a product that names none. Mixed and storage factors accumulate in a wider one."""
    if a is b and not a.is_storage:
        return a
    if a.is_float:
        return next((each for each in (a, b) if not each.is_storage), F32)
    return I64 if max(a.bits, b.bits) > 32 else I32


def _result_dtype(call: OpCall, operand_dtype: DType) -> DType:
    if call.op.returns_bool:
        return BOOL
    if call.op.name in POSITION_OPS:
        return I64
    if "dtype" not in call.attributes:
        return operand_dtype
    if call.op.is_product and call.attributes["dtype"] is None:
        call.attributes["dtype"] = product_dtype(*(each.dtype for each in call.operands))
    dtype: DType = call.normalise("dtype", to_dtype)
    if call.op.is_product and (dtype is BOOL or dtype.is_storage or dtype.is_float != operand_dtype.is_float):
        raise GraphError(f"a product of {operand_dtype} cannot be {dtype}; cast the operands or the result")
    if call.op.name == "bitcast" and dtype is BOOL:
        raise GraphError("not every byte is a bool; compare with 0 instead")
    return dtype
