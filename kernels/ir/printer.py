"""Prints a graph in the text form, with one instruction on each line.

The printed text parses back to an equal graph, given the side files that `save_graph` writes.
"""

from __future__ import annotations

import keyword
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernels.ir import constants
from kernels.ir.dtypes import NAMED_NUMBERS
from kernels.ir.errors import KernelsError
from kernels.ir.ops import OPS, REQUIRED
from kernels.ir.sizes import shape_text

if TYPE_CHECKING:
    from kernels.ir.graph import Graph, Instruction, Operand, Value


def graph_text(graph: Graph) -> str:
    """Return the text of a graph. It names the side files of large constants, but does not write them."""
    lines = [
        f"{name_text(value.name)}: {type_text(value)}{_initialiser_text(graph, value)}"
        for value in graph.inputs
    ]
    lines += map(instruction_text, graph.instructions)
    lines += [
        f"assign({name_text(variable.name)}, {name_text(value.name)})"
        for variable, value in graph.assignments
    ]
    lines.append(f"return {', '.join(name_text(value.name) for value in graph.outputs)}".rstrip())
    return "\n".join(lines) + "\n"


def save_graph(graph: Graph, path: Path) -> None:
    """Write a graph's text to `path`, and its side files into the same directory."""
    try:
        for value in (value for value in graph.inputs if value.name in graph.constants):
            if constants.inline_elements(graph.constants[value.name], value.dtype) is None:
                constants.write_side_file(path.parent, graph.constants[value.name], value.dtype)
        path.write_text(graph_text(graph), encoding="utf-8")
    except OSError as error:
        raise KernelsError(f"cannot save the program as {path}: {error.strerror}") from None


def _initialiser_text(graph: Graph, value: Value) -> str:
    """Return the ` = ...` that follows the type of a constant or a variable, or "" for a run input."""
    if value.name in graph.variables:
        return f" = variable({_quote(graph.variables[value.name])})"
    if value.name not in graph.constants:
        return ""
    data = graph.constants[value.name]
    numbers = constants.inline_elements(data, value.dtype)
    return f" = file({_quote(constants.side_file_name(data))})" if numbers is None else f" = {numbers}"


def type_text(value: Value) -> str:
    """Format a value's dtype and shape, as in `f32[n, 4]`."""
    return f"{value.dtype}{shape_text(value.shape) if value.shape else ''}"


def name_text(name: str) -> str:
    """Format a name: bare if it is a plain identifier, and otherwise as `v["..."]`."""
    # Python folds some non-ASCII identifiers together, so only ASCII ones are safe to print bare.
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if plain and name not in NAMED_NUMBERS else f"v[{_quote(name)}]"


def instruction_text(instruction: Instruction, rename: Callable[[str], str] = name_text) -> str:
    """Format an instruction, leaving out attributes that print as their defaults do.

    `rename` gives the text for the name of each value.
    """

    def operand_text(operand: Operand) -> str:
        # graph.py imports this module, so `Value` is not available here for isinstance.
        return rename(operand.name) if hasattr(operand, "name") else repr(operand)

    op = OPS[instruction.op]
    arguments = list(map(operand_text, instruction.operands))
    if "index" in op.attributes:
        subscripts = ", ".join(map(_subscript_text, instruction.attributes["index"])) or "..."
        return f"{rename(instruction.result.name)} = {arguments[0]}[{subscripts}]"
    if op.variadic:
        arguments = [shape_text(arguments)]
    for name, default in op.attributes.items():
        text = _attribute_text(instruction.attributes[name])
        if default is REQUIRED:
            arguments.append(text)
        elif text != _attribute_text(default):
            arguments.append(f"{name}={text}")
    return f"{rename(instruction.result.name)} = {op.name}({', '.join(arguments)})"


def _attribute_text(value: Any) -> str:
    if isinstance(value, tuple):
        return shape_text(map(_attribute_text, value))
    return _quote(value) if isinstance(value, str) else repr(value)


def _subscript_text(entry: Any) -> str:
    if not isinstance(entry, tuple):
        return str(entry)
    start, stop, step = ("" if part is None else part for part in entry)
    return f"{start}:{stop}" + ("" if step == 1 else f":{step}")


def _quote(text: str) -> str:
    escaped = text.encode("unicode_escape").decode("ascii").replace('"', '\\"')
    return f'"{escaped}"'
