"""ONNX models as programs. This module loads without the `onnx` package; the others here need it."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from kernels.ir.errors import KernelsError

if TYPE_CHECKING:
    from kernels.frontend.onnx.files import Source
    from kernels.ir.graph import Graph


NEEDS_ONNX = "ONNX models need the onnx package. Install it with: pip install 'fusion-harness[onnx]'"


def require_onnx() -> None:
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
    """The program for an ONNX file, its bytes or a `ModelProto`.

    `shapes` narrows what inputs declare. `values` turns inputs into constants, as those that hold a shape or
    axes must be.
    """
    require_onnx()
    from kernels.frontend.onnx.files import read_model
    from kernels.frontend.onnx.walk import import_model

    return import_model(read_model(model), {} if shapes is None else shapes, {} if values is None else values)
