"""Gives each op of a graph its meaning in `Kernel` nodes. No later stage looks at the graph's ops.

A rule answers one question: how is this element of the op's result computed? It is a generator that yields
`(operand, element)` for each operand element that it needs, is sent the node for that, and returns its own
node. `schedule/kernel_builder.py` drives the rules, and has the table from op to rule.

Start at `movement.py`, which has the elementwise ops and the views. `reductions.py`, `rows.py` and
`matrices.py` have the rest. Rules work out positions with `indexing.py`, and make nodes with
`node_factory.py`. A rule raises `Unfusable` for a value that must be written to GM (global memory) by one
kernel and read by another. UB is the unified buffer, a core's fast local memory.
"""
