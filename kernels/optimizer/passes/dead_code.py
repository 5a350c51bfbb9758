"""Drops the instructions and the constants that no output depends on."""

import dataclasses

from kernels.ir.graph import Graph


def drop_dead_code(graph: Graph) -> Graph:
    live = graph.live_instructions()
    read = {value.name for value in graph.roots} | {value.name for each in live for value in each.reads}
    constants = {name: data for name, data in graph.constants.items() if name in read}
    if len(live) == len(graph) and len(constants) == len(graph.constants):
        return graph
    inputs = tuple(value for value in graph.inputs if value.name in read or value.name not in graph.constants)
    return dataclasses.replace(graph, inputs=inputs, instructions=tuple(live), constants=constants)
