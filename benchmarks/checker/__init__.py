"""Right and wrong NumPy kernels, for measuring how well `kernels.verify` tells them apart.

A right kernel is correct for all finite inputs, propagates NaN as its graph does, and is about as accurate. A
wrong one has a bug that some input exposes at the sizes given. The kernels were written and labelled by a
model, without sight of the checker's code.

Start at `__main__.py`, which prints the table, and `problem.py`, which defines the terms. `judges.py` has the
two checkers that are compared, and `arithmetic.py` what the kernels share. Every other file is one family of
kernels. A kernel is usually a function whose defaults are right, and whose options each inject one fault.
"""

from collections.abc import Iterator

from . import activations, attention, convolution, deep, extremes, losses, norms, products, softmax
from .problem import Kernel

FAMILIES = (softmax, norms, products, attention, convolution, extremes, losses, deep, activations)


def all_kernels() -> Iterator[Kernel]:
    """Yield every kernel, family by family."""
    for module in FAMILIES:
        for problem in module.family.problems:
            yield from problem.kernels
