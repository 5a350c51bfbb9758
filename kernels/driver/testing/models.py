"""Imports the ONNX model that a case names. It needs the `onnx` package, so it is imported on demand."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, numpy_helper

from kernels.backends.external.interface import OnnxFile
from kernels.check.inputs.recipes import draw_from_recipe
from kernels.frontend.importing.errors import NeedsValues, error_context
from kernels.frontend.onnx.importer import import_model
from kernels.frontend.onnx.inputs import read_inputs
from kernels.frontend.onnx.model import Model, read_model
from kernels.ir.attributes import to_static_shape
from kernels.ir.constants import Array
from kernels.ir.errors import UnsupportedError
from kernels.ir.graph import Graph


@dataclass(frozen=True)
class CaseModel:
    """A case's model: as it was imported, with its weights loaded, and as it lies on disk."""

    proto: ModelProto
    file: OnnxFile


def load(path: Path, data: Mapping[str, Any], root: Path, consulted: list[Path]) -> tuple[Graph, CaseModel]:
    """Return a model's graph, and the model itself.

    An input that decides a shape becomes an initialiser, with the elements that `data` gives it.
    """
    first = len(consulted)
    model, fixed = read_model(path, consulted), dict[str, Array]()
    file = OnnxFile(path, list(dict.fromkeys(consulted[first:])), fixed)
    while True:
        try:
            return import_model(model, {}, {}), CaseModel(model.proto, file)
        except NeedsValues as need:
            if missing := [name for name in need.inputs if name not in data]:
                advice = f"Give them in a case's data, as in {{{missing[0]}: {{values: [...]}}}}"
                raise UnsupportedError(f"{need.reason}. {advice}") from None
            for name in need.inputs:
                fixed[name] = _fix(model, name, data[name], root)


def _fix(model: Model, name: str, recipe: Any, root: Path) -> Array:
    """Turn one of a model's inputs into an initialiser, by its data recipe, and return its elements."""
    declared = dict(read_inputs(model.proto.graph, {}, {}))[name]
    with error_context(f"the data for '{name}'"):
        shape = to_static_shape(declared.shape, "an input that decides a shape")
        array = draw_from_recipe(recipe, declared.dtype, shape, np.random.default_rng(0), root, {})
    model.proto.graph.initializer.append(numpy_helper.from_array(array, name))
    return array
