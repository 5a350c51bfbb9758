"""`kernels.Builder`: builds a program from Python, checking each call as it is made.

The Builder converts Python and NumPy arguments to the IR's types, and leaves the type checking to
`IRBuilder`. Its methods return a `Handle`, which overloads Python's operators to add further instructions.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from kernels.ir import attributes
from kernels.ir.binding import symbol_sources, validate_array
from kernels.ir.builder import IRBuilder, Term, bind_arguments, describe, find_op
from kernels.ir.constants import dtype_of_array
from kernels.ir.dtypes import DType
from kernels.ir.errors import GraphError, suggestion
from kernels.ir.expressions import Evaluator, library, library_names
from kernels.ir.graph import Graph, Value
from kernels.ir.ops import OPS
from kernels.ir.sizes import Size
from kernels.ir.syntax import Scope, parse_size


def _operator(op: str, reflected: bool = False) -> Callable[..., Any]:
    """Return a `Handle` method that applies `op`, with `self` as its last operand if `reflected`."""

    def method(self: Handle, *others: Any) -> Handle:
        return self.apply(op, *((*others, self) if reflected else (self, *others)))

    return method


class Handle:
    """A value of a program under construction, on which Python's operators add instructions.

    `apply` adds an instruction to the builder that made the value.
    """

    # This makes NumPy hand `array + handle` to `__radd__`, rather than try it element by element.
    __array_ufunc__ = None

    def __init__(self, value: Value, apply: Callable[..., Handle]) -> None:
        self.value = value
        self.apply = apply

    @property
    def name(self) -> str:
        return self.value.name

    @property
    def dtype(self) -> str:
        return self.value.dtype.name

    @property
    def shape(self) -> tuple[int | str, ...]:
        """The shape, with each symbolic size as a string that can be passed back to any op."""
        return tuple(str(size) if size.constant is None else size.constant for size in self.value.shape)

    def __repr__(self) -> str:
        return describe(self.value)

    def __bool__(self) -> bool:
        raise GraphError(f"'{self.name}' has no elements until the program runs; use where, &, | or ~")

    def __iter__(self) -> Any:
        # Python would otherwise iterate through `__getitem__`, adding a slice at each step.
        raise TypeError(f"'{self.name}' is one value, not a sequence of them")

    def __getitem__(self, index: Any) -> Handle:
        entries = index if isinstance(index, tuple) else (index,)
        if any(isinstance(entry, Handle) for entry in entries):
            raise GraphError(f"'{self.name}' takes only fixed positions; use gather to index by a tensor")
        return self.apply(
            "slice", self, [(e.start, e.stop, e.step) if isinstance(e, slice) else e for e in entries]
        )

    # `==` adds an instruction, so a handle hashes by identity.
    __hash__ = object.__hash__
    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("floor_div"), _operator("floor_div", reflected=True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", reflected=True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", reflected=True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", reflected=True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", reflected=True)
    __lshift__, __rlshift__ = _operator("shift_left"), _operator("shift_left", reflected=True)
    __rshift__, __rrshift__ = _operator("shift_right"), _operator("shift_right", reflected=True)
    __eq__, __ne__ = _operator("eq"), _operator("ne")
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __neg__, __abs__, __invert__ = _operator("neg"), _operator("abs"), _operator("bitwise_not")


def as_list(given: Any) -> list[Any]:
    """Return a list of the given items. A single name or handle gives a list of one item."""
    return [given] if isinstance(given, Handle | str) or not isinstance(given, Iterable) else list(given)


class Builder:
    """A builder of one program, with a method for every op and every function of the library.

    An op's method takes the arguments of the text form, and an optional `name` for its result. A call that
    raises `GraphError` leaves the program as it was.
    """

    def __init__(self, name: str = "graph") -> None:
        self.name = name
        self._ir = IRBuilder()
        self._symbols: set[str] = set()

    def input(self, name: str, dtype: Any, shape: Sequence[int | str] = ()) -> Handle:
        """Add an input that each run supplies.

        A size in `shape` is an int, a symbol such as "n", or an expression of symbols such as "2 * n".
        """
        with self._ir.transaction(f"input '{name}'"):
            entries = attributes.to_tuple("shape", _to_python(shape))
            value = self._ir.input(name, _to_dtype(dtype), attributes.to_shape(_parse_sizes(entries, None)))
        self._symbols |= {symbol for size in value.shape for symbol in size.symbols}
        return Handle(value, self._apply)

    def constant(self, array: Any, name: str | None = None) -> Handle:
        """Add a constant that holds a copy of a NumPy array."""
        if not isinstance(array, np.ndarray | np.generic):
            raise GraphError(f"a constant is a NumPy array, which has a dtype, not a {type(array).__name__}")
        typed = Value(name or "", dtype_of_array(np.asarray(array)), tuple(map(Size.of, array.shape)))
        data = validate_array("constant", typed, array).tobytes()
        return Handle(self._ir.constant(name, typed.dtype, typed.shape, data), self._apply)

    def variable(self, name: str, dtype: Any, shape: Sequence[int] = (), memory: str = "hbm") -> Handle:
        """Add a variable: a tensor that a `Session` keeps from run to run.

        Reading it gives its value at the start of the run.
        """
        with self._ir.transaction(f"variable '{name}'"):
            sizes = attributes.to_shape(_parse_sizes(attributes.to_tuple("shape", _to_python(shape)), None))
            return Handle(self._ir.variable(name, _to_dtype(dtype), sizes, memory), self._apply)

    def assign(self, variable: Handle, value: Any) -> None:
        """Set the value that a variable takes at the end of each run."""
        with self._ir.transaction():
            self._ir.assign(self._value(variable), self._term(value))

    def build(self, outputs: Handle | str | Iterable[Handle | str] | None = None) -> Graph:
        """Return the program built so far.

        The outputs default to the results that no instruction reads and no variable is assigned.
        """
        graph = self._ir.finish((), self.name)
        symbol_sources(graph.inputs)
        if outputs is None:
            read = {*graph.roots, *(value for instruction in graph for value in instruction.reads)}
            graph = graph.with_outputs(
                instruction.result.name for instruction in graph if instruction.result not in read
            )
        else:
            graph = graph.with_outputs(
                each if isinstance(each, str) else self._value(each).name for each in as_list(outputs)
            )
        return graph

    def __getattr__(self, op: str) -> Callable[..., Any]:
        if op not in OPS and op not in library_names():
            raise AttributeError(f"a Builder has no op '{op}'.{suggestion(op, [*OPS, *library_names()])}")
        return functools.partial(self._apply if op in OPS else self._expand, op)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *OPS, *library_names()]

    def _expand(self, function: str, /, *arguments: Any, name: Any = None, **keywords: Any) -> Any:
        """Add the instructions of a library function. For several results, `name` is a list."""

        def convert(argument: Any) -> Any:
            return None if argument is None else self._term(argument)

        with self._ir.transaction():
            start, evaluator = len(self._ir), Evaluator(self._ir, Scope(()))
            given = [(key, convert(own)) for key, own in keywords.items()]
            result = evaluator.expand(library()[function], list(map(convert, arguments)), given)
            values = result if isinstance(result, list) else [result]
            if name is not None:
                names = attributes.to_tuple("name", as_list(name), len(values))
                values = [
                    self._ir.rename(value, own, start) for value, own in zip(values, names, strict=True)
                ]
        handles = tuple(Handle(value, self._apply) for value in values)
        return handles if isinstance(result, list) else handles[0]

    def _apply(self, op_name: str, /, *arguments: Any, name: str | None = None, **keywords: Any) -> Handle:
        """Add one instruction. Every op method and every operator of a `Handle` comes here."""
        op = find_op(op_name)
        operands, given = bind_arguments(op, arguments, keywords.items())
        if op.variadic:
            if not isinstance(operands[0], list | tuple) or not operands[0]:
                raise GraphError(f"{op.name} takes a list of values, as in {op.name}([a, b])")
            operands = list(operands[0])
        with self._ir.transaction():
            # Errors from `apply` already name the op, so only the conversions need the prefix.
            with self._ir.transaction(op.name):
                terms = list(map(self._term, operands))
                settings = {key: self._attribute(key, value) for key, value in given.items()}
            result = self._ir.to_operand(self._ir.apply(op.name, terms, settings, name))
        assert isinstance(result, Value)
        return Handle(result, self._apply)

    def _value(self, handle: Any) -> Value:
        """Return the value behind a handle, after checking that this builder made it."""
        if not isinstance(handle, Handle):
            raise GraphError(f"expected a value that this builder made, not {handle!r}")
        if handle.apply != self._apply:
            raise GraphError(f"'{handle.name}' belongs to another builder")
        return handle.value

    def _term(self, operand: Any) -> Term:
        """Convert an operand. A NumPy scalar becomes a literal, an array a constant, and a string a size."""
        if isinstance(operand, str):
            with self._ir.transaction(f"expected a value that this builder made, not {operand!r}, or a size"):
                return parse_size(operand, self._symbols)
        if isinstance(operand, np.generic):
            return attributes.to_literal(operand.item(), dtype_of_array(np.asarray(operand)))
        if isinstance(operand, np.ndarray):
            return self.constant(operand).value
        return operand if isinstance(operand, bool | int | float) else self._value(operand)

    def _attribute(self, key: str, value: Any) -> Any:
        """Convert an attribute's value, parsing any sizes in it that are given as strings."""
        if isinstance(value, Handle):
            raise GraphError(f"{key} must be fixed when the program is built, not the value '{value.name}'")
        if key == "dtype":
            return value if value is None else _to_dtype(value)
        value = _to_python(value)
        if key in ("length", "start", "step", "k"):
            return _parse_sizes([value], self._symbols)[0]
        if key == "index" and isinstance(value, list | tuple):
            return [
                tuple(_parse_sizes(each, self._symbols)) if isinstance(each, tuple) else each
                for each in value
            ]
        return (
            _parse_sizes(value, self._symbols)
            if key == "shape" and isinstance(value, list | tuple)
            else value
        )


def _to_python(value: Any) -> Any:
    """Convert NumPy scalars and arrays to Python numbers and lists, at any depth."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return type(value)(map(_to_python, value)) if type(value) in (list, tuple) else value


def _parse_sizes(entries: Iterable[Any], symbols: set[str] | None) -> list[Any]:
    """Parse the entries that are strings as sizes, and leave the others unchanged."""
    return [parse_size(entry, symbols) if isinstance(entry, str) else entry for entry in entries]


def _to_dtype(given: Any) -> DType:
    """Convert one of our dtype names, a NumPy dtype or a NumPy scalar type to a `DType`."""
    if isinstance(given, np.dtype) or (isinstance(given, type) and issubclass(given, np.generic)):
        return dtype_of_array(np.empty(0, given))
    return attributes.to_dtype(given)
