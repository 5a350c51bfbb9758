"""Converts a case file to the settings of a `kernel` case, for `kernels replay --to-yaml`.

Large inputs and constants do not fit in a manifest. They are saved as `.npy` files in `recorded_data/`, under
the current directory, and are named by a hash of their content.
"""

import hashlib
import math
from pathlib import Path
from typing import Any

import numpy as np

from kernels.ir import constants
from kernels.ir.constants import Array
from kernels.ir.dtypes import DType
from kernels.ir.errors import KernelsError
from kernels.record.recipes import Recipe
from kernels.replay.runner import is_exact, output_thresholds
from kernels.replay.translation import ReplayCase

DATA_FOLDER = "recorded_data"
_MAX_INLINE_ELEMENTS = 1024


def to_kernel_case(case: ReplayCase, target: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the manifest keys of an equivalent `kernel` case, and the arrays to save for it by path."""
    graph, text, files = case.graph, str(case.graph), {}
    for value in (value for value in graph.inputs if value.name in graph.constants):
        if constants.inline_elements(content := graph.constants[value.name], value.dtype) is None:
            name = constants.side_file_name(content)
            text = text.replace(f'file("{name}")', f'file("{DATA_FOLDER}/{name}")')
            files[f"{DATA_FOLDER}/{name}"] = np.frombuffer(content, f"u{value.dtype.bytes}")
    data: dict[str, Any] = {}
    for name, array in case.arrays.items():
        if not array.size:
            continue
        tensor = case.inputs[name][0]
        if tensor.recipe:
            data[name] = _recipe(tensor.recipe, array, tensor.dtype)
        elif array.size <= _MAX_INLINE_ELEMENTS:
            data[name] = {"values": _numbers(array, tensor.dtype)}
        else:
            digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes()).hexdigest()
            path = f"{DATA_FOLDER}/{digest[:16]}.npy"
            data[name], files[path] = {"file": path}, array
    values = {
        value.name: _numbers(tensor.parts[part], value.dtype)
        for value, (tensor, part) in case.outputs[: len(graph.outputs)]
        if tensor.stored is not None and tensor.parts and 0 < math.prod(tensor.shape) <= _MAX_INLINE_ELEMENTS
    }
    # A kernel case draws different random numbers. Stored outputs would not match those, and neither would
    # the thresholds of our own recordings, which were computed for the recorded data.
    is_real = not any(case.inputs[name][0].recipe for name in data)
    settings: dict[str, Any] = {
        "target": None if target == "base" else target,
        "graph": text,
        "sizes": [dict(case.sizes)] if graph.symbols else None,
        "strides": case.strides,
        "data": data,
        "tolerance": _tolerance(case) if is_real or not case.has_own_graph else None,
        "expect": {"values": values} if is_real and values else None,
    }
    return {key: value for key, value in settings.items() if value}, files


def save_arrays(files: dict[str, Array]) -> None:
    """Write each array as a `.npy` file at its path."""
    for name, array in files.items():
        try:
            Path(name).parent.mkdir(exist_ok=True)
            np.save(name, array)
        except OSError as error:
            raise KernelsError(f"cannot write {name}: {error.strerror}") from None


def _tolerance(case: ReplayCase) -> Any:
    """Return the `tolerance` setting. It covers all the outputs, so each limit is the loosest of theirs."""
    rows = [output_thresholds(case, source) for _, source in case.outputs]
    limits = {name: max(row.get(name, 0) for row in rows) for row in rows for name in row}
    return "exact" if is_exact(case, limits) else limits


def _numbers(array: Array, dtype: DType) -> list[Any]:
    """Return an array's elements as a flat list of Python numbers."""
    with np.errstate(all="ignore"):
        return list((array.astype(np.float64) if dtype.is_float else array).ravel().tolist())


def _recipe(recipe: Recipe, drawn: Array, dtype: DType) -> dict[str, Any]:
    """Return the `data` entry that has the same distribution as a recipe, though not the same numbers."""
    if recipe.distribution == "GAUSSIAN":
        return {"normal": [recipe.first, abs(recipe.second)]}
    if dtype.is_float:
        return {"uniform": sorted([recipe.first, recipe.second])}
    # Draws stay below the upper bound and are floored, whereas a kernel case's range includes both ends.
    lower, upper = sorted([recipe.first, recipe.second])
    ends = [math.floor(lower), max(math.floor(lower), math.ceil(upper) - 1)]
    if ends[0] < dtype.lowest or ends[1] > dtype.highest:
        # The draws have wrapped around, so take the range from the draws themselves.
        ends = [drawn.min().item(), drawn.max().item()]
    return {"uniform": ends} if dtype.is_integer else {"choice": sorted(set(map(bool, ends)))}
