"""Parses the text form into a graph.

The text is a subset of Python's syntax, which is read with `ast` and never executed. docs/kernels/graphs.md
is its reference. There are four kinds of statement:

    x: f32[n, 4]        an input; with `= [...]` or `= file(...)` a constant; with `= variable()` a variable
    y = relu(x) + 1     one instruction for each op in the expression
    assign(state, y)    the next value of a variable
    return y            the outputs, on the last line

A name that is not an identifier is written `v["gpu_0/data"]`. `constants.py` describes side files.
"""

import ast
import math
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from kernels.ir import attributes, syntax
from kernels.ir.builder import IRBuilder, Term, bind_arguments, find_op
from kernels.ir.constants import read_side_file
from kernels.ir.dtypes import DTYPES, NAMED_NUMBERS, DType, to_bits
from kernels.ir.errors import GraphError, suggestion
from kernels.ir.graph import Graph, Literal, Value
from kernels.ir.sizes import Shape
from kernels.ir.syntax import excerpt
from kernels.ir.text import normalise_text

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


def parse(text: str, folder: str | os.PathLike[str] = ".") -> Graph:
    """Return the graph that `text` describes. Its side files are read from `folder`.

    A mistake in the text raises `GraphError` with its line number.
    """
    if not isinstance(text, str):
        raise GraphError(f"a graph's text must be a string, not {type(text).__name__}")
    return _Parser(syntax.syntax_tree(normalise_text(text)).body, Path(folder)).graph()


def as_graph(program: object) -> Graph:
    """Return a graph unchanged, or parse a string, for the API functions that accept either."""
    if not isinstance(program, Graph | str):
        advice = "; call its build()" if hasattr(type(program), "build") else ""
        raise GraphError(f"expected a program or its text, not a {type(program).__name__}{advice}")
    return program if isinstance(program, Graph) else parse(program)


