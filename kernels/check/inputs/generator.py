"""Generates a graph's ordinary data, and the plain data from which the special data sets are derived.

Each input gets its values from the first of these that applies:

1. a recipe from the case, or the graph's own constant;
2. its role, if it is a mask, a length or a label;
3. weight initialisation, if it is a parameter of a network;
4. a range that is searched for, so that the ops stay in their domains.

Only the last kind gets edge values. Each input has its own random stream, seeded by its name.
"""

import math
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kernels.check.inputs.edge_values import (
    edge_values,
    insert_boundary_values,
    insert_edge_combinations,
    insert_edge_values,
    insert_equal_values,
    make_rows_uniform,
    tie_row_extremes,
)
from kernels.check.inputs.graph_analysis import Dataflow, Usage, analyse_usage
from kernels.check.inputs.range_search import SAMPLES, Surrogate, choose_ranges, find_boundary_values
from kernels.check.inputs.ranges import LONG_SUM, Range, draw_values
from kernels.check.inputs.recipes import draw_from_recipe
from kernels.check.inputs.roles import LengthOrLabel, Mask, draw_mask, draw_position, infer_role
from kernels.check.inputs.weights import BIAS_RANGE, WeightInitialiser
from kernels.check.numerics import Numerics
from kernels.check.reference.exact import DIVISIONS
from kernels.check.reference.reductions import PRODUCTS
from kernels.check.reference.rounding import narrow
from kernels.ir.binding import Sizes, check_sizes, concrete_shape
from kernels.ir.constants import Array, array_from_bytes
from kernels.ir.dtypes import BOOL
from kernels.ir.errors import GraphError, suggestion_or_list
from kernels.ir.forking import cached_property
from kernels.ir.graph import Graph, Value
from kernels.ir.ops import OPS

# What is added to a seed to get other data. It is far from those of the other entries of `sizes`.
_OTHER_SEED = 1_000_003
_RESCALE_FACTORS = (0.013, 970.0, 31.0)


