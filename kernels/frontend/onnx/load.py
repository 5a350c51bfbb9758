"""`kernels.load_onnx`: the entry point of the ONNX importer.

The harness imports this module on every run, and onnx may not be installed. So onnx, NumPy and the rest of
the importer are imported only when a model is loaded.
"""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from kernels.ir.errors import KernelsError

if TYPE_CHECKING:
    from kernels.frontend.onnx.model import Source
    from kernels.ir.graph import Graph


NEEDS_ONNX = "ONNX models need the onnx package. Install it with: pip install 'fusion-harness[onnx]'"


def require_onnx() -> None:
    """Check that the onnx package is installed, or raise an error that says how to install it."""
    try:
        importlib.import_module("onnx")
    except ImportError:
        raise KernelsError(NEEDS_ONNX) from None


def load_onnx(
    model: Source,
    *,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    values: Mapping[str, Any] | None = None,
) -> Graph:
    """Return the program for an ONNX model, given as a path, as bytes or as a `ModelProto`.

    `shapes` gives inputs more specific shapes than the model declares. `values` turns inputs into constants,
    which is required for an input whose elements are a shape, axes or the like.
    """
    require_onnx()
    from kernels.frontend.onnx.importer import import_model
    from kernels.frontend.onnx.model import read_model

    return import_model(read_model(model), {} if shapes is None else shapes, {} if values is None else values)
