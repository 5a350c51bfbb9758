"""The reference: evaluates a graph with NumPy, as the number rules of docs/kernels/graphs.md specify.

It shares no arithmetic with the compiler or the simulator. Start at `evaluation.py`, which runs a graph and
hands each instruction to one of these:

    exact.py        elementwise ops whose every bit is fixed
    functions.py    float functions, which a target only approximates
    movement.py     ops that rearrange elements
    reductions.py   reductions, pools, matrix products and convolutions

`rounding.py` converts between types for all of them, and explains the type that an op *computes in*.
`taint.py` follows marked elements through the same ops.
"""

from kernels.check.reference.evaluation import reference

__all__ = ["reference"]
