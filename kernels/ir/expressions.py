"""Turns the text form's expressions, and the functions that they call, into instructions.

A function is expanded where it is called, so a graph holds only ops. `library.graph` has the functions that
every graph can use.
"""

import ast
import functools
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from kernels.ir import attributes, syntax
from kernels.ir.builder import IRBuilder, Term, Untyped, as_size, bind_arguments, match_arguments
from kernels.ir.dtypes import DTYPES, NAMED_NUMBERS
from kernels.ir.errors import GraphError, suggestion
from kernels.ir.graph import Literal, Value
from kernels.ir.ops import OPS
from kernels.ir.sizes import Size
from kernels.ir.syntax import Scope, excerpt, name_of

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floor_div",
    ast.Mod: "remainder",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.Invert: "bitwise_not",
    ast.LShift: "shift_left",
    ast.RShift: "shift_right",
    ast.USub: "neg",
}
# Functions that each call the next twice would otherwise make a graph of any size from a few lines.
_MAX_CALLS = 100_000
_MAX_CALL_DEPTH = 64

Functions = Mapping[str, ast.FunctionDef]


@functools.cache
def library() -> Functions:
    """Return the library's functions. Those whose names start with an underscore are its own helpers."""
    tree = syntax.syntax_tree(Path(__file__).with_name("library.graph").read_text(encoding="utf-8"))
    return {each.name: each for each in tree.body if isinstance(each, ast.FunctionDef)}


def library_names() -> list[str]:
    """Return the names of the library's functions that a graph may call."""
    return [name for name in library() if not name.startswith("_")]


