"""Makes the data sets on which a graph is tested.

Every check starts on the *ordinary* data: random values that suit the graph's ops, with edge values among
them. Many faults survive that, such as a softmax that subtracts no maximum. So *special* data sets follow,
each aimed at one class of fault. They either change whole inputs, or give a pattern to the rows that a
reduction reads. docs/kernels/data.md lists them.

This module is the front of the `inputs` package, which has the parts.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernels.check.inputs.generator import InputGenerator
from kernels.check.inputs.graph_analysis import count_terms
from kernels.check.inputs.roles import Mask, draw_mask
from kernels.check.inputs.row_patterns import RowPattern, Rows, find_rows, row_patterns
from kernels.check.inputs.variations import input_variations
from kernels.check.numerics import STRICT
from kernels.check.reference.reductions import PRODUCTS
from kernels.check.reference.rounding import narrow
from kernels.check.reference.taint import tainted_outputs
from kernels.ir.binding import Sizes, concrete_shape
from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.forking import cached_property
from kernels.ir.graph import Graph, Value
from kernels.ir.ops import OPS

# The work that all the special data sets may take, as `estimate_work` counts it: a few seconds.
_WORK_BUDGET = 20_000_000
# This many terms of a matrix product cost about as much as one element of an elementwise op.
_PRODUCT_TERMS_PER_ELEMENT = 20


def make_inputs(
    graph: Graph, sizes: Sizes, recipes: Mapping[str, Any] | None = None, seed: int = 0, root: Path = Path()
) -> dict[str, Array]:
    """Return the ordinary data for a graph: an array for each input, by name.

    `recipes` is a case's `data`, and a recipe's `file` is relative to `root`. The same arguments always give
    the same arrays.
    """
    return InputGenerator(graph, sizes, recipes or {}, seed, root, STRICT).ordinary


class DataSet(NamedTuple):
    """The inputs for one run, and the words by which a report names them."""

    # It completes "wrong only ..." in a report.
    description: str
    inputs: Mapping[str, Array]
    # If its rows have several patterns, their descriptions, so that a failure can be retried with each alone.
    mixed_patterns: Sequence[str] = ()


def estimate_work(graph: Graph, sizes: Sizes) -> int:
    """Estimate the cost of evaluating a graph once, in elements of an elementwise op."""
    work = 0
    for each in graph.live_instructions():
        size, terms = math.prod(concrete_shape(each.result.shape, sizes)), count_terms(each, sizes)
        if each.op in PRODUCTS:
            work += size * (1 + terms // _PRODUCT_TERMS_PER_ELEMENT)
        elif OPS[each.op].family in ("composed", "scan", "sort"):
            work += size * 5
        else:
            work += size * terms
    return work


class DataSets:
    """The ordinary and the special data sets for one graph at one set of sizes."""

    def __init__(self, generator: InputGenerator) -> None:
        self._generator, self._graph, self._sizes = generator, generator.graph, generator.sizes

    def ordinary(self) -> DataSet:
        """Return the data set that is run first."""
        return DataSet("on ordinary data", self._generator.ordinary)

    def special(self, *, minimise_runs: bool) -> Iterator[DataSet]:
        """Yield the special data sets, the likeliest to expose a fault first.

        A large graph gets only the first few. With `minimise_runs`, row patterns share a data set wherever
        they can, and the sets that test only the accuracy of single ops are left out.
        """
        count = max(1, _WORK_BUDGET // max(estimate_work(self._graph, self._sizes), 1))
        mixes_rows = minimise_runs or 2 * len(self._patterns) > count
        yield from itertools.islice(self._special(mixes_rows, minimise_runs), count)
        # Whatever the graph, someone else's kernel is called again, in case it keeps something between calls.
        if not minimise_runs:
            yield DataSet("on a later call with other data, which may be extreme", self._generator.redrawn())

    def _special(self, mixes_rows: bool, minimise_runs: bool) -> Iterator[DataSet]:
        generator, names = self._generator, list(self._patterns)
        if generator.has_short_mantissas:
            yield DataSet("on data with full mantissas", generator.plain)
        if self._masks:
            yield DataSet("with a mask that hides the end of each row", self._with_masks("first"))
            yield DataSet("with a mask that hides the start of each row", self._with_masks("last"))
        for description, changes in input_variations(generator, minimise_runs):
            yield DataSet(description, {**generator.plain, **changes})
        # Only independent rows can have different patterns. Otherwise one row's NaN would hide the others.
        mixes_rows = mixes_rows and bool(names) and self._are_rows_independent()
        count = min(len(rows.table) for rows in self._rows.values()) if mixes_rows else 1
        for start in range(0, len(names), count):
            yield self.with_rows(names[start : start + count])

    def with_rows(self, names: Sequence[str]) -> DataSet:
        """Return the plain data, with the named patterns applied to its rows in rotation."""
        inputs = dict(self._generator.plain)
        for value, rows in self._rows.items():
            array = inputs[value.name].astype(
                np.float64 if value.dtype.is_float else numpy_dtype(value.dtype.wide)
            )
            flat = array.ravel()
            for number, name in enumerate(names):
                if pattern := self._patterns[name].get(value):
                    positions = rows.table[number :: len(names)]
                    flat[positions] = pattern.apply(flat[positions])
            inputs[value.name] = narrow(flat.reshape(array.shape), value.dtype)
        if len(names) == 1:
            return DataSet(f"in rows that {names[0]}", inputs)
        return DataSet("in rows of several sorts", inputs, names)

    @cached_property
    def _rows(self) -> dict[Value, Rows]:
        """The rows of each input that feeds a reduction and may be given a pattern."""
        generator = self._generator
        found = {
            value: find_rows(generator.flow, value, self._sizes, generator.is_network)
            for value in generator.activations
        }
        return {value: rows for value, rows in found.items() if rows}

    @cached_property
    def _patterns(self) -> dict[str, dict[Value, RowPattern]]:
        """The row patterns by description, each with its form for every input that takes it."""
        found: dict[str, dict[Value, RowPattern]] = {}
        for value, rows in self._rows.items():
            is_centred = self._generator.is_centred(value)
            for pattern in row_patterns(rows, value.dtype, is_centred, self._generator.numerics):
                found.setdefault(pattern.description, {})[value] = pattern
        return found

    def _are_rows_independent(self) -> bool:
        """Return whether a row from the middle affects little more than its own share of each output."""
        count = min(len(rows.table) for rows in self._rows.values())
        marks = {}
        for value, rows in self._rows.items():
            marks[value.name] = np.zeros(self._generator.plain[value.name].shape, bool)
            marks[value.name].flat[rows.table[len(rows.table) // 2]] = True
        masks = tainted_outputs(self._graph, marks, self._sizes) if count > 1 else []
        return all(mask.sum() * count <= 1.5 * mask.size for mask in masks)

    @cached_property
    def _masks(self) -> dict[Value, Mask]:
        return {value: role for value, role in self._generator.roles.items() if isinstance(role, Mask)}

    def _with_masks(self, layout: str) -> dict[str, Array]:
        inputs = dict(self._generator.plain)
        for value, role in self._masks.items():
            shape, random = inputs[value.name].shape, self._generator.rng(value.name)
            mask = draw_mask(role, value.dtype, shape, layout, random)
            inputs[value.name] = self._generator.sanitise(value, mask)
        return inputs
