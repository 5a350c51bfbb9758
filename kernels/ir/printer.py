"""Graph to text, one instruction a line. What is printed parses back to an equal graph."""

from __future__ import annotations

import keyword
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from kernels.ir.dtypes import NAMED_NUMBERS
from kernels.ir.ops import OPS, REQUIRED
from kernels.ir.sizes import shape_text

if TYPE_CHECKING:
    from kernels.ir.graph import Graph, Instruction, Operand, Value


def graph_text(graph: Graph) -> str:
    lines = [f"{name_text(value.name)}: {type_text(value)}" for value in graph.inputs]
    lines += map(instruction_text, graph.instructions)
    lines.append(f"return {', '.join(name_text(value.name) for value in graph.outputs)}")
    return "\n".join(lines) + "\n"


def type_text(value: Value) -> str:
    return f"{value.dtype}{shape_text(value.shape) if value.shape else ''}"


def name_text(name: str) -> str:
    # Python folds some non-ASCII identifiers together, so only ASCII ones are safe to print bare.
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if plain and name not in NAMED_NUMBERS else f"v[{_quoted(name)}]"


def instruction_text(instruction: Instruction, rename: Callable[[str], str] = name_text) -> str:
    def operand_text(operand: Operand) -> str:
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
    return _quoted(value) if isinstance(value, str) else repr(value)


def _subscript_text(entry: Any) -> str:
    if not isinstance(entry, tuple):
        return str(entry)
    start, stop, step = ("" if part is None else part for part in entry)
    return f"{start}:{stop}" + ("" if step == 1 else f":{step}")


def _quoted(text: str) -> str:
    escaped = text.encode("unicode_escape").decode("ascii").replace('"', '\\"')
    return f'"{escaped}"'
