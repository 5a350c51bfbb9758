"""Makes the graphs that are one step simpler than a given one, for the shrinker.

Only their text is meant to be used, and some are not valid: the shrinker parses each one again.
"""

import dataclasses
import re
from collections.abc import Iterator, Sequence

from kernels.ir.dtypes import BOOL
from kernels.ir.graph import Graph, Instruction, Operand, Value
from kernels.ir.sizes import Size


def smaller_graphs(graph: Graph) -> Iterator[Graph]:
    """Yield simpler graphs, the largest reductions first: those with fewer ops, then smaller inputs."""
    yield from map(_pruned, _fewer_ops(graph))
    yield from _smaller_inputs(graph)


def _fewer_ops(graph: Graph) -> Iterator[Graph]:
    results = [instruction.result for instruction in graph]
    yield graph
    # A long graph loses half its ops at a time while it can, from either end.
    count = len(graph) // 2
    while count > 1:
        yield from (_cut_after(graph, len(graph) - count), _as_inputs(graph, results[:count]))
        count //= 2
    yield dataclasses.replace(graph, constants={})
    yield from (dataclasses.replace(graph, outputs=(value,), assignments=()) for value in results)
    yield from (_as_inputs(graph, [value]) for value in reversed(results))
    for value in graph.outputs if len(graph.outputs) > 1 else ():
        yield dataclasses.replace(graph, outputs=tuple(each for each in graph.outputs if each != value))
    for instruction in graph:
        yield from (_bypassed(graph, instruction, operand) for operand in instruction.reads)
        for number in range(len(instruction.operands) if instruction.op == "concat" else 0):
            if len(instruction.operands) > 1:
                fewer = instruction.operands[:number] + instruction.operands[number + 1 :]
                steps = (
                    dataclasses.replace(each, operands=fewer) if each is instruction else each
                    for each in graph
                )
                yield dataclasses.replace(graph, instructions=tuple(steps))


def _cut_after(graph: Graph, count: int) -> Graph:
    """Return the first `count` ops, with all that the rest would have read of them as outputs."""
    needed = {*graph.roots, *(value for each in graph.instructions[count:] for value in each.reads)}
    outputs = tuple(each.result for each in graph.instructions[:count] if each.result in needed)
    return dataclasses.replace(graph, outputs=outputs, assignments=())


def _as_inputs(graph: Graph, values: Sequence[Value]) -> Graph:
    """Return the graph with these values as inputs, and without the ops that made them."""
    return dataclasses.replace(
        graph,
        inputs=(*graph.inputs, *values),
        instructions=tuple(instruction for instruction in graph if instruction.result not in values),
    )


def _bypassed(graph: Graph, instruction: Instruction, operand: Value) -> Graph:
    """Return the graph without one instruction, whose readers take `operand` instead."""
    swap: dict[Operand, Operand] = {instruction.result: operand}
    outputs = dict.fromkeys(operand if value == instruction.result else value for value in graph.outputs)
    steps = tuple(each.replace_operands(swap) for each in graph if each is not instruction)
    return dataclasses.replace(graph, instructions=steps, outputs=tuple(outputs))


def _pruned(graph: Graph) -> Graph:
    """Return the graph without what no output needs.

    A named size that has lost the input which gave its value gets a new input for that.
    """
    live = graph.live_instructions()
    read = {*graph.roots, *dict(graph.assignments), *(value for each in live for value in each.reads)}
    inputs = [value for value in graph.inputs if value in read]
    shapes = [value.shape for value in (*inputs, *(instruction.result for instruction in live))]
    spelt = {word for each in live for word in re.findall(r"\w+", repr(list(each.attributes.values())))}
    needed = {name for shape in shapes for size in shape for name in size.symbols} | spelt
    named: set[str | None] = set()
    late = set()
    for value in inputs:
        named |= {size.name for size in value.shape}
        late |= {name for size in value.shape for name in size.symbols} - named
    namers = [
        Value(f"like_{name}", BOOL, (Size.symbol(name),))
        for name in graph.symbols
        if name in needed and (name in late or name not in named)
    ]
    return dataclasses.replace(graph, inputs=(*namers, *inputs), instructions=tuple(live))


def _smaller_inputs(graph: Graph) -> Iterator[Graph]:
    """Yield the graph with smaller fixed sizes or fewer axes. Equal sizes shrink together, as most must."""
    free = [value for value in graph.inputs if value.name not in graph.constants]

    def changed(values: Iterator[Value]) -> Graph:
        new = {value.name: value for value in values}
        return dataclasses.replace(graph, inputs=tuple(new.get(value.name, value) for value in graph.inputs))

    for extent in sorted({size.constant or 0 for value in free for size in value.shape}, reverse=True):
        for smaller in sorted({1, 2, 3, extent // 2, extent - 1}):
            swap = {Size.of(extent): Size.of(smaller)}
            if 0 < smaller < extent:
                yield changed(
                    dataclasses.replace(v, shape=tuple(swap.get(s, s) for s in v.shape)) for v in free
                )
    if rank := max((len(value.shape) for value in free), default=0):
        yield changed(dataclasses.replace(v, shape=v.shape[1:]) for v in free if len(v.shape) == rank)