def _name_of(node: ast.expr) -> str | None:
    """Return the name in `x` or `v["x"]`, or None if the node is neither."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Subscript(value=ast.Name(id="v"), slice=ast.Constant(value=str(name))) if name:
            return name
    return None


class _Parser:
    """The state of one parse, which feeds the statements in order to an `IRBuilder`."""

    def __init__(self, statements: list[ast.stmt], folder: Path) -> None:
        self.folder = folder
        self.statements = statements
        targets: list[ast.expr] = [node.target for node in statements if isinstance(node, ast.AnnAssign)]
        targets += [node.targets[0] for node in statements if isinstance(node, ast.Assign)]
        # How many definitions of each name are still to come.
        self.bindings_left = Counter(filter(None, map(_name_of, targets)))
        self.builder = IRBuilder(reserved=self.bindings_left)
        self.values: dict[str, Value] = {}
        self.inputs: set[str] = set()
        # The symbols declared so far, as an ordered set.
        self.symbols: dict[str, None] = {}

    def graph(self) -> Graph:
        """Parse all the statements, and give any error the line number of its statement."""
        for statement in self.statements:
            self.builder.line = statement.lineno
            try:
                if isinstance(statement, ast.Return):
                    return self.finish(statement)
                self.statement(statement)
            except GraphError as error:
                raise GraphError(error.message, error.line or statement.lineno) from None
            except RecursionError:
                message = "this expression is nested too deeply; name some of its parts"
                raise GraphError(message, statement.lineno) from None
        raise GraphError(
            "the graph has no outputs; end it with a line such as 'return y'", self.builder.line or 1
        )

    def finish(self, statement: ast.Return) -> Graph:
        """Parse the `return` statement, and return the finished graph."""
        if statement is not self.statements[-1]:
            raise GraphError("'return' must be the last line")
        # A program that assigns a variable needs no outputs.
        if statement.value is None and (graph := self.builder.finish(())).assignments:
            return graph
        nodes = statement.value.elts if isinstance(statement.value, ast.Tuple) else [statement.value]
        names = [node and _name_of(node) for node in nodes]
        if not names or not all(names):
            raise GraphError("outputs are returned by name; write 'y = ...', then 'return y'")
        if len(set(names)) != len(names):
            raise GraphError("an output is returned twice")
        return self.builder.finish([self.lookup(str(name)) for name in names])

    def statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.AnnAssign(target=target, annotation=annotation, value=initialiser):
                name = self.target(target)
                self.values[name] = self.declare(name, annotation, initialiser)
                self.inputs.add(name)
            case ast.Assign(targets=[target], value=node):
                name = self.target(target)
                # Names in a graph are unique. If the text assigns one several times, only the last value
                # gets it, and the earlier values get generated names.
                own_name = None if self.bindings_left[name] else name
                term = self.expression(node, own_name)
                # `y = 1` and `y = x` apply no op, so they need a copy to define `y`.
                if not isinstance(term, Value) or own_name not in (None, term.name):
                    term = self.builder.to_operand(self.builder.apply("copy", [term], {}, own_name))
                assert isinstance(term, Value)
                self.values[name] = term
            case ast.Expr(value=ast.Call(func=ast.Name(id="assign"), args=[variable, node], keywords=[])):
                self.builder.assign(
                    self.lookup(_name_of(variable) or excerpt(variable)), self.expression(node)
                )
            case _:
                expected = "'x: f32[n]', 'y = ...' or 'return y'"
                raise GraphError(f"cannot read '{excerpt(statement)}'; a line is {expected}")

    def target(self, node: ast.expr) -> str:
        """Return the name that a statement defines, and count that definition as seen."""
        name = _name_of(node)
        if name is None:
            raise GraphError(f"'{excerpt(node)}' is not a name")
        if isinstance(node, ast.Name) and name in NAMED_NUMBERS:
            raise GraphError(f"'{name}' is a number; choose another name")
        if name in self.inputs:
            raise GraphError(f"'{name}' is already an input; choose another name")
        self.bindings_left[name] -= 1
        return name

    def declare(self, name: str, annotation: ast.expr, initialiser: ast.expr | None) -> Value:
        """Add the input, constant or variable that `name: annotation = initialiser` declares."""
        shape: Shape = ()
        if isinstance(annotation, ast.Subscript):
            nodes = annotation.slice.elts if isinstance(annotation.slice, ast.Tuple) else [annotation.slice]
            attributes.check_rank(len(nodes))
            # A name that stands alone in a shape declares a symbol.
            self.symbols |= {node.id: None for node in nodes if isinstance(node, ast.Name)}
            shape = attributes.to_shape([syntax.read_size(node, self.symbols) for node in nodes])
            annotation = annotation.value
        dtype = attributes.to_dtype(
            annotation.id if isinstance(annotation, ast.Name) else excerpt(annotation)
        )
        match initialiser:
            case None:
                return self.builder.input(name, dtype, shape)
            case ast.Call(func=ast.Name(id="variable"), args=[] | [_] as words, keywords=[]):
                return self.builder.variable(
                    name, dtype, shape, self.attribute("", words[0]) if words else "hbm"
                )
        count = math.prod(attributes.to_static_shape(shape, "a constant"))
        return self.builder.constant(name, dtype, shape, self.elements(initialiser, dtype, count))

    def elements(self, initialiser: ast.expr, dtype: DType, count: int) -> bytes:
        """Return the bytes of a constant, from its list of numbers or its side file."""
        match initialiser:
            case ast.Call(func=ast.Name(id="file"), args=[ast.Constant(value=str(file))], keywords=[]):
                return read_side_file(self.folder, file, count * dtype.bytes)
            case ast.List(elts=items):
                if len(items) != count:
                    raise GraphError(
                        f"the constant has {count} elements, but lists {len(items)}; give them flat"
                    )
                numbers = (attributes.to_literal(self.attribute("", item), dtype).number for item in items)
                return b"".join(to_bits(each, dtype).to_bytes(dtype.bytes, sys.byteorder) for each in numbers)
        expected = 'a flat list of numbers, file("name.npy") or variable("hbm")'
        raise GraphError(f"cannot read '{excerpt(initialiser)}'; a declaration may be followed by {expected}")

    def lookup(self, name: str) -> Value:
        if name not in self.values:
            hint = suggestion(name, self.values) or f" Declare it, as in '{name}: f32[n]'."
            raise GraphError(f"unknown value '{name}'.{hint}")
        return self.values[name]

    def expression(self, node: ast.expr, name: str | None = None) -> Term:
        """Add the instructions for an expression. The outermost one's result is called `name`."""
        number = syntax.read_number(node)
        if number is not None:
            return number
        if (value_name := _name_of(node)) is not None:
            return self.lookup(value_name)
        match node:
            case (
                ast.BinOp(left=left, op=sign, right=right)
                | ast.Compare(left=left, ops=[sign], comparators=[right])
            ) if type(sign) in _OPERATORS:
                operands = [self.expression(left), self.expression(right)]
                return self.builder.apply(_OPERATORS[type(sign)], operands, {}, name)
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
                return self.builder.apply(_OPERATORS[type(sign)], [self.expression(operand)], {}, name)
            case ast.Subscript(value=operand, slice=index):
                index_attribute = {"index": syntax.read_subscript(index, self.symbols)}
                return self.builder.apply("slice", [self.expression(operand)], index_attribute, name)
            case ast.Call(func=ast.Name(id=dtype), args=[operand], keywords=[]) if dtype in DTYPES:
                term = self.expression(operand)
                if isinstance(term, Value | Literal):
                    raise GraphError(
                        f"{dtype}(...) takes a bare literal; write cast({excerpt(operand)}, {dtype})"
                    )
                return self.builder.to_operand(term, DTYPES[dtype])
            case ast.Call(func=ast.Name(id=op_name)):
                return self.call(op_name, node, name)
            case ast.BoolOp() | ast.UnaryOp(op=ast.Not()) | ast.Compare() | ast.IfExp():
                hint = "use &, |, ~ or where, and compare two values at a time"
                raise GraphError(f"cannot read '{excerpt(node)}'; {hint}")
        raise GraphError(f"cannot read '{excerpt(node)}'; an expression is made of values, literals and ops")

    def call(self, op_name: str, node: ast.Call, name: str | None) -> Term:
        op = find_op(op_name)
        nodes, arguments = bind_arguments(op, node.args, ((each.arg, each.value) for each in node.keywords))
        if op.variadic:
            if not isinstance(nodes[0], ast.List | ast.Tuple) or not nodes[0].elts:
                raise GraphError(f"{op.name} takes a list of values, as in {op.name}([a, b])")
            nodes = nodes[0].elts
        given = {key: self.attribute(key, value) for key, value in arguments.items()}
        return self.builder.apply(op.name, [self.expression(operand) for operand in nodes], given, name)

    def attribute(self, key: str, node: ast.expr) -> Any:
        if key == "dtype" and isinstance(node, ast.Name):
            return attributes.to_dtype(node.id)
        return syntax.read_attribute(node, self.symbols)
