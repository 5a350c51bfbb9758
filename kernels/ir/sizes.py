"""Symbolic sizes: integer expressions over symbols, such as `2 * n + 1`, for shapes and index arithmetic.

A `Size` is a polynomial with integer coefficients, in a canonical form. Its variables are atoms. An atom is a
symbol, or a floor division, `min` or `max` of two sizes, which the algebra treats as opaque. Symbols are
never negative, though a size may be.

There is no general simplifier. Two sizes are equal only if their canonical forms are, so `!=` means "not
known to be equal".
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from kernels.ir.errors import GraphError

# An expression can double in length with each line of a graph. These limits, which no real size comes near,
# turn that into an error before it exhausts time or memory.
_MAX_FACTORS = 20_000
_MAX_BITS = 8192
_MAX_ATOM_LENGTH = 20_000
_MAX_EXTRA_DIVISION_STEPS = 256
_TOO_COMPLEX = "a size has grown too involved; give it a name with as_shape"


class Atom(NamedTuple):
    """A variable of a polynomial: a symbol, or an opaque function of two sizes.

    `function` is a key of `INTEGER_FUNCTIONS`, and empty for a symbol. `text` is how the atom prints.
    """

    text: str
    function: str = ""
    arguments: tuple[Size, ...] = ()


# A product of atoms, sorted, with an atom repeated for each power. The constant term's is empty.
Monomial = tuple[Atom, ...]


def _floor_divide(dividend: Any, divisor: Any) -> Any:
    """Divide and round down, with x // 0 = 0. There is no branch, so this works on arrays too."""
    return dividend // (divisor + (divisor == 0)) * (divisor != 0)


def _ceil_log(number: int, base: int) -> int:
    return next(power for power in itertools.count() if base**power >= number)


INTEGER_FUNCTIONS: Mapping[str, Callable[[Any, Any], Any]] = {
    "//": _floor_divide,
    "min": min,
    "max": max,
    "log": _ceil_log,
}


