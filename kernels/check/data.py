"""Makes a graph's inputs: from a case's recipes, or else data chosen to expose faults in that graph."""

import math
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kernels.check import planting
from kernels.check.edges import edge_values
from kernels.check.ranges import Range, draw
from kernels.check.recipes import follow
from kernels.check.trial import SAMPLES, Miniature
from kernels.check.tuning import choose_ranges, find_pivots
from kernels.check.uses import Use, uses_of
from kernels.ir.binding import Array, Sizes, check_sizes, concrete
from kernels.ir.constants import array_of
from kernels.ir.dtypes import BOOL
from kernels.ir.errors import GraphError, suggestion_or_list
from kernels.ir.graph import Graph, Value


def make_inputs(
    graph: Graph,
    sizes: Sizes,
    recipes: Mapping[str, Any] | None = None,
    seed: int = 0,
    root: Path = Path(),
    plain: bool = False,
) -> dict[str, Array]:
    """An array for each input. A recipe's `file` is looked for under `root`.

    `plain` data has no edge values planted in it.
    """
    check_sizes(graph, sizes)
    if isinstance(seed, bool) or not isinstance(seed, int) or seed < 0:
        raise GraphError(f"the seed must be a whole number, 0 or more, not {seed!r}")
    with np.errstate(all="ignore"):
        arrays = _from_recipes(graph, sizes, recipes or {}, seed, root)
        for value in (value for value in graph.inputs if value.name in graph.constants):
            arrays[value.name] = array_of(graph.constants[value.name], value.dtype, concrete(value.shape, {}))
        uses = {value.name: Use() for value in graph.inputs} | uses_of(graph, sizes)
        miniature = Miniature(graph.live_instructions(), sizes, uses)
        free = [value for value in graph.inputs if value.name not in arrays]
        fixed = {name: _sample(array, seed, name) for name, array in arrays.items()}
        spans, samples = choose_ranges(miniature, free, fixed)
        for value in free:
            arrays[value.name] = _default(miniature, value, spans[value.name], samples, seed, plain)
        for peers in _peers([] if plain else free, arrays, uses):
            edges = [edge_values(each.dtype, uses[each.name], spans[each.name]) for each in peers]
            planting.plant_meetings([arrays[each.name] for each in peers], edges, _generator(seed))
    return {value.name: arrays[value.name] for value in graph.inputs}


def _generator(seed: int, name: str = "") -> np.random.Generator:
    """An input's own stream, or with no name the one that all inputs share."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def _from_recipes(
    graph: Graph, sizes: Sizes, recipes: Mapping[str, Any], seed: int, root: Path
) -> dict[str, Array]:
    inputs = {value.name: value for value in graph.inputs if value.name not in graph.constants}
    arrays = {}
    for name, recipe in recipes.items():
        if name not in inputs:
            hint = suggestion_or_list(name, inputs, "inputs")
            raise GraphError(f"there is data for '{name}', which is not an input.{hint}")
        shape = concrete(inputs[name].shape, sizes)
        try:
            arrays[name] = follow(recipe, inputs[name].dtype, shape, _generator(seed, name), root)
        except GraphError as error:
            raise GraphError(f"the data for '{name}': {error.message}") from None
    return arrays


def _peers(
    inputs: Sequence[Value], arrays: Mapping[str, Array], uses: Mapping[str, Use]
) -> list[list[Value]]:
    """The sets of inputs of one size. Edges would swamp a reduction, so those that are reduced stay out."""
    by_size: dict[int, list[Value]] = {}
    for value in inputs:
        if uses[value.name].fan_in <= 1:
            by_size.setdefault(arrays[value.name].size, []).append(value)
    return [peers for peers in by_size.values() if len(peers) > 1]


def _sample(array: Array, seed: int, name: str) -> Array:
    if not array.size:
        return np.ones((1, SAMPLES), array.dtype)
    return np.asarray(array.ravel()[_generator(seed, name).integers(0, array.size, (1, SAMPLES))])


def _default(
    miniature: Miniature, value: Value, span: Range, samples: Mapping[str, Array], seed: int, plain: bool
) -> Array:
    dtype, use, own = value.dtype, miniature.uses[value.name], _generator(seed, value.name)
    shape = concrete(value.shape, miniature.sizes)
    if plain and dtype.is_integer and span == (dtype.lowest, dtype.highest) and not use.indexes:
        span = (max(dtype.lowest, -11), 11)
    data = draw(span, dtype, use, math.prod(shape), own)
    if plain or not data.size:
        return data.reshape(shape)
    if dtype is not BOOL:
        if use.tested and not use.indexes:
            planting.plant_pivots(data, find_pivots(miniature, value, samples), own)
        planting.plant_edges(data, dtype, use, span, _generator(seed), own)
        if use.paired > 1:
            planting.plant_ties(data, dtype, span, _generator(seed), own)
    for rows in sorted(use.polled):
        if math.prod(rows.shape) == data.size:
            data = planting.level_rows(data, rows, _generator(seed))
    for rows in sorted(use.ranked):
        if math.prod(rows.shape) == data.size:
            data = planting.repeat_halves(data, rows)
    return data.reshape(shape)
