"""The bytes that a form moves between GM and UB, read off its nests."""

import math
from collections.abc import Mapping

from kernels.schedule.forms import Form
from kernels.schedule.nest import Block, Copy, Loop, Nest
from kernels.tiling.tiling import Tiling


def gm_bytes(form: Form, tiling: Tiling, sizes: Mapping[str, int]) -> float:
    """Padding counts as if it were read."""
    symbols = {**sizes, **tiling.symbols}
    phases = zip(form.phases, tiling.cores, strict=True)
    return sum(_moved(nest, nest.body, (), cores, symbols) for nest, cores in phases)


def _moved(
    nest: Nest, block: Block, loops: tuple[Loop, ...], cores: int, symbols: Mapping[str, int]
) -> float:
    total = 0.0
    for statement in block:
        if isinstance(statement, Loop):
            total += _moved(nest, statement.body, (*loops, statement), cores, symbols)
        elif isinstance(statement, Copy):
            access = statement.access
            once = access.dtype.bytes * math.prod(axis.extent.evaluate(symbols) for axis in access.axes)
            # A copy is made again in each pass of a loop that it does not vary along.
            repeats = math.prod(
                math.ceil(axis.extent.evaluate(symbols) / max(1, nest.schedule.tile(axis).evaluate(symbols)))
                for loop in loops
                for axis in loop.axes
                if axis not in access.axes
            )
            shares = math.prod(loop.share.extent.evaluate(symbols) for loop in loops if loop.share)
            total += once * repeats / shares * (1 if any(loop.spread for loop in loops) else cores)
    return total
