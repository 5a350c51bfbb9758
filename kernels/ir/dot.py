"""Draws a graph in Graphviz's DOT language.

Each value is a node, labelled with its type. An instruction's result is a box, a run input an ellipse, a
constant a note and a variable a cylinder. An output has a double border, and a dashed edge is an assignment.
"""

from collections.abc import Mapping, Sequence

from kernels.ir.graph import Graph, Instruction, Literal, Value
from kernels.ir.printer import type_text


def dot_text(graph: Graph, clusters: Mapping[str, Sequence[Instruction]] | None = None) -> str:
    """Return the DOT text of a graph.

    `clusters` maps titles to groups of instructions, and each group is drawn in a frame. If it is given, it
    must cover all the instructions.
    """
    nodes = {value.name: f"n{number}" for number, value in enumerate(graph.values)}
    outputs = set(graph.outputs)

    def node(value: Value, title: str, shape: str) -> str:
        border = ", peripheries=2" if value in outputs else ""
        return f"{nodes[value.name]} [label={_quote(title, type_text(value))}, shape={shape}{border}];"

    def boxes(instructions: Sequence[Instruction]) -> list[str]:
        return [node(each.result, _instruction_title(each), "box") for each in instructions]

    lines = ['node [fontname="Helvetica", fontsize=10];', 'graph [fontname="Helvetica", fontsize=10];']
    lines += [node(value, value.name, _input_node_shape(graph, value)) for value in graph.inputs]
    for number, (title, instructions) in enumerate((clusters or {}).items()):
        lines += [
            f"subgraph cluster_{number} {{",
            f"  label={_quote(title)}; style=filled; fillcolor=aliceblue;",
        ]
        lines += [*(f"  {line}" for line in boxes(instructions)), "}"]
    lines += boxes(() if clusters else graph.instructions)
    for instruction in graph:
        lines += [f"{nodes[value.name]} -> {nodes[instruction.result.name]};" for value in instruction.reads]
    for variable, value in graph.assignments:
        lines.append(f"{nodes[value.name]} -> {nodes[variable.name]} [style=dashed, constraint=false];")
    return "\n".join([f"digraph {_quote(graph.name)} {{", *(f"  {line}" for line in lines), "}", ""])


def _instruction_title(instruction: Instruction) -> str:
    title = f"{instruction.result.name} = {instruction.op}"
    literals = ", ".join(repr(each.number) for each in instruction.operands if isinstance(each, Literal))
    return f"{title} ({literals})" if literals else title


def _input_node_shape(graph: Graph, value: Value) -> str:
    if value.name in graph.constants:
        return "note"
    return "cylinder" if value.name in graph.variables else "ellipse"


def _quote(*lines: str) -> str:
    """Return lines of text as one DOT string.

    Graphviz interprets backslashes and HTML entities even in a plain string, so both are escaped.
    """
    plain = ("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines)
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in plain)
    return '"' + "\\n".join(escaped) + '"'
