"""Drops the instructions and the constants that no output depends on."""

from kernels.ir.graph import Graph


def drop_dead_code(graph: Graph) -> Graph:
    return graph.abridged()