class Evaluator:
    """Adds the instructions of expressions to a builder. `functions` holds those that the user has defined.

    An expression's value is a `Term`, or else a compile-time value: None, a string, a dtype, or a list of any
    of these. A function that returns several results returns a list.
    """

    def __init__(self, builder: IRBuilder, top: Scope) -> None:
        self.builder, self.top = builder, top
        self.functions: dict[str, ast.FunctionDef] = {}
        self._active: list[ast.FunctionDef] = []
        self._calls = 0

    def define(self, function: ast.FunctionDef) -> None:
        """Add a function of the user's. It hides any op or library function of the same name."""
        own = function.args
        if own.vararg or own.kwarg or own.kwonlyargs or own.posonlyargs or function.decorator_list:
            raise GraphError("a function has only plain parameters, as in 'def f(x, axis=-1):'")
        if function.name in self.functions or function.name in DTYPES:
            raise GraphError(f"'{function.name}' is already defined; choose another name")
        self.functions[function.name] = function

    def term(self, node: ast.expr, scope: Scope, name: str | None = None) -> Term:
        """Evaluate an expression that must be a tensor or a number."""
        return to_term(self.evaluate(node, scope, name), node)

    def evaluate(self, node: ast.expr, scope: Scope, name: str | None = None) -> Any:
        """Add the instructions for an expression. If its outermost part is an op, `name` names the result."""
        if (number := syntax.read_number(node)) is not None:
            return number
        if (known := syntax.read_known(node, scope)) is not syntax.UNKNOWN:
            return known
        if (own_name := name_of(node)) is not None:
            return lookup(own_name, scope)
        match node:
            case ast.Constant(value=None | str() as word):
                return word
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return syntax.read_list(items, lambda item: _sized(self.evaluate(item, scope)))
            case (
                ast.BinOp(left=left, op=sign, right=right)
                | ast.Compare(left=left, ops=[sign], comparators=[right])
            ) if type(sign) in _OPERATORS:
                return self._apply(
                    _OPERATORS[type(sign)], [self.term(left, scope), self.term(right, scope)], {}, name
                )
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
                return self._apply(_OPERATORS[type(sign)], [self.term(operand, scope)], {}, name)
            case ast.Subscript(value=operand, slice=index):
                entries, x = syntax.read_subscript(index, scope), self.evaluate(operand, scope)
                if isinstance(x, list) and len(entries) == 1 and entries[0] in range(-len(x), len(x)):
                    return x[int(entries[0])]
                return self._apply("slice", [to_term(x, operand)], {"index": entries}, name)
            case ast.Call(func=ast.Name(id=dtype), args=[operand], keywords=[]) if dtype in DTYPES:
                term = self.term(operand, scope)
                if isinstance(term, Value | Literal):
                    raise GraphError(
                        f"{dtype}(...) takes a bare literal; write cast({excerpt(operand)}, {dtype})"
                    )
                return self.builder.to_operand(term, DTYPES[dtype])
            case ast.Call(func=ast.Name(id=callee)):
                return self._call(callee, node, scope, name)
            case ast.BoolOp() | ast.UnaryOp(op=ast.Not()) | ast.Compare() | ast.IfExp():
                hint = "use &, |, ~ or where, and compare two values at a time"
                raise GraphError(f"cannot read '{excerpt(node)}'; {hint}")
        raise GraphError(f"cannot read '{excerpt(node)}'; an expression is made of values, literals and ops")

    def _apply(self, op: str, operands: Sequence[Term], given: Mapping[str, Any], name: str | None) -> Term:
        """Apply an op. Arithmetic on sizes stays a size, and so has no name."""
        held = Untyped(OPS[op], tuple(operands), given)
        if any(isinstance(each, Size) for each in operands) and (size := as_size(held)) is not None:
            return size
        return self.builder.apply(op, operands, given, name)

    def _call(self, callee: str, node: ast.Call, scope: Scope, name: str | None) -> Any:
        # The library sees its own helpers, and none of the user's functions.
        in_library = bool(self._active) and self._active[-1] in library().values()
        visible = (
            library() if in_library else {each: library()[each] for each in library_names()} | self.functions
        )
        if function := visible.get(callee):
            positional = [self.evaluate(each, scope) for each in node.args]
            return self.expand(
                function, positional, [(each.arg, self.evaluate(each.value, scope)) for each in node.keywords]
            )
        if callee not in OPS:
            raise GraphError(f"unknown op '{callee}'.{suggestion(callee, [*OPS, *visible])}")
        op = OPS[callee]
        nodes, arguments = bind_arguments(op, node.args, ((each.arg, each.value) for each in node.keywords))
        if op.variadic:
            items = self.evaluate(nodes[0], scope)
            if not isinstance(items, list) or not items:
                raise GraphError(f"{op.name} takes a list of values, as in {op.name}([a, b])")
            operands = [to_term(item, nodes[0]) for item in items]
        else:
            operands = [self.term(each, scope) for each in nodes]
        if callee in ("min", "max") and len(node.args) == 2 and as_size(operands[0]) is not None:
            return syntax.read_size(node, scope)
        given = {key: read_argument(key, value, scope) for key, value in arguments.items()}
        return self._apply(callee, operands, given, name)

    def expand(
        self, function: ast.FunctionDef, positional: Sequence[Any], keywords: Iterable[tuple[str | None, Any]]
    ) -> Any:
        """Add the instructions of one call of a function, and return its result."""
        self._calls += 1
        if self._calls > _MAX_CALLS or len(self._active) >= _MAX_CALL_DEPTH:
            raise GraphError(f"the calls of '{function.name}' do not end, or are too many")
        is_library = function in library().values()
        outer = Scope(()) if is_library else self.top
        parameters, defaults = [each.arg for each in function.args.args], function.args.defaults
        required = parameters[: len(parameters) - len(defaults)]
        given = match_arguments(function.name, parameters, required, positional, keywords)
        for parameter, default in zip(parameters[len(required) :], defaults, strict=True):
            if parameter not in given:
                given[parameter] = self.evaluate(default, outer)
        scope = Scope(outer.symbols, ChainMap({key: _sized(own) for key, own in given.items()}, outer.names))
        line = self.builder.line
        self._active.append(function)
        try:
            result = self._run(function.body, scope, is_library)
        except GraphError as error:
            # The innermost call of the user's is named, since the error's own line is in its function.
            if error.line is not None or (
                is_library and any(each in library().values() for each in self._active[:-1])
            ):
                raise
            if is_library:
                raise GraphError(f"in {function.name}: {error.message}") from None
            raise GraphError(f"{error.message} (called on line {line})", self.builder.line) from None
        finally:
            self._active.pop()
        self.builder.line = line
        if result is syntax.UNKNOWN:
            raise GraphError(f"'{function.name}' returns nothing; end it with a line such as 'return y'")
        return result

    def _run(self, statements: Sequence[ast.stmt], scope: Scope, is_library: bool) -> Any:
        """Run a function's statements. Return its result, or `UNKNOWN` if they reach no `return`."""
        for statement in statements:
            if not is_library:
                self.builder.line = statement.lineno
            match statement:
                case ast.Return(value=ast.expr() as node):
                    return self.evaluate(node, scope)
                case ast.Assign(targets=[target], value=node):
                    for name, value in unpack(target, self.evaluate(node, scope)):
                        scope.names[name] = _sized(value)
                case ast.If(test=test, body=body, orelse=otherwise):
                    chosen = body if syntax.read_condition(test, scope) else otherwise
                    if (result := self._run(chosen, scope, is_library)) is not syntax.UNKNOWN:
                        return result
                case ast.Expr(value=ast.Constant(value=str())):
                    pass
                case _:
                    expected = "'y = ...', 'if ...:' or 'return y'"
                    raise GraphError(
                        f"cannot read '{excerpt(statement)}'; a line of a function is {expected}"
                    )
        return syntax.UNKNOWN


