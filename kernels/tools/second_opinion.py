"""Holds a model's results against ONNX's own evaluator, since our reference shares the importer."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, version_converter
from onnx.reference import ReferenceEvaluator

from kernels.check import report
from kernels.check.bounds import expect_outputs
from kernels.check.tolerance import Tolerance
from kernels.ir.binding import Array
from kernels.ir.dtypes import BF16, F16, F32, F64
from kernels.ir.graph import Graph, Value
from kernels.ir.sizes import shape_text

# The evaluator states no bounds of its own, and works some f64 ops in f32.
_RELATIVE_ERRORS = {F64: 1e-6, F32: 1e-4, F16: 1e-2, BF16: 5e-2}

# The evaluator gives older Softmax and BatchNormalization nodes the meaning that they have from here on.
_OLDEST_TRUSTED_OPSET = 15

# Where a function feeds a comparison or a rounding, this share of the elements may fall the other way.
_AT_A_JUMP = 0.01


def disagreements(
    model: ModelProto, graph: Graph, inputs: Mapping[str, Array], results: Mapping[str, Array], tolerance: Any
) -> Iterator[str]:
    """`tolerance` is the case's. It can widen what is allowed here, but is not expected to hold exactly."""
    try:
        theirs = evaluate(model, {value.name: inputs[value.name].copy() for value in graph.fed})
    except Exception as error:
        # It raises whatever NumPy does.
        yield f"ONNX's evaluator cannot run the model on this data: {type(error).__name__}: {error}"
        return
    relative = max((_RELATIVE_ERRORS.get(value.dtype, 0) for value in graph.values), default=0)
    for output in graph.outputs:
        got, wanted = results[output.name], theirs[output.name]
        if got.shape != wanted.shape:
            shapes = f"{shape_text(got.shape)}, but ONNX's evaluator gives {shape_text(wanted.shape)}"
            yield f"{output.name}: got shape {shapes}"
            continue
        with np.errstate(all="ignore"):
            wanted = wanted.astype(got.dtype)
            if wanted.size and np.isnan(wanted).all():
                yield f"{output.name}: every expected value is NaN; give data inside the ops' domains"
            wrong = ~_is_close(output, got, wanted, relative, tolerance)
            if 0 < wrong.sum() <= max(1, _AT_A_JUMP * wrong.size):
                bound = expect_outputs(graph, inputs)[output.name]
                wrong = wrong if bound.admits_anything else wrong & ~bound.admits(wanted)
        if wrong.any():
            yield from _described(graph, inputs, output, got, wanted, np.asarray(wrong))


def evaluate(model: ModelProto, inputs: Mapping[str, Array]) -> dict[str, Array]:
    versions = [each.version for each in model.opset_import if each.domain in ("", "ai.onnx")]
    if min(versions, default=_OLDEST_TRUSTED_OPSET) < _OLDEST_TRUSTED_OPSET and not model.functions:
        with contextlib.suppress(RuntimeError, ValueError, version_converter.ConvertError):
            model = version_converter.convert_version(model, _OLDEST_TRUSTED_OPSET)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        arrays = ReferenceEvaluator(model).run(None, dict(inputs))
    return {each.name: np.asarray(array) for each, array in zip(model.graph.output, arrays, strict=True)}


def _is_close(output: Value, got: Array, wanted: Array, relative: float, tolerance: Any) -> Array:
    """A small element may be what is left of large terms, so it is allowed the error of a typical one."""
    limits = Tolerance(atol=0)
    if output.dtype.is_float:
        sizes = np.abs(wanted[np.isfinite(wanted)].astype(np.float64))
        typical = np.median(sizes[sizes > 0]) if sizes.any() else 1.0
        limits = Tolerance(rtol=relative, atol=relative * float(typical))
    close = limits.admits(got, wanted, output.dtype)
    own = Tolerance() if tolerance is None else Tolerance.read(tolerance)
    has_limits = (own.rtol, own.atol, own.ulp) != (None, None, None)
    return close | own.admits(got, wanted, output.dtype) if has_limits else close


def _described(
    graph: Graph, inputs: Mapping[str, Array], output: Value, got: Array, wanted: Array, wrong: Array
) -> list[str]:
    def describe(index: report.Index) -> str:
        return f"got {report.number_text(got, index)}, expected {report.number_text(wanted, index)}"

    heading = report.summary(output, wrong, " from ONNX's evaluator")
    return [heading, *report.first_few(graph, inputs, output, wrong, describe)]
