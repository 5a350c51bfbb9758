"""The values that a Builder returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from kernels.ir.draft import describe
from kernels.ir.errors import GraphError
from kernels.ir.graph import Value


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


def one_or_many(given: Any) -> list[Any]:
    """Return a list of the given items. A single name or handle gives a list of one item."""
    return [given] if isinstance(given, Handle | str) or not isinstance(given, Iterable) else list(given)
