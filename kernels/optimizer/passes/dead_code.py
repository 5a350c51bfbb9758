"""Dead code elimination."""

from kernels.ir.graph import Graph


def drop_dead_code(graph: Graph) -> Graph:
    """Remove the instructions and the constants that no output depends on."""
    return graph.abridged()
