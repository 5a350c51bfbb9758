"""Parses the compile-time parts of the text form: numbers, sizes, attribute values and subscripts.

The text is a subset of Python, so Python's `ast` module makes the syntax tree. The functions here match
patterns in that tree, and never execute it. `expressions.py` handles tensor expressions.
"""

import ast
import operator
import re
import warnings
from collections.abc import Callable, Collection, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any

from kernels.ir.attributes import MAX_SIZE, check_rank, to_integer, to_size
from kernels.ir.dtypes import DTYPES, NAMED_NUMBERS, Number
from kernels.ir.errors import GraphError, suggestion
from kernels.ir.graph import Literal, Value
from kernels.ir.sizes import Size, maximum, minimum

# Multiplying out a product of sums takes exponential time, and no real shape comes near this.
_MAX_TERMS = 256
_MAX_BITS = 4096
_TOO_LONG = "a number has too many digits for any dtype; write inf if that is meant"
_SIZE_OPERATORS: Mapping[type, Callable[[Size, Size], Size]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_COMPARISONS: Mapping[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


@dataclass(frozen=True)
class Scope:
    """The names that the text may use at one point.

    `symbols` are the named sizes, and None allows any. `names` holds what was assigned or passed: tensors,
    and compile-time values such as sizes, dtypes and lists.
    """

    symbols: Collection[str] | None
    names: MutableMapping[str, Any] = field(default_factory=dict)


# What `read_known` returns for a node that is none of its forms.
UNKNOWN = object()


def syntax_tree(text: str) -> ast.Module:
    """Parse text as Python, and turn every failure into a `GraphError` with a line number."""
    # A lone surrogate stands for a byte that could not be decoded.
    if odd := re.search("[\0\ud800-\udfff]", text):
        what = "null bytes" if odd[0] == "\0" else "bytes that are not UTF-8"
        line = text.count("\n", 0, odd.start()) + 1
        raise GraphError(f"this is not graph text: it holds {what}; save it as UTF-8", line)
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except SyntaxError as error:
        raise GraphError(_explain(error), min(error.lineno or 1, text.count("\n") or 1)) from None
    except ValueError as error:
        raise GraphError(f"this is not graph text: {error}", 1) from None
    except (RecursionError, MemoryError):
        # Python gives no position. Such an expression has thousands of characters, so blame the longest line.
        lengths = [len(line.partition("#")[0]) for line in text.split("\n")]
        line = lengths.index(max(lengths)) + 1
        raise GraphError("an expression is nested too deeply; name some of its parts", line) from None


def _explain(error: SyntaxError) -> str:
    """Return the message for a Python syntax error, with the offending line."""
    line = (error.text or "").strip(" \t\n")
    if error.msg.startswith("Exceeds the limit"):
        return _TOO_LONG
    advice = "; a no-break space must be a plain one" if "U+00A0" in error.msg else ""
    return f"{error.msg}: {line[:200]}".rstrip(": ") + advice


def excerpt(node: ast.AST) -> str:
    """Return the source text of a node, shortened to one line of 60 characters for an error message."""
    try:
        text = ast.unparse(node).splitlines()[0]
    except ValueError:  # Python cannot print a number of thousands of digits, nor some f-strings.
        return "..."
    return text if len(text) <= 60 else f"{text[:57]}..."


def read_number(node: ast.expr) -> Number | None:
    """Return the number that `node` stands for, sign included, or None if it is not a number."""
    match node:
        case ast.Constant(value=bool() | int() | float() as number):
            if isinstance(number, int) and number.bit_length() > _MAX_BITS:
                raise GraphError(_TOO_LONG)
            return number
        case ast.Name(id=name):
            return NAMED_NUMBERS.get(name)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            magnitude = read_number(operand)
            return magnitude if magnitude is None or isinstance(sign, ast.UAdd) else -magnitude
    return None


def name_of(node: ast.expr) -> str | None:
    """Return the name in `x` or `v["x"]`, or None if the node is neither."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Subscript(value=ast.Name(id="v"), slice=ast.Constant(value=str(name))) if name:
            return name
    return None


def read_known(node: ast.expr, scope: Scope) -> Any:
    """Return the compile-time value that a name holds, or else `UNKNOWN`.

    It also reads `x.dtype`, `x.shape`, a part of a list, `len` and `range`.
    """
    match node:
        case ast.Name(id=name) if name in scope.names and not isinstance(scope.names[name], Value):
            return scope.names[name]
        case ast.Attribute(value=owner, attr="shape" | "dtype" as member):
            tensor = scope.names.get(name_of(owner) or "")
            if not isinstance(tensor, Value | Literal):
                raise GraphError(f"'{excerpt(owner)}' is not the name of a tensor, so it has no {member}")
            return list(tensor.shape) if member == "shape" else tensor.dtype
        case ast.Subscript(value=owner, slice=index) if isinstance(items := read_known(owner, scope), list):
            try:
                (entry,) = read_subscript(index, scope)
                return items[slice(*entry) if isinstance(entry, tuple) else entry]
            except (IndexError, TypeError, ValueError):
                raise GraphError(f"cannot take '{excerpt(node)}' from a list of {len(items)}") from None
        case ast.Call(func=ast.Name(id="len"), args=[item]) if isinstance(
            items := read_known(item, scope), list
        ):
            return len(items)
        case ast.Call(func=ast.Name(id="range"), args=[item], keywords=[]):
            count = to_integer("a range's length", read_attribute(item, scope), 0)
            check_rank(count)
            return list(range(count))
    return UNKNOWN


def is_size_name(name: str) -> bool:
    """Say whether a size may have this name. A storage dtype's will do, since `i4` may follow `i3`."""
    return name not in NAMED_NUMBERS and (name not in DTYPES or DTYPES[name].is_storage)


def read_size(node: ast.expr, scope: Scope) -> Size:
    """Return the size that `node` stands for."""
    if (known := read_known(node, scope)) is not UNKNOWN:
        return to_size(known, -MAX_SIZE)
    match node:
        case ast.Name(id=name) if is_size_name(name):
            if scope.symbols is not None and name not in scope.symbols:
                raise GraphError(f"'{name}' is not a size of any input.{suggestion(name, scope.symbols)}")
            return Size.symbol(name)
        case ast.Constant(value=number):
            return to_size(read_number(node) or number)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -read_size(operand, scope)
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _SIZE_OPERATORS:
            size = _SIZE_OPERATORS[type(sign)](read_size(left, scope), read_size(right, scope))
            if len(size.terms) > _MAX_TERMS:
                raise GraphError(f"the size '{excerpt(node)}' has too many terms")
            return size
        case ast.Call(func=ast.Name(id="min" | "max" as name), args=[left, right], keywords=[]):
            return (minimum if name == "min" else maximum)(read_size(left, scope), read_size(right, scope))
    raise GraphError(f"'{excerpt(node)}' is not a size; use whole numbers, names, + - * //, min and max")


def parse_size(text: str | int, symbols: Collection[str] | None = None) -> Size:
    """Parse a size expression on its own, such as `2*n*m`.

    It may use the names in `symbols`, or any names if that is None.
    """
    match syntax_tree(str(text).strip()).body:
        case [ast.Expr(value=node)]:
            return read_size(node, Scope(symbols))
    raise GraphError(f"'{text}' is not a size")


def read_list(items: list[ast.expr], read: Callable[[ast.expr], Any]) -> list[Any]:
    """Return the items of a list, each read by `read`, with any `*items` spliced in."""
    found: list[Any] = []
    for item in items:
        if not isinstance(item, ast.Starred):
            found.append(read(item))
        elif isinstance(spliced := read(item.value), list):
            found += spliced
        else:
            raise GraphError(f"'{excerpt(item.value)}' is not a list, so it cannot follow a *")
    return found


def read_attribute(node: ast.expr, scope: Scope) -> Any:
    """Return an attribute's value: None, a number, a string, a dtype, a size, or a list of these."""
    if (known := read_known(node, scope)) is not UNKNOWN:
        return _plain(known)
    match node:
        case ast.Constant(value=None | str() as word):
            return word
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return read_list(items, lambda item: read_attribute(item, scope))
        case ast.Name(id=name) if name in DTYPES and name not in (scope.symbols or ()):
            return DTYPES[name]
        case ast.Call(func=ast.Name(id=name), args=[item]) if (
            name in DTYPES and read_number(item) is not None
        ):
            return read_number(item)
    number = read_number(node)
    return _plain(read_size(node, scope)) if number is None else number


def _plain(value: Any) -> Any:
    """Return a value with each size that has no symbol as an int."""
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.constant if isinstance(value, Size) and value.constant is not None else value


def read_subscript(node: ast.expr, scope: Scope) -> list[Any]:
    """Return the entries between square brackets, with each slice as a (start, stop, step) triple.

    Only the start and the stop of a slice may use symbols.
    """

    def part(item: ast.expr | None, may_be_size: bool = False) -> Any:
        match item:
            case None | ast.Constant(value=None):
                return None
            case ast.Constant(value=value) if value is Ellipsis:
                return Ellipsis
            case ast.Slice(lower=lower, upper=upper, step=step):
                return part(lower, True), part(upper, True), part(step)
        if (number := read_number(item)) is not None:
            return number
        refusal = GraphError(f"'{excerpt(item)}' is not a fixed position; use gather to index by a tensor")
        try:
            position = _plain(read_size(item, scope))
        except GraphError:
            raise refusal from None
        if isinstance(position, Size) and not may_be_size:
            raise refusal
        return position

    return [part(item) for item in (node.elts if isinstance(node, ast.Tuple) else [node])]


def read_condition(node: ast.expr, scope: Scope) -> bool:
    """Decide the condition of an `if`. Two sizes are equal only if they are so at every run."""

    def side(item: ast.expr) -> Any:
        tensor = scope.names.get(name_of(item) or "")
        return tensor if isinstance(tensor, Value) else read_attribute(item, scope)

    match node:
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return not read_condition(operand, scope)
        case ast.BoolOp(op=sign, values=items):
            return (all if isinstance(sign, ast.And) else any)(read_condition(item, scope) for item in items)
        case ast.Compare(left=left, ops=[sign], comparators=[right]) if type(sign) in _COMPARISONS:
            a, b = side(left), side(right)
            if isinstance(sign, ast.Is | ast.IsNot):
                is_decidable = b is None
            elif isinstance(sign, ast.Eq | ast.NotEq):
                is_decidable = not any(isinstance(each, Value | Literal) for each in (a, b))
            else:
                is_decidable = all(isinstance(each, int | float) for each in (a, b))
            if is_decidable:
                return bool(_COMPARISONS[type(sign)](a, b))
        case ast.Name() | ast.Constant() if isinstance(truth := side(node), int | None):
            return bool(truth)
    raise GraphError(f"'{excerpt(node)}' cannot be decided when compiling; to choose by data, use where")