def lookup(name: str, scope: Scope) -> Any:
    """Return what a name stands for: a value if there is one, and otherwise a size or a dtype."""
    if name in scope.names:
        return scope.names[name]
    if name in (scope.symbols or ()):
        return Size.symbol(name)
    if name in DTYPES:
        return DTYPES[name]
    hint = suggestion(name, scope.names) or f" Declare it, as in '{name}: f32[n]'."
    raise GraphError(f"unknown value '{name}'.{hint}")


def read_argument(key: str, node: ast.expr, scope: Scope) -> Any:
    """Return the value of an op's attribute."""
    if key == "dtype" and isinstance(node, ast.Name) and syntax.read_known(node, scope) is syntax.UNKNOWN:
        return attributes.to_dtype(node.id)
    return syntax.read_attribute(node, scope)


def to_term(value: Any, node: ast.expr) -> Term:
    """Return the value of `node` if it is a tensor or a number."""
    if isinstance(value, list):
        raise GraphError(
            f"'{excerpt(node)}' gives {len(value)} values, where one is needed; write 'a, b = ...'"
        )
    if not isinstance(value, Term):
        raise GraphError(f"cannot read '{excerpt(node)}'; an expression is made of values, literals and ops")
    return value


def target_names(target: ast.expr) -> list[str]:
    """Return the names on the left of an `=`."""
    names = []
    for node in target.elts if isinstance(target, ast.Tuple) else [target]:
        if (name := name_of(node)) is None:
            raise GraphError(f"'{excerpt(node)}' is not a name")
        if isinstance(node, ast.Name) and name in NAMED_NUMBERS:
            raise GraphError(f"'{name}' is a number; choose another name")
        names.append(name)
    return names


def unpack(target: ast.expr, value: Any) -> list[tuple[str, Any]]:
    """Pair each name on the left of an `=` with its part of the value."""
    names = target_names(target)
    if not isinstance(target, ast.Tuple):
        return [(names[0], value)]
    parts = value if isinstance(value, list) else [value]
    if len(parts) != len(names):
        raise GraphError(f"there are {len(names)} names for {len(parts)} value{'s' * (len(parts) != 1)}")
    return list(zip(names, parts, strict=True))


def _sized(value: Any) -> Any:
    """Work out arithmetic on whole numbers, such as `k // 2`, so that it can serve as a size or an axis."""
    size = as_size(value) if isinstance(value, Untyped) else None
    return value if size is None else size
