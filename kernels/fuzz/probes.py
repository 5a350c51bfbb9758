"""Finds which ops a plug-in supports in which dtypes, by running a graph of one op for each pair."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kernels.backends.external.interface import CompileRequest, ExternalTarget
from kernels.fuzz.op_set import OpSet
from kernels.ir.binding import concrete_shape
from kernels.ir.constants import numpy_dtype
from kernels.ir.dtypes import F32, I32, DType
from kernels.ir.errors import UnsupportedError
from kernels.ir.graph import Graph
from kernels.ir.ops import OPS, Op, window_rank
from kernels.ir.parser import parse

_ARGUMENTS = {
    "arange": "2",
    "as_shape": "x, [2, 2]",
    "broadcast": "x, [2, 2, 2]",
    "concat": "[x, x]",
    "pad": "x, [[1, 0], [0, 1]]",
    "reshape": "x, [4]",
    "resize": "x, [4]",
    "segment_sum": "x, ids=[0, 1]",
    **dict.fromkeys(("cumsum", "cumprod", "top_values", "top_indices"), "x, 1"),
}


def refused_pairs(plugin: ExternalTarget, op_set: OpSet) -> set[tuple[str, str]]:
    """Return the pairs of an op's name and a dtype's for which the plug-in raises `UnsupportedError`."""

    def takes(graph: Graph) -> bool:
        inputs = {
            each.name: np.ones(concrete_shape(each.shape, {}), numpy_dtype(each.dtype))
            for each in graph.run_inputs
        }
        # Any other exception is a fault, which the fuzzer is there to find and shrink.
        with contextlib.suppress(Exception), tempfile.TemporaryDirectory() as directory:
            try:
                plugin.compile(CompileRequest(graph, Path(directory))).run(inputs, {})
            except UnsupportedError:
                return False
        return True

    return {
        (op, dtype.name)
        for op, dtypes in op_set.ops.items()
        for dtype in dtypes
        if not any(map(takes, probes(OPS[op], dtype)))
    }


def probes(op: Op, dtype: DType) -> Iterator[Graph]:
    """Yield small graphs that apply an op to a dtype. A target that takes any of them supports the pair."""
    is_windowed = op.family == "matrix" and op.name != "matmul"
    shape = [2] * (2 + window_rank(op.name) if is_windowed else 2)
    calls = [f"{op.name}({_ARGUMENTS.get(op.name, ', '.join('x' * len(op.operands)))})"]
    other = ""
    if op.name == "cast":
        calls = [f"cast(x, {to})" for to in (F32, I32) if to is not dtype]
    elif op.name == "bitcast":
        calls = [f"bitcast(x, {'u' if dtype.kind == 'signed' else 'i'}{dtype.bits})"]
    elif op.name == "slice":
        calls = ["x[1:]"]
    elif op.name == "where":
        other, calls = "c: bool[2, 2]\n", ["where(c, x, x)"]
    elif "indices" in op.operands:
        extents, updates = [2] * (1 + (op.name == "take_along_axis")), ", x" * (op.name == "scatter")
        other = f"i: i32{extents}\nj: i64{extents}\n"
        calls = [f"{op.name}(x, {indices}{updates})" for indices in "ij"]
    elif op.name == "layer_norm":
        other, calls = f"w: {dtype}[2]\n", ["layer_norm(x, w, w)"]
    elif is_windowed and not op.is_product:
        calls = [f"{op.name}(x, window=2)"]
    return (parse(f"x: {dtype}{shape}\n{other}y = {call}\nreturn y") for call in calls)
