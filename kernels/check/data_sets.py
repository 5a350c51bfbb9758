"""The data sets on which a graph is tested: ordinary data, and then the sorts of row that expose faults."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernels.check.data import DataMaker
from kernels.check.influence import influenced_outputs
from kernels.check.patterns import Pattern, patterns_for
from kernels.check.products import PRODUCTS
from kernels.check.roles import Mask, draw_mask
from kernels.check.rounding import narrow
from kernels.check.rows import Rows, rows_of
from kernels.check.uses import terms_of
from kernels.check.variations import variations_of
from kernels.ir.binding import Array, Sizes, concrete
from kernels.ir.graph import Graph, Value

# In elements, as `work_of` counts them. It takes a few seconds.
_BUDGET = 20_000_000
# A sum of products costs about as much as an elementwise op for every so many of its terms.
_TERMS_FOR_ONE = 20


class DataSet(NamedTuple):
    # It follows "wrong", in a report.
    description: str
    inputs: Mapping[str, Array]
    # If its rows are of several sorts, those.
    mixture: Sequence[str] = ()


def work_of(graph: Graph, sizes: Sizes) -> int:
    """Return a measure of how long one evaluation takes."""
    work = 0
    for each in graph.live_instructions():
        size, terms = math.prod(concrete(each.result.shape, sizes)), terms_of(each, sizes)
        is_reduced = each.op not in (*PRODUCTS, "softmax", "layer_norm")
        work += (
            size * terms if is_reduced else size * (1 + terms // _TERMS_FOR_ONE if each.op in PRODUCTS else 5)
        )
    return work


class DataSets:
    def __init__(self, maker: DataMaker) -> None:
        self._maker, self._graph, self._sizes = maker, maker.graph, maker.sizes

    def ordinary(self) -> DataSet:
        return DataSet("on ordinary data", self._maker.ordinary)

    def special(self, *, is_frugal: bool) -> Iterator[DataSet]:
        """Yield the others, the likeliest to show a fault first. A large graph gets only the first few.

        If it `is_frugal`, as many sorts of row share a data set as can.
        """
        count = max(1, _BUDGET // max(work_of(self._graph, self._sizes), 1))
        return itertools.islice(self._special(is_frugal or 2 * len(self._patterns) > count, is_frugal), count)

    def _special(self, mixes_rows: bool, is_frugal: bool) -> Iterator[DataSet]:
        maker, names = self._maker, list(self._patterns)
        if maker.has_few_digits:
            yield DataSet("on data with full mantissas", maker.plain)
        for layout, end in (("first", "end"), ("last", "start")) if self._masks else ():
            yield DataSet(f"with a mask that hides the {end} of each row", self._masked(layout))
        for description, changes in variations_of(maker, is_frugal):
            yield DataSet(description, {**maker.plain, **changes})
        # Rows that never meet can each be of another sort.
        mixes_rows = mixes_rows and bool(names) and self._are_rows_apart()
        count = min(len(rows.table) for rows in self._rows.values()) if mixes_rows else 1
        for start in range(0, len(names), count):
            yield self.with_rows(names[start : start + count])

    def with_rows(self, names: Sequence[str]) -> DataSet:
        """Return data whose rows are of these sorts in turn."""
        inputs = dict(self._maker.plain)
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
        maker = self._maker
        found = {
            value: rows_of(maker.flow, value, self._sizes, maker.is_network) for value in maker.activations
        }
        return {value: rows for value, rows in found.items() if rows}

    @cached_property
    def _patterns(self) -> dict[str, dict[Value, Pattern]]:
        """Each sort of row, with its pattern for each input that takes it."""
        found: dict[str, dict[Value, Pattern]] = {}
        for value, rows in self._rows.items():
            is_centred = self._maker.is_centred(value)
            for pattern in patterns_for(rows, value.dtype, is_centred, self._maker.numerics):
                found.setdefault(pattern.description, {})[value] = pattern
        return found

    def _are_rows_apart(self) -> bool:
        """Whether one row affects no more than its share of any output."""
        count = min(len(rows.table) for rows in self._rows.values())
        marks = {}
        for value, rows in self._rows.items():
            marks[value.name] = np.zeros(self._maker.plain[value.name].shape, bool)
            marks[value.name].flat[rows.table[len(rows.table) // 2]] = True
        masks = influenced_outputs(self._graph, marks, self._sizes) if count > 1 else []
        return all(mask.sum() * count <= 1.5 * mask.size for mask in masks)

    @cached_property
    def _masks(self) -> dict[Value, Mask]:
        return {value: role for value, role in self._maker.roles.items() if isinstance(role, Mask)}

    def _masked(self, layout: str) -> dict[str, Array]:
        inputs = dict(self._maker.plain)
        for value, role in self._masks.items():
            shape, random = inputs[value.name].shape, self._maker.generator(value.name)
            inputs[value.name] = self._maker.allowed(
                value, draw_mask(role, value.dtype, shape, layout, random)
            )
        return inputs