class Size:
    """An immutable integer expression that may depend on symbols.

    Build one with `Size.of`, `Size.symbol` and the arithmetic operators. `terms` holds the (monomial,
    coefficient) pairs whose coefficient is not zero, sorted so that the constant term is last.
    """

    __slots__ = ("_hash", "terms")
    terms: tuple[tuple[Monomial, int], ...]

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = tuple(sorted([term for term in terms.items() if term[1]], reverse=True))
        self._hash = hash(self.terms)

    @staticmethod
    def of(value: int | Size) -> Size:
        """Convert an int to a constant size. A `Size` is returned unchanged."""
        return value if isinstance(value, Size) else _constant(value)

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def symbol(name: str) -> Size:
        """Return the size that consists of just the symbol `name`."""
        return Size({(Atom(name),): 1})

    def __reduce__(self) -> tuple[Any, ...]:
        # String hashes differ between processes, so a pickle must not keep the cached hash.
        return Size, (dict(self.terms),)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and self._hash == other._hash and self.terms == other.terms

    def __add__(self, other: int | Size) -> Size:
        return _sum(self, Size.of(other))

    def __mul__(self, other: int | Size) -> Size:
        return _product(self, Size.of(other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: int | Size) -> Size:
        return self + Size.of(other) * -1

    def __floordiv__(self, other: int | Size) -> Size:
        """Divide and round down. Dividing by zero gives zero."""
        divisor = Size.of(other)
        if self.constant is not None and divisor.constant is not None:
            return Size.of(_floor_divide(self.constant, divisor.constant))
        # A symbolic divisor is never cancelled: it may be zero, and then n * m // m is 0 rather than n.
        quotient = self.divide_exactly(divisor) if divisor.constant else None
        return quotient or _opaque(
            f"({_operand_text(self)} // {_operand_text(divisor)})", "//", self, divisor
        )

    def ceil_divide(self, divisor: int | Size) -> Size:
        """Divide by a positive divisor and round up."""
        return (self + divisor - 1) // divisor

    def round_up(self, multiple: int) -> Size:
        """Round up to a multiple of `multiple`."""
        return self if self.is_multiple_of(multiple) else _rounded_up(self, multiple)

    def is_multiple_of(self, number: int) -> bool:
        """Return whether `number` divides every coefficient, which proves that it divides the size."""
        return all(coefficient % number == 0 for _, coefficient in self.terms)

    def divide_exactly(self, divisor: Size) -> Size | None:
        """Return the quotient by polynomial long division, or None if there is a remainder.

        It also returns None for a divisor of zero, and if the division grows too long.
        """
        if not divisor.terms:
            return None
        lead, lead_coefficient = max(divisor.terms, key=_degree_order)
        quotient, rest = ZERO, self
        while rest.terms:
            if len(rest.terms) + len(quotient.terms) > len(self.terms) + _MAX_EXTRA_DIVISION_STEPS:
                return None
            monomial, coefficient = max(rest.terms, key=_degree_order)
            atoms = list(monomial)
            if coefficient % lead_coefficient or any(lead.count(atom) > atoms.count(atom) for atom in lead):
                return None
            for atom in lead:
                atoms.remove(atom)
            step = Size({tuple(atoms): coefficient // lead_coefficient})
            quotient, rest = quotient + step, rest - step * divisor
        return quotient

    @property
    def constant(self) -> int | None:
        """The size as an int, or None if it depends on a symbol."""
        if not self.terms:
            return 0
        return None if self.terms[0][0] else self.terms[0][1]

    @property
    def name(self) -> str | None:
        """The symbol's name if the size is a bare symbol, and otherwise None."""
        match self.terms:
            case (((Atom(text, ""),), 1),):
                return text
        return None

    @property
    def never_negative(self) -> bool:
        """Whether the size is provably at least zero. False means "not proved"."""
        return all(coefficient > 0 and all(map(_never_negative, atoms)) for atoms, coefficient in self.terms)

    @property
    def symbols(self) -> tuple[str, ...]:
        """The names of the symbols that the size depends on, including those inside atoms."""
        names: list[str] = []
        for monomial, _ in self.terms:
            for atom in monomial:
                if atom.function:
                    names += [name for size in atom.arguments for name in size.symbols]
                else:
                    names.append(atom.text)
        return tuple(dict.fromkeys(names))

    def linear_in(self, name: str) -> tuple[Size, Size] | None:
        """Return `a` and `b` if the size is `a * name + b`, and neither depends on the symbol `name`."""
        atom = Atom(name)
        rest = Size({monomial: number for monomial, number in self.terms if atom not in monomial})
        factor = (self - rest).divide_exactly(Size.symbol(name))
        return (
            (factor, rest) if factor and factor.terms and name not in factor.symbols + rest.symbols else None
        )

    def evaluate(
        self,
        values: Mapping[str, Any],
        functions: Mapping[str, Callable[[Any, Any], Any]] = INTEGER_FUNCTIONS,
    ) -> Any:
        """Return the size's value, given the value of each symbol.

        The values may also be arrays or sizes, if `functions` implements `//`, `min` and `max` for them.
        """
        total = None
        for monomial, coefficient in self.terms:
            term: Any = None if coefficient == 1 and monomial else coefficient
            for text, function, arguments in monomial:
                if function:
                    left, right = arguments
                    value = functions[function](
                        left.evaluate(values, functions), right.evaluate(values, functions)
                    )
                else:
                    value = values[text]
                term = value if term is None else term * value
            total = term if total is None else total + term
        return 0 if total is None else total

    def to_text(self, atom_text: Callable[[Atom], str]) -> str:
        """Format the polynomial in the notation that Python and C share, with `atom_text` for each atom."""
        text = ""
        # Subtracted terms go last, and a constant after the other terms of its sign.
        for monomial, coefficient in sorted(self.terms, key=lambda term: (term[1] < 0, not term[0], term[0])):
            factors = list(map(atom_text, monomial))
            if abs(coefficient) != 1 or not monomial:
                factors.insert(0, str(abs(coefficient)))
            sign = (" - " if text else "-") if coefficient < 0 else (" + " if text else "")
            text += sign + " * ".join(factors)
        return text or "0"

    def __repr__(self) -> str:
        return self.to_text(lambda atom: atom.text)


@functools.lru_cache(maxsize=1024)
def _constant(value: int) -> Size:
    return Size({(): value})


# Lowering asks for the same few sums and products over and over.
@functools.lru_cache(maxsize=4096)
def _sum(left: Size, right: Size) -> Size:
    terms = dict(left.terms)
    for monomial, coefficient in right.terms:
        terms[monomial] = terms.get(monomial, 0) + coefficient
    return Size(terms)


@functools.lru_cache(maxsize=4096)
def _product(left: Size, right: Size) -> Size:
    factors = [sum(len(monomial) or 1 for monomial, _ in size.terms) for size in (left, right)]
    if factors[0] * len(right.terms) + factors[1] * len(left.terms) > _MAX_FACTORS:
        raise GraphError(_TOO_COMPLEX)
    terms: dict[Monomial, int] = {}
    for (first, a), (second, b) in itertools.product(left.terms, right.terms):
        monomial = tuple(sorted(first + second))
        terms[monomial] = terms.get(monomial, 0) + a * b
        if terms[monomial].bit_length() > _MAX_BITS:
            raise GraphError("a size is too large")
    return Size(terms)


@functools.lru_cache(maxsize=1024)
def _rounded_up(size: Size, multiple: int) -> Size:
    return size.ceil_divide(multiple) * multiple


ZERO, ONE = Size.of(0), Size.of(1)
Shape = tuple[Size, ...]


def minimum(left: int | Size, right: int | Size) -> Size:
    """Return the smaller of two sizes: one of them if that can be proved, and otherwise an opaque `min`."""
    return _min_or_max("min", Size.of(left), Size.of(right))


def maximum(left: int | Size, right: int | Size) -> Size:
    """Return the larger of two sizes: one of them if that can be proved, and otherwise an opaque `max`."""
    return _min_or_max("max", Size.of(left), Size.of(right))


def ceil_log(size: Size, base: int) -> Size:
    """Return the least power of `base` that reaches a size. Only a loop nest uses it, and no graph."""
    return _opaque(f"log({size}, {base})", "log", size, Size.of(base))


def product(sizes: Iterable[Size]) -> Size:
    """Return the product of some sizes, such as the number of elements in a shape."""
    return functools.reduce(Size.__mul__, sizes, ONE)


def storage_size(shape: Sequence[int], strides: Sequence[int]) -> int:
    """Return the number of elements from a strided tensor's first to its last, gaps included."""
    return 0 if 0 in shape else 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))


def dense_strides(shape: Shape) -> Shape:
    """Return the strides, in elements, of a row-major tensor with no gaps."""
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def shape_text(shape: Iterable[object]) -> str:
    """Format a shape, or any other sequence, as in `[n, 4]`."""
    return f"[{', '.join(map(str, shape))}]"


def _min_or_max(function: str, left: Size, right: Size) -> Size:
    for low, high in ((left, right), (right, left)):
        if (high - low).never_negative:
            return low if function == "min" else high
    # Order the arguments, so that min(n, m) and min(m, n) are the same atom.
    left, right = sorted((left, right), key=str)
    return _opaque(f"{function}({left}, {right})", function, left, right)


def _opaque(text: str, function: str, left: Size, right: Size) -> Size:
    """Return a size that consists of one function atom."""
    if len(text) > _MAX_ATOM_LENGTH:
        raise GraphError(_TOO_COMPLEX)
    return Size({(Atom(text, function, (left, right)),): 1})


def _never_negative(atom: Atom) -> bool:
    """Return whether an atom is provably at least zero. A symbol has no arguments, so it always is."""
    enough = any if atom.function == "max" else all
    return enough(argument.never_negative for argument in atom.arguments)


def _operand_text(size: Size) -> str:
    """Format a size as an operand: in parentheses, unless it is a symbol or a constant."""
    return str(size) if size.name or size.constant is not None else f"({size})"


def _degree_order(term: tuple[Monomial, int]) -> tuple[int, Monomial]:
    """Return the sort key under which long division finds the leading term: highest degree first."""
    return len(term[0]), term[0]
