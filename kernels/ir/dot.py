"""Draws a graph in Graphviz's DOT language.

Each value is a node, labelled with its type. An instruction's result is a box, a run input an ellipse, a
constant a note and a variable a cylinder. An output has a double border, and a dashed edge is an assignment.
"""

from collections.abc import Iterator, Mapping, Sequence

from kernels.ir.graph import Graph, Instruction, Literal
from kernels.ir.printer import type_text


def dot_text(graph: Graph, clusters: Mapping[str, Sequence[Instruction]] | None = None) -> str:
    """Return the DOT text of a graph.

    `clusters` maps titles to groups of instructions, and each group is drawn in a frame. If it is given, it
    must cover all the instructions.
    """
    nodes = {value.name: f"n{number}" for number, value in enumerate(graph.values)}
    outputs = set(graph.outputs)

    def boxes(instructions: Sequence[Instruction]) -> Iterator[str]:
        for instruction in instructions:
            value = instruction.result
            literals = ", ".join(
                repr(each.number) for each in instruction.operands if isinstance(each, Literal)
            )
            label = _quoted(
                f"{value.name} = {instruction.op}{f' ({literals})' if literals else ''}", type_text(value)
            )
            yield f"{nodes[value.name]} [label={label}, shape=box{', peripheries=2' * (value in outputs)}];"

    lines = ['node [fontname="Helvetica", fontsize=10];', 'graph [fontname="Helvetica", fontsize=10];']
    for value in graph.inputs:
        shape = (
            "note"
            if value.name in graph.constants
            else "cylinder"
            if value.name in graph.variables
            else "ellipse"
        )
        label = _quoted(value.name, type_text(value))
        lines.append(
            f"{nodes[value.name]} [label={label}, shape={shape}{', peripheries=2' * (value in outputs)}];"
        )
    for number, (title, instructions) in enumerate((clusters or {}).items()):
        lines += [
            f"subgraph cluster_{number} {{",
            f"  label={_quoted(title)}; style=filled; fillcolor=aliceblue;",
        ]
        lines += [*(f"  {line}" for line in boxes(instructions)), "}"]
    lines += boxes(() if clusters else graph.instructions)
    for instruction in graph:
        lines += [f"{nodes[value.name]} -> {nodes[instruction.result.name]};" for value in instruction.reads]
    for variable, value in graph.assignments:
        lines.append(f"{nodes[value.name]} -> {nodes[variable.name]} [style=dashed, constraint=false];")
    return "\n".join([f"digraph {_quoted(graph.name)} {{", *(f"  {line}" for line in lines), "}", ""])


def _quoted(*lines: str) -> str:
    """Return lines of text as one DOT string.

    Graphviz interprets backslashes and HTML entities even in a plain string, so both are escaped.
    """
    plain = ("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines)
    return (
        '"'
        + "\\n".join(line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in plain)
        + '"'
    )
