"""Partitions a graph's instructions into groups, each of which becomes one kernel.

A policy proposes parts: lists of instructions in an order in which they can run. `auto.py` proposes all that
is connected, and `classic.py` short chains. Each part then faces three tests, and is cut if it fails one:

- `legality.py` builds its kernel, to see whether it can be one and fits UB. Start there.
- `profitability.py` rejects, by rule, a legal kernel that would repeat work or leave cores idle.
- `cost_splitting.py` compares the result with `classic`'s by the back end's cost model.

Only `auto` uses the last two. `partition.py` has the cuts, and `target.py` says what a back end must provide.

UB is the unified buffer, a core's fast local memory. A value that crosses a cut goes through GM, global
memory. A product is a matrix product or a convolution; its prologue and epilogue are the ops fused before and
after it.
"""
