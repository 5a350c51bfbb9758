"""Parses the compile-time parts of the text form: numbers, sizes, attribute values and subscripts.

The text is a subset of Python, so Python's `ast` module makes the syntax tree. The functions here match
patterns in that tree, and never execute it. `parser.py` handles statements and tensor expressions.
"""

import ast
import operator
import re
import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any

from kernels.ir.attributes import to_size
from kernels.ir.dtypes import DTYPES, NAMED_NUMBERS, Number
from kernels.ir.errors import GraphError, suggestion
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


def read_size(node: ast.expr, symbols: Collection[str] | None) -> Size:
    """Return the size that `node` stands for.

    It may use the names in `symbols`, or any names if that is None.
    """
    match node:
        case ast.Name(id=name) if name not in NAMED_NUMBERS and name not in DTYPES:
            if symbols is not None and name not in symbols:
                raise GraphError(f"'{name}' is not a size of any input.{suggestion(name, symbols)}")
            return Size.symbol(name)
        case ast.Constant(value=number):
            return to_size(read_number(node) or number)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -read_size(operand, symbols)
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _SIZE_OPERATORS:
            size = _SIZE_OPERATORS[type(sign)](read_size(left, symbols), read_size(right, symbols))
            if len(size.terms) > _MAX_TERMS:
                raise GraphError(f"the size '{excerpt(node)}' has too many terms")
            return size
        case ast.Call(func=ast.Name(id="min" | "max" as name), args=[left, right], keywords=[]):
            return (minimum if name == "min" else maximum)(
                read_size(left, symbols), read_size(right, symbols)
            )
    raise GraphError(f"'{excerpt(node)}' is not a size; use whole numbers, names, + - * //, min and max")


def parse_size(text: str | int, symbols: Collection[str] | None = None) -> Size:
    """Parse a size expression on its own, such as `2*n*m`.

    It may use the names in `symbols`, or any names if that is None.
    """
    match syntax_tree(str(text).strip()).body:
        case [ast.Expr(value=node)]:
            return read_size(node, symbols)
    raise GraphError(f"'{text}' is not a size")


def read_attribute(node: ast.expr, symbols: Collection[str]) -> Any:
    """Return an attribute's value: None, a number, a string, a dtype, a size, or a list of these."""
    match node:
        case ast.Constant(value=None | str() as word):
            return word
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [read_attribute(item, symbols) for item in items]
        case ast.Name(id=name) if name in DTYPES:
            return DTYPES[name]
        case ast.Call(func=ast.Name(id=name), args=[item]) if (
            name in DTYPES and read_number(item) is not None
        ):
            return read_number(item)
    number = read_number(node)
    if number is not None:
        return number
    size = read_size(node, symbols)
    return size if size.constant is None else size.constant


def read_subscript(node: ast.expr, symbols: Collection[str]) -> list[Any]:
    """Return the entries between square brackets, with each slice as a (start, stop, step) triple.

    Only the start and the stop of a slice may use symbols.
    """

    def bound(item: ast.expr | None) -> Any:
        is_size = item and any(isinstance(part, ast.Name) and part.id in symbols for part in ast.walk(item))
        return read_size(item, symbols) if item and is_size else entry(item)

    def entry(item: ast.expr | None) -> Any:
        match item:
            case None | ast.Constant(value=None):
                return None
            case ast.Constant(value=value) if value is Ellipsis:
                return Ellipsis
            case ast.Slice(lower=lower, upper=upper, step=step):
                return bound(lower), bound(upper), entry(step)
        if read_number(item) is None:
            raise GraphError(f"'{excerpt(item)}' is not a fixed position; use gather to index by a tensor")
        return read_number(item)

    return [entry(item) for item in (node.elts if isinstance(node, ast.Tuple) else [node])]
