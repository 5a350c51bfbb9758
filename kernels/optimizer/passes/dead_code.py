"""Dead code elimination."""

from kernels.ir.graph import Graph


def eliminate_dead_code(graph: Graph) -> Graph:
    """Remove the instructions and the constants that no output depends on."""
    return graph.pruned()
