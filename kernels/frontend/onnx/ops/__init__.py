"""The converters, which translate ONNX ops to IR ops. There is one file for each family of ops.

A converter is a function of an `Emitter` and a `Node` that returns the node's output, as in:

    "LeakyRelu": lambda emit, node: emit.leaky_relu(node[0], alpha=node.attribute("alpha")),

To add an op, add such a row to `CONVERTERS` in its family's file, and its name to suites/onnx/claims.py and
docs/compiler/onnx.md. `activations.py` has the simplest examples. A converter must read or `ignore` every
attribute that it supports, because the importer rejects a node that has any other.
"""

from collections.abc import Mapping

from kernels.frontend.onnx.node import Converter
from kernels.frontend.onnx.ops import (
    activations,
    conv_pool,
    einsum,
    elementwise,
    indexing,
    matrices,
    movement,
    normalisation,
    quantisation,
    reductions,
    resize,
    rows,
    shapes,
)

_FAMILIES = (
    activations,
    conv_pool,
    einsum,
    elementwise,
    indexing,
    matrices,
    movement,
    normalisation,
    quantisation,
    reductions,
    resize,
    rows,
    shapes,
)

CONVERTERS: Mapping[str, Converter] = {
    name: row for family in _FAMILIES for name, row in family.CONVERTERS.items()
}

# The oldest version of an op that its converter implements, where earlier versions meant something else.
# Old forms of other ops are rejected by their attributes, which no converter reads.
OLDEST_VERSIONS = {"Cast": 6, "Pad": 2, "PRelu": 7, "Split": 2, "Tile": 6, "Upsample": 7}
