"""The data sets on which a graph is tested: ordinary data, and then the sorts of row that expose faults."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernels.check.generator import InputGenerator
from kernels.check.influence import tainted_outputs
from kernels.check.numerics import STRICT
from kernels.check.patterns import RowPattern, row_patterns
from kernels.check.products import PRODUCTS
from kernels.check.roles import Mask, draw_mask
from kernels.check.rounding import narrow
from kernels.check.rows import Rows, find_rows
from kernels.check.uses import count_terms
from kernels.check.variations import input_variations
from kernels.ir.binding import Array, Sizes, concrete
from kernels.ir.graph import Graph, Value

# In elements, as `work_of` counts them. It takes a few seconds.
_WORK_BUDGET = 20_000_000
# A sum of products costs about as much as an elementwise op for every so many of its terms.
_PRODUCT_TERMS_PER_ELEMENT = 20


def make_inputs(
    graph: Graph, sizes: Sizes, recipes: Mapping[str, Any] | None = None, seed: int = 0, root: Path = Path()
) -> dict[str, Array]:
    """Return an ordinary array for each input. A recipe's `file` is looked for under `root`."""
    return InputGenerator(graph, sizes, recipes or {}, seed, root, STRICT).ordinary


class DataSet(NamedTuple):
    # It follows "wrong", in a report.
    description: str
    inputs: Mapping[str, Array]
    # If its rows are of several sorts, those.
    mixed_patterns: Sequence[str] = ()


def estimate_work(graph: Graph, sizes: Sizes) -> int:
    """Return a measure of how long one evaluation takes."""
    work = 0
    for each in graph.live_instructions():
        size, terms = math.prod(concrete(each.result.shape, sizes)), count_terms(each, sizes)
        if each.op in PRODUCTS:
            work += size * (1 + terms // _PRODUCT_TERMS_PER_ELEMENT)
        elif each.op in ("softmax", "layer_norm"):
            work += size * 5
        else:
            work += size * terms
    return work


class DataSets:
    def __init__(self, generator: InputGenerator) -> None:
        self._generator, self._graph, self._sizes = generator, generator.graph, generator.sizes

    def ordinary(self) -> DataSet:
        return DataSet("on ordinary data", self._generator.ordinary)

    def special(self, *, is_frugal: bool) -> Iterator[DataSet]:
        """Yield the others, the likeliest to show a fault first. A large graph gets only the first few.

        If it `is_frugal`, as many sorts of row share a data set as can.
        """
        count = max(1, _WORK_BUDGET // max(estimate_work(self._graph, self._sizes), 1))
        mixes_rows = is_frugal or 2 * len(self._patterns) > count
        return itertools.islice(self._special(mixes_rows, is_frugal), count)

    def _special(self, mixes_rows: bool, is_frugal: bool) -> Iterator[DataSet]:
        generator, names = self._generator, list(self._patterns)
        if generator.has_short_mantissas:
            yield DataSet("on data with full mantissas", generator.plain)
        if self._masks:
            yield DataSet("with a mask that hides the end of each row", self._with_masks("first"))
            yield DataSet("with a mask that hides the start of each row", self._with_masks("last"))
        for description, changes in input_variations(generator, is_frugal):
            yield DataSet(description, {**generator.plain, **changes})
        # Rows that never meet can each be of another sort.
        mixes_rows = mixes_rows and bool(names) and self._are_rows_independent()
        count = min(len(rows.table) for rows in self._rows.values()) if mixes_rows else 1
        for start in range(0, len(names), count):
            yield self.with_rows(names[start : start + count])

    def with_rows(self, names: Sequence[str]) -> DataSet:
        """Return data whose rows are of these sorts in turn."""
        inputs = dict(self._generator.plain)
        for value, rows in self._rows.items():
            array = inputs[value.name].astype(
                np.float64 if value.dtype.is_float else inputs[value.name].dtype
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
        generator = self._generator
        found = {
            value: find_rows(generator.flow, value, self._sizes, generator.is_network)
            for value in generator.activations
        }
        return {value: rows for value, rows in found.items() if rows}

    @cached_property
    def _patterns(self) -> dict[str, dict[Value, RowPattern]]:
        """Each sort of row, with its pattern for each input that takes it."""
        found: dict[str, dict[Value, RowPattern]] = {}
        for value, rows in self._rows.items():
            is_centred = self._generator.is_centred(value)
            for pattern in row_patterns(rows, value.dtype, is_centred, self._generator.numerics):
                found.setdefault(pattern.description, {})[value] = pattern
        return found

    def _are_rows_independent(self) -> bool:
        """Whether one row affects no more than its share of any output."""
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
