"""The converters, by the name of the ONNX op: a file for each family."""

from collections.abc import Mapping

from kernels.frontend.onnx.node import Converter
from kernels.frontend.onnx.ops import (
    activations,
    elementwise,
    matrices,
    movement,
    normalisation,
    padding,
    reductions,
    shapes,
    windows,
)

_FAMILIES = (
    activations,
    elementwise,
    matrices,
    movement,
    normalisation,
    padding,
    reductions,
    shapes,
    windows,
)

CONVERTERS: Mapping[str, Converter] = {name: row for family in _FAMILIES for name, row in family.ROWS.items()}

# Before these versions the op meant something else. Other old forms are told by attributes that no row reads.
OLDEST_VERSIONS = {"Cast": 6, "Pad": 2, "PRelu": 7, "Split": 2, "Tile": 6}
