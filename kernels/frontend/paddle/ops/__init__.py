"""The converters, which translate Paddle's ops to IR ops. There is one file for each family of ops.

A converter is a function of an `Emitter` and a `Node` that returns the op's first result. To add an op, add a
row to `CONVERTERS` in its family's file, under its name in Paddle 3. If a `.pdmodel` calls it something else,
or has other slots than X and Out, add a row to `program_desc.py`. List it in docs/compiler/paddle.md.
"""

from collections.abc import Mapping

from kernels.frontend.paddle.node import Converter
from kernels.frontend.paddle.ops import elementwise, images, reductions, shapes

CONVERTERS: Mapping[str, Converter] = {
    name: row
    for family in (elementwise, images, reductions, shapes)
    for name, row in family.CONVERTERS.items()
}
