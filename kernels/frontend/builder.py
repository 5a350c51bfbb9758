"""`kernels.Builder`: builds a program from Python, checking each call as it is made.

The Builder converts Python and NumPy arguments to the IR's types, and leaves the type checking to
`IRBuilder`. Its methods return a `Handle`, which overloads Python's operators to add further instructions.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from kernels.frontend.handle import Handle, one_or_many
from kernels.ir import attributes
from kernels.ir.constants import dtype_of_array
from kernels.ir.draft import Draft, Term, bind_arguments, find_op
from kernels.ir.dtypes import DType
from kernels.ir.errors import GraphError, suggestion
from kernels.ir.graph import Graph, Value
from kernels.ir.ops import OPS
from kernels.ir.sizes import Shape, Size
from kernels.ir.syntax import parse_size


class Builder:
    """A builder of one program, with a method for every op.

    An op's method takes the arguments of the text form, and an optional `name` for its result. A call that
    raises `GraphError` leaves the program as it was.
    """

    def __init__(self, name: str = "graph") -> None:
        self.name = name
        self._draft = Draft()
        self._symbols: set[str] = set()

    def input(self, name: str, dtype: Any, shape: Sequence[int | str] = ()) -> Handle:
        """Add an input that each run supplies.

        A size in `shape` is an int, a symbol such as "n", or an expression of symbols such as "2 * n".
        """
        with self._draft.attempt(f"input '{name}'"):
            entries = attributes.sequence("shape", _plain(shape))
            symbols = self._symbols | {
                entry for entry in entries if isinstance(entry, str) and entry.isidentifier()
            }
            value = self._draft.input(name, _dtype(dtype), attributes.shape_of(_sizes(entries, symbols)))
        self._symbols |= {size.name for size in value.shape if size.name}
        return Handle(value, self._apply)

    def constant(self, array: Any, name: str | None = None) -> Handle:
        """Add a constant that holds a copy of a NumPy array."""
        if not isinstance(array, np.ndarray | np.generic):
            raise GraphError(f"a constant is a NumPy array, which has a dtype, not a {type(array).__name__}")
        shape: Shape = tuple(map(Size.of, array.shape))
        return Handle(
            self._draft.constant(name, dtype_of_array(np.asarray(array)), shape, array.tobytes()), self._apply
        )

    def variable(self, name: str, dtype: Any, shape: Sequence[int] = (), memory: str = "hbm") -> Handle:
        """Add a variable: a tensor that a `Session` keeps from run to run.

        Reading it gives its value at the start of the run.
        """
        with self._draft.attempt(f"variable '{name}'"):
            sizes = attributes.shape_of(_sizes(attributes.sequence("shape", _plain(shape)), None))
            return Handle(self._draft.variable(name, _dtype(dtype), sizes, memory), self._apply)

    def assign(self, variable: Handle, value: Any) -> None:
        """Set the value that a variable takes at the end of each run."""
        with self._draft.attempt():
            self._draft.assign(self._value(variable), self._term(value))

    def build(self, outputs: Handle | str | Iterable[Handle | str] | None = None) -> Graph:
        """Return the program built so far.

        The outputs default to the results that no instruction reads and no variable is assigned.
        """
        graph = self._draft.finish((), self.name)
        if outputs is None:
            read = {*graph.roots, *(value for instruction in graph for value in instruction.reads)}
            graph = graph.fetching(
                instruction.result.name for instruction in graph if instruction.result not in read
            )
        else:
            graph = graph.fetching(
                each if isinstance(each, str) else self._value(each).name for each in one_or_many(outputs)
            )
        return graph

    def __getattr__(self, op: str) -> Callable[..., Handle]:
        if op not in OPS:
            raise AttributeError(f"a Builder has no op '{op}'.{suggestion(op, OPS)}")
        return functools.partial(self._apply, op)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *OPS]

    def _apply(self, op_name: str, /, *arguments: Any, name: str | None = None, **keywords: Any) -> Handle:
        """Add one instruction. Every op method and every operator of a `Handle` comes here."""
        op = find_op(op_name)
        operands, given = bind_arguments(op, arguments, keywords.items())
        if op.variadic:
            if not isinstance(operands[0], list | tuple) or not operands[0]:
                raise GraphError(f"{op.name} takes a list of values, as in {op.name}([a, b])")
            operands = list(operands[0])
        with self._draft.attempt():
            # Errors from `apply` already name the op, so only the conversions need the prefix.
            with self._draft.attempt(op.name):
                terms = list(map(self._term, operands))
                settings = {key: self._attribute(key, value) for key, value in given.items()}
            result = self._draft.typed(self._draft.apply(op.name, terms, settings, name))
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
        """Convert an operand. A NumPy scalar becomes a literal of its own dtype, and an array a constant."""
        if isinstance(operand, np.generic):
            return attributes.literal(operand.item(), dtype_of_array(np.asarray(operand)))
        if isinstance(operand, np.ndarray):
            return self.constant(operand).value
        return operand if isinstance(operand, bool | int | float) else self._value(operand)

    def _attribute(self, key: str, value: Any) -> Any:
        """Convert an attribute's value, parsing any sizes in it that are given as strings."""
        if isinstance(value, Handle):
            raise GraphError(f"{key} must be fixed when the program is built, not the value '{value.name}'")
        if key == "dtype":
            return value if value is None else _dtype(value)
        value = _plain(value)
        if key in ("length", "start", "step"):
            return _sizes([value], self._symbols)[0]
        if key == "index" and isinstance(value, list | tuple):
            return [tuple(_sizes(each, self._symbols)) if isinstance(each, tuple) else each for each in value]
        return _sizes(value, self._symbols) if key == "shape" and isinstance(value, list | tuple) else value


def _plain(value: Any) -> Any:
    """Convert NumPy scalars and arrays to Python numbers and lists, at any depth."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return type(value)(map(_plain, value)) if type(value) in (list, tuple) else value


def _sizes(entries: Iterable[Any], symbols: set[str] | None) -> list[Any]:
    """Parse the entries that are strings as sizes, and leave the others unchanged."""
    return [parse_size(entry, symbols) if isinstance(entry, str) else entry for entry in entries]


def _dtype(given: Any) -> DType:
    """Convert one of our dtype names, a NumPy dtype or a NumPy scalar type to a `DType`."""
    if isinstance(given, np.dtype) or (isinstance(given, type) and issubclass(given, np.generic)):
        return dtype_of_array(np.empty(0, given))
    return attributes.dtype_of(given)
