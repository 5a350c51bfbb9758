"""Runs a model with ONNX's own reference evaluator.

Our reference goes through the importer, so the importer's tests need an independent result.
"""

import contextlib
import warnings

import numpy as np
from onnx import version_converter
from onnx.reference import ReferenceEvaluator

# The evaluator gives older Softmax and BatchNormalization nodes the meaning that they have in this opset.
_OLDEST_TRUSTED_OPSET = 15


def evaluate(model, inputs):
    """Return a model's outputs by name, first upgrading an old opset where that is possible."""
    versions = [each.version for each in model.opset_import if each.domain in ("", "ai.onnx")]
    if min(versions, default=_OLDEST_TRUSTED_OPSET) < _OLDEST_TRUSTED_OPSET and not model.functions:
        with contextlib.suppress(RuntimeError, ValueError, version_converter.ConvertError):
            model = version_converter.convert_version(model, _OLDEST_TRUSTED_OPSET)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        arrays = ReferenceEvaluator(model).run(None, dict(inputs))
    return {each.name: np.asarray(array) for each, array in zip(model.graph.output, arrays, strict=True)}
