"""Parses the text form into a graph.

The text is a subset of Python's syntax, which is read with `ast` and never executed. docs/kernels/graphs.md
is its reference. There are five kinds of statement:

    x: f32[n, 4]        an input; with `= [...]` or `= file(...)` a constant; with `= variable()` a variable
    y = relu(x) + 1     one instruction for each op in the expression
    def f(x): ...       a function, which `expressions.py` expands at each call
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

from kernels.ir import attributes, syntax
from kernels.ir.binding import symbol_sources
from kernels.ir.builder import IRBuilder
from kernels.ir.constants import read_side_file
from kernels.ir.dtypes import DType, to_bits
from kernels.ir.errors import GraphError
from kernels.ir.expressions import Evaluator, lookup, target_names, to_term, unpack
from kernels.ir.graph import Graph, Value
from kernels.ir.sizes import Shape, Size
from kernels.ir.syntax import Scope, excerpt, name_of
from kernels.ir.text import normalise_text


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


class _Parser:
    """The state of one parse, which feeds the statements in order to an `IRBuilder`."""

    def __init__(self, statements: list[ast.stmt], folder: Path) -> None:
        self.folder = folder
        self.statements = statements
        targets: list[ast.expr] = [node.target for node in statements if isinstance(node, ast.AnnAssign)]
        targets += [node.targets[0] for node in statements if isinstance(node, ast.Assign)]
        parts = (part for each in targets for part in (each.elts if isinstance(each, ast.Tuple) else [each]))
        # How many definitions of each name are still to come.
        self.bindings_left = Counter(filter(None, map(name_of, parts)))
        self.builder = IRBuilder(reserved=self.bindings_left)
        # The line that declares each input.
        self.inputs: dict[Value, int | None] = {}
        # The symbols declared so far, as an ordered set.
        self.symbols: dict[str, None] = {}
        self.scope = Scope(self.symbols)
        self.evaluator = Evaluator(self.builder, self.scope)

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
        self.require_solvable_sizes()
        # A program that assigns a variable needs no outputs.
        if statement.value is None and (graph := self.builder.finish(())).assignments:
            return graph
        nodes = statement.value.elts if isinstance(statement.value, ast.Tuple) else [statement.value]
        names = [node and name_of(node) for node in nodes]
        if not names or not all(names):
            raise GraphError("outputs are returned by name; write 'y = ...', then 'return y'")
        if len(set(names)) != len(names):
            raise GraphError("an output is returned twice")
        return self.builder.finish([self.tensor(str(name)) for name in names])

    def require_solvable_sizes(self) -> None:
        """Raise, at the line of its input, if a run could not work out some symbol."""
        try:
            symbol_sources(list(self.inputs))
        except GraphError as error:
            line = next(
                line for value, line in self.inputs.items() if f"in '{value.name}'. " in error.message
            )
            raise GraphError(error.message, line) from None

    def statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.AnnAssign(target=target, annotation=annotation, value=initialiser):
                (name,) = self.targets(target)
                self.scope.names[name] = value = self.declare(name, annotation, initialiser)
                self.inputs[value] = self.builder.line
            case ast.Assign(targets=[target], value=node):
                self.assign(target, node)
            case ast.FunctionDef():
                self.evaluator.define(statement)
            case ast.Expr(value=ast.Call(func=ast.Name(id="assign"), args=[variable, node], keywords=[])):
                self.builder.assign(
                    self.tensor(name_of(variable) or excerpt(variable)), self.evaluator.term(node, self.scope)
                )
            case _:
                expected = "'x: f32[n]', 'y = ...', 'def f(x):' or 'return y'"
                raise GraphError(f"cannot read '{excerpt(statement)}'; a line is {expected}")

    def assign(self, target: ast.expr, node: ast.expr) -> None:
        """Parse `target = node`.

        Names in a graph are unique. If the text assigns one several times, only the last value gets it, and
        the earlier values get generated names.
        """
        names, start = self.targets(target), len(self.builder)
        final = {name for name in names if not self.bindings_left[name]}
        is_single = names[0] in final and not isinstance(target, ast.Tuple)
        result = self.evaluator.evaluate(node, self.scope, names[0] if is_single else None)
        renamed: dict[Value, Value] = {}
        for name, part in dict(unpack(target, result)).items():
            term, own_name = to_term(part, node), name if name in final else None
            if isinstance(term, Value) and own_name not in (None, term.name):
                # A function's result has a generated name so far.
                if term not in renamed and (new := self.builder.rename(term, name, start)):
                    renamed[term] = new
                term = renamed.get(term, term)
            # `y = 1` and `y = x` apply no op, so they need a copy to define `y`. A size stays a size.
            if not isinstance(term, Size) and not (isinstance(term, Value) and own_name in (None, term.name)):
                term = self.builder.to_operand(self.builder.apply("copy", [term], {}, own_name))
            self.scope.names[name] = term
        self.scope.names.update(
            {name: renamed[own] for name in names if (own := self.scope.names[name]) in renamed}
        )

    def targets(self, node: ast.expr) -> list[str]:
        """Return the names that a statement defines, and count those definitions as seen."""
        names = target_names(node)
        for name in names:
            if (
                isinstance(value := self.scope.names.get(name), Value)
                and value in self.inputs
                and value.name == name
            ):
                raise GraphError(f"'{name}' is already an input; choose another name")
            self.bindings_left[name] -= 1
        return names

    def tensor(self, name: str) -> Value:
        """Return the value of that name. A size becomes an `i64` scalar."""
        found = lookup(name, self.scope)
        if isinstance(found, Size):
            found = self.builder.apply("copy", [found], {}, name)
        if not isinstance(found, Value):
            raise GraphError(f"'{name}' is not a tensor")
        return found

    def declare(self, name: str, annotation: ast.expr, initialiser: ast.expr | None) -> Value:
        """Add the input, constant or variable that `name: annotation = initialiser` declares."""
        shape: Shape = ()
        if isinstance(annotation, ast.Subscript):
            nodes = annotation.slice.elts if isinstance(annotation.slice, ast.Tuple) else [annotation.slice]
            attributes.check_rank(len(nodes))
            # Any new name in a shape declares a symbol.
            shape = attributes.to_shape(
                [syntax.read_size(node, Scope(None, self.scope.names)) for node in nodes]
            )
            self.symbols |= {symbol: None for size in shape for symbol in size.symbols}
            annotation = annotation.value
        dtype = attributes.to_dtype(
            annotation.id if isinstance(annotation, ast.Name) else excerpt(annotation)
        )
        match initialiser:
            case None:
                return self.builder.input(name, dtype, shape)
            case ast.Call(func=ast.Name(id="variable"), args=[] | [_] as words, keywords=[]):
                return self.builder.variable(
                    name, dtype, shape, syntax.read_attribute(words[0], self.scope) if words else "hbm"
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
                numbers = (
                    attributes.to_literal(syntax.read_attribute(item, self.scope), dtype).number
                    for item in items
                )
                return b"".join(to_bits(each, dtype).to_bytes(dtype.bytes, sys.byteorder) for each in numbers)
        expected = 'a flat list of numbers, file("name.npy") or variable("hbm")'
        raise GraphError(f"cannot read '{excerpt(initialiser)}'; a declaration may be followed by {expected}")
