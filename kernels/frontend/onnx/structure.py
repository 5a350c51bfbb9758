"""Reads how the nodes of an ONNX graph depend on one another, through their subgraphs too."""

import contextlib
import graphlib
from collections.abc import Iterable, Iterator, Sequence

from onnx import GraphProto, NodeProto

from kernels.frontend.importing.errors import error_context
from kernels.ir.errors import GraphError


def names_read(node: NodeProto) -> Iterator[str]:
    """Yield the names that a node reads: its inputs, and all that its subgraphs may take from outside."""
    yield from node.input
    for graph in (each.g for each in node.attribute if each.HasField("g")):
        own = {name for inner in graph.node for name in inner.output}
        read = [
            *(name for inner in graph.node for name in names_read(inner)),
            *(x.name for x in graph.output),
        ]
        yield from (name for name in read if name not in own)


def sorted_nodes(nodes: Sequence[NodeProto]) -> Sequence[NodeProto]:
    """Return nodes in topological order.

    ONNX requires that order already, but edited models often break it.
    """
    producers = {name: number for number, node in enumerate(nodes) for name in node.output if name}
    reads = {
        number: [producers[name] for name in names_read(node) if name in producers]
        for number, node in enumerate(nodes)
    }
    if all(producer < number for number in reads for producer in reads[number]):
        return nodes
    try:
        return [nodes[number] for number in graphlib.TopologicalSorter(reads).static_order()]
    except graphlib.CycleError as cycle:
        with node_context(nodes[cycle.args[1][0]]):
            raise GraphError("it depends on its own output") from None


def needed_names(graph: GraphProto, nodes: Sequence[NodeProto]) -> set[str]:
    """Return the names that a graph's outputs depend on. `nodes` are its own, in topological order."""
    needed = {output.name for output in graph.output}
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            needed.update(filter(None, names_read(node)))
    return needed


def node_context(node: NodeProto) -> contextlib.AbstractContextManager[None]:
    """Prefix error messages with the node's op, and its name or else its first output's."""
    return error_context(f"{node.op_type} node '{node.name or first_name(node.output)}'")


def first_name(names: Iterable[str]) -> str:
    """Return the first name that is not omitted."""
    return next(filter(None, names), "")