class InputGenerator:
    """The source of test data for one graph, with one set of sizes and one seed.

    Creating it decides how each input is drawn: `roles` has the masks, lengths and labels, and `ranges` the
    range of each input that is drawn from one. Raises `GraphError` for bad sizes, recipes or a bad seed.
    """

    def __init__(
        self,
        graph: Graph,
        sizes: Sizes,
        recipes: Mapping[str, Any],
        seed: int,
        root: Path,
        numerics: Numerics,
    ) -> None:
        check_sizes(graph, sizes)
        if isinstance(seed, bool) or not isinstance(seed, int) or seed < 0:
            raise GraphError(f"the seed must be a whole number, 0 or more, not {seed!r}")
        self.graph, self.sizes, self.numerics, self._seed = graph, sizes, numerics, seed
        self._recipes, self._root = recipes, root
        self.flow = Dataflow(graph)
        self._usages = {value.name: Usage() for value in graph.inputs} | analyse_usage(graph, sizes)
        self._surrogate = Surrogate(self.flow.instructions, sizes, self._usages)
        with np.errstate(all="ignore"):
            # The inputs whose arrays are the same in the ordinary and the plain data.
            self._given = _from_recipes(graph, sizes, recipes, seed, root) | _constants(graph)
            self.roles: dict[Value, Mask | LengthOrLabel] = {}
            for value in graph.inputs:
                if value.name not in self._given and (role := infer_role(graph, self.flow, value, sizes)):
                    self.roles[value] = role
                    self._given[value.name] = self._draw_for_role(value, role)
            # The rest are drawn from a range. The initialiser picks it, or else a search does.
            self._free = [value for value in graph.inputs if value.name not in self._given]
            self._initialiser = WeightInitialiser(self.flow, self._free, sizes)
            self._searched = [value for value in self._free if value.name not in self._initialiser.ranges]
            # Few kernels that people write take a negative index.
            allow_negative_indices = not numerics.is_relaxed
            ranges, self._samples = choose_ranges(
                self._surrogate, self._searched, self._fixed_samples(), allow_negative_indices
            )
        self.ranges = ranges | self._initialiser.ranges

    @property
    def is_network(self) -> bool:
        """Whether the graph is deep enough to need scaled weights. See `WeightInitialiser`."""
        return self._initialiser.is_network

    @property
    def activations(self) -> list[Value]:
        """The inputs that the special data sets may change freely.

        That leaves out parameters, booleans, indices, shift counts, the factors of a `prod`, and inputs with
        a recipe or a role.
        """
        found = []
        for value in self._searched:
            usage = self._usages[value.name]
            is_constrained = usage.gather_extents or usage.count_limits or usage.product_length
            if value.dtype is not BOOL and not is_constrained:
                found.append(value)
        return found

    @property
    def biases(self) -> list[Value]:
        """The inputs that were recognised as a network's biases."""
        return [value for value in self._free if self._initialiser.ranges.get(value.name) == BIAS_RANGE]

    @property
    def has_short_mantissas(self) -> bool:
        """Whether the ordinary data has been coarsened, so that a long sum of it is exact."""
        return not self.is_network and any(
            self._usages[value.name].sum_length > LONG_SUM for value in self._searched
        )

    def is_centred(self, value: Value) -> bool:
        """Return whether an input has the default range around zero, and not one fitted to a domain."""
        low, high = self.ranges[value.name]
        if not value.dtype.is_float:
            return high > 1 and (low < -1 or low == value.dtype.lowest)
        return low < -1 < 1 < high < 5

    def rng(self, name: str = "") -> np.random.Generator:
        """Return a fresh random stream for the input `name`, or by default the one that all inputs share."""
        return _rng(self._seed, name)

    @cached_property
    def plain(self) -> dict[str, Array]:
        """The plain data: random values with full mantissas and no edge values."""
        arrays = dict(self._given)
        with np.errstate(all="ignore"):
            for value in self._free:
                shape, usage = concrete_shape(value.shape, self.sizes), self._usages[value.name]
                value_range, random = self.ranges[value.name], self.rng(value.name)
                data = draw_values(
                    value_range, value.dtype, usage, math.prod(shape), random, exact_sums=False
                )
                for extent in usage.gather_extents if self.flow.reaches(value, ("scatter",)) else ():
                    # Many indices would overwrite every row, so spare the middle one.
                    data[data.astype(np.int64) % max(extent, 1) == extent // 2] = value_range[0]
                arrays[value.name] = self.sanitise(value, data.reshape(shape))
            self._initialiser.calibrate(arrays)
        return {value.name: arrays[value.name] for value in self.graph.inputs}

    @cached_property
    def ordinary(self) -> dict[str, Array]:
        """The ordinary data: random values with edge values, boundary values and ties among them.

        A network gets the plain data instead, since one NaN or huge value would spread to all its outputs.
        """
        if self.is_network:
            return self.plain
        arrays, usages = dict(self._given), self._usages
        with np.errstate(all="ignore"):
            for value in self._searched:
                arrays[value.name] = _draw_ordinary(
                    self._surrogate, value, self.ranges[value.name], self._samples, self._seed
                )
            for peers in _group_by_size(self._searched, arrays, usages):
                edges = [edge_values(each.dtype, usages[each.name], self.ranges[each.name]) for each in peers]
                insert_edge_combinations([arrays[each.name] for each in peers], edges, self.rng())
            arrays |= {
                value.name: self._sanitise_edge_values(value, arrays[value.name]) for value in self._searched
            }
        return {value.name: arrays[value.name] for value in self.graph.inputs}

    @np.errstate(all="ignore")
    def redrawn(self) -> dict[str, Array]:
        """Return the plain data of another seed, with edge values in it if the graph is all elementwise.

        The ordinary data of a small tensor has room for only a few of those, so here the largest come first.
        """
        other = InputGenerator(
            self.graph, self.sizes, self._recipes, self._seed + _OTHER_SEED, self._root, self.numerics
        )
        arrays = dict(other.plain)
        is_elementwise = all(OPS[each.op].family == "elementwise" for each in self.graph)
        for value in self.activations if is_elementwise else ():
            edges = edge_values(value.dtype, self._usages[value.name], self.ranges[value.name])
            edges = edges[
                np.argsort(-np.nan_to_num(np.abs(edges.astype(np.float64)), nan=np.inf), kind="stable")
            ]
            array = arrays[value.name].copy()
            positions = other.rng(value.name).permutation(array.size)[
                : min(len(edges), max(array.size - 1, 0))
            ]
            array.flat[positions] = edges[: len(positions)]
            arrays[value.name] = self._sanitise_edge_values(value, array)
        return arrays

    def rescaled(self, number: int) -> dict[str, Array]:
        """Return the plain data with its float activations scaled by the factor that `number` selects."""
        arrays, factor = dict(self.plain), _RESCALE_FACTORS[number % len(_RESCALE_FACTORS)]
        with np.errstate(all="ignore"):
            for value in self.activations:
                if value.dtype.is_float:
                    scaled = narrow(arrays[value.name].astype(np.float64) * factor, value.dtype)
                    arrays[value.name] = self.sanitise(value, scaled)
        return arrays

    def sanitise(self, value: Value, array: Array) -> Array:
        """Return an input's array without the values that the numerics leave undefined.

        A target may raise an error on those, as on an integer division by zero.
        """
        numerics, dtype = self.numerics, value.dtype
        if numerics.finite_only and dtype.is_float:
            # -inf becomes -30,000, which fits f16 and still masks a score that it is added to.
            array = np.where(np.isfinite(array), array, narrow(np.where(array < 0, -3e4, 1), dtype))
        if not (numerics.division_by_zero and dtype.is_integer):
            return array
        for instruction, position in self.flow.first_uses(value):
            is_division = instruction.op in DIVISIONS and instruction.result.dtype.is_integer
            if is_division and (position or dtype.kind == "signed"):
                # No divisor is 0, and no dividend is the most negative integer, which overflows over -1.
                array = np.where(array == (0 if position else dtype.lowest), 1, array).astype(array.dtype)
            elif instruction.op == "pow" and position:
                array = np.where(array < 0, 1, array).astype(array.dtype)
        return array

    def _fixed_samples(self) -> dict[str, Array]:
        """Return a row of samples, for the surrogate, of each input whose range is not searched for."""
        samples = {name: _sample(array, self._seed, name) for name, array in self._given.items()}
        for value in self._free:
            if value_range := self._initialiser.ranges.get(value.name):
                row = draw_values(value_range, value.dtype, Usage(), SAMPLES, self.rng(value.name))
                samples[value.name] = row[None]
        return samples

    def _sanitise_edge_values(self, value: Value, array: Array) -> Array:
        """Sanitise an array, and under `relaxed` also remove NaNs and infinities that feed a product.

        A relaxed target may skip a multiplication by zero, and would then lose them.
        """
        if self.numerics.is_relaxed and value.dtype.is_float and self.flow.reaches(value, PRODUCTS):
            array = np.where(np.isfinite(array), array, np.ones((), array.dtype))
        return self.sanitise(value, array)

    def _draw_for_role(self, value: Value, role: Mask | LengthOrLabel) -> Array:
        shape, random = concrete_shape(value.shape, self.sizes), self.rng(value.name)
        if isinstance(role, LengthOrLabel):
            return draw_position(role, value.dtype, shape, random)
        return self.sanitise(value, draw_mask(role, value.dtype, shape, "scattered", random))


def _rng(seed: int, name: str = "") -> np.random.Generator:
    # Python's own hash of a string changes from one process to the next.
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
        shape = concrete_shape(inputs[name].shape, sizes)
        try:
            arrays[name] = draw_from_recipe(recipe, inputs[name].dtype, shape, _rng(seed, name), root, sizes)
        except GraphError as error:
            raise GraphError(f"the data for '{name}': {error.message}") from None
    return arrays


def _constants(graph: Graph) -> dict[str, Array]:
    return {
        value.name: array_from_bytes(
            graph.constants[value.name], value.dtype, concrete_shape(value.shape, {})
        )
        for value in graph.inputs
        if value.name in graph.constants
    }


def _group_by_size(
    inputs: Sequence[Value], arrays: Mapping[str, Array], usages: Mapping[str, Usage]
) -> list[list[Value]]:
    """Return the groups of two or more inputs of equal size, whose edge values can be combined.

    Inputs that are reduced are left out, since so many edge values would dominate the reduction.
    """
    by_size: dict[int, list[Value]] = {}
    for value in inputs:
        if usages[value.name].fan_in <= 1:
            by_size.setdefault(arrays[value.name].size, []).append(value)
    return [peers for peers in by_size.values() if len(peers) > 1]


def _sample(array: Array, seed: int, name: str) -> Array:
    """Return one row of samples from an array, for the surrogate."""
    if not array.size:
        return np.ones((1, SAMPLES), array.dtype)
    return np.asarray(array.ravel()[_rng(seed, name).integers(0, array.size, (1, SAMPLES))])


def _draw_ordinary(
    surrogate: Surrogate, value: Value, value_range: Range, samples: Mapping[str, Array], seed: int
) -> Array:
    """Draw one input from its range, and insert the special values that its usage calls for."""
    dtype, usage, own = value.dtype, surrogate.usages[value.name], _rng(seed, value.name)
    shape = concrete_shape(value.shape, surrogate.sizes)
    data = draw_values(value_range, dtype, usage, math.prod(shape), own)
    if not data.size:
        return data.reshape(shape)
    if dtype is not BOOL:
        if usage.is_tested and not usage.gather_extents:
            insert_boundary_values(data, find_boundary_values(surrogate, value, samples), own)
        insert_edge_values(data, dtype, usage, value_range, _rng(seed), own)
        if usage.comparison_size > 1:
            insert_equal_values(data, dtype, value_range, _rng(seed), own)
    # Rows can be arranged only where the reduction's operand has as many elements as the input.
    for rows in sorted(usage.truth_reductions):
        if math.prod(rows.shape) == data.size:
            data = make_rows_uniform(data, rows, _rng(seed))
    for rows in sorted(usage.arg_reductions):
        if math.prod(rows.shape) == data.size:
            data = tie_row_extremes(data, rows)
    return data.reshape(shape)
