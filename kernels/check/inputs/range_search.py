"""Searches for the input ranges and the boundary values that exercise a graph.

A default range fails many graphs: `asin(a + b)` would be mostly NaN, and `relu(x - 10)` all zero. Trying each
candidate on the real graph would be slow, so candidates are scored on a *surrogate*, a cheap model of the
graph whose cost does not depend on the tensors' sizes.

In the surrogate every value is a table, with a row for each candidate and a column for each of `SAMPLES`
random elements. Elementwise ops are the real ones. The other ops only give results of about the right
magnitude and spread.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kernels.check.inputs.graph_analysis import CLASSIFIERS, COMPARISONS, Usage, count_terms, truth_operands
from kernels.check.inputs.ranges import Range, candidate_ranges, draw_values
from kernels.check.reference.evaluation import evaluate, operand_arrays
from kernels.check.reference.movement import has_indices
from kernels.check.reference.rounding import cast, constant, narrow, widen
from kernels.ir.binding import Sizes, concrete_shape
from kernels.ir.constants import Array
from kernels.ir.dtypes import BOOL, F64, Number
from kernels.ir.graph import Instruction, Literal, Value
from kernels.ir.ops import OPS

SAMPLES = 96

# The penalty for each place down the list of candidates, so that a later one does not win by sampling noise.
_RANK_PENALTY = 0.01
_MAX_LITERALS = 8


@dataclass(frozen=True)
class Surrogate:
    """A cheap model of a graph, which evaluates many candidate inputs at once."""

    instructions: Sequence[Instruction]
    sizes: Sizes
    usages: Mapping[str, Usage]

    def penalties(self, inputs: Mapping[str, Array]) -> Array:
        """Return a penalty for each candidate: 0 if every op stays in its domain and has varied results.

        An index out of range costs the most. Next come NaNs and infinities made from finite operands, the
        more so if a reduction spreads them, and then results that are mostly one value.
        """
        total = np.zeros(1)
        for instruction, operands, result in self._run(inputs):
            if has_indices(instruction):
                extent = concrete_shape(instruction.operands[0].shape, self.sizes)[
                    instruction.attributes["axis"]
                ]
                total = total + 100 * ((operands[1] < -extent) | (operands[1] >= extent)).any(-1)
            if instruction.result.dtype.is_float:
                is_out_of_domain = ~np.isfinite(result)
                for operand in operands:
                    is_out_of_domain = is_out_of_domain & np.isfinite(operand)
                share = is_out_of_domain.mean(-1)
                total = total + 4 * share + np.minimum(share * self.usages[instruction.result.name].fan_in, 1)
            # An equality, a classifier or a logical op gets its variety from boundary values instead.
            is_test = instruction.op in ("eq", "ne", *CLASSIFIERS) or truth_operands(instruction)
            if not is_test and instruction.op != "arange":
                repeats = (result[:, 1:] == result[:, :-1]).mean(-1)
                total = total + 2 * np.maximum(repeats - 0.7, 0) * (instruction.operands[0].dtype is not BOOL)
        return total

    def boundary_hits(self, inputs: Mapping[str, Array]) -> tuple[Array, Array]:
        """Return which candidates are on the boundary of some condition, and which keep all sums finite.

        A boundary is where a comparison's sides are equal, a truth value is zero, or a classifier such as
        `isnan` finds a special value.
        """
        on_boundary, finite = np.zeros(1, bool), np.ones(1, bool)
        for instruction, operands, result in self._run(inputs):
            truths = [operands[position] for position in truth_operands(instruction)]
            hits = [truth == 0 for truth in truths if truth.dtype != bool]
            if instruction.op in COMPARISONS:
                hits.append(operands[0] == operands[1])
            if instruction.op in CLASSIFIERS:
                hits.append(result != (instruction.op == "isfinite"))
            for hit in hits:
                rows = hit.mean(-1) > 0.5
                # A condition that most candidates meet does not single out any of them.
                on_boundary = on_boundary | (rows & (rows.mean() < 0.3))
            if count_terms(instruction, self.sizes) > 1:
                finite = finite & np.isfinite(result).all(-1)
        return on_boundary, finite

    def _run(self, inputs: Mapping[str, Array]) -> Iterator[tuple[Instruction, list[Array], Array]]:
        """Yield each instruction with the tables of its operands and of its result."""
        values = dict(inputs)
        for instruction in self.instructions:
            arrays = zip(operand_arrays(instruction, values), instruction.operands, strict=True)
            operands = [widen(array, of.dtype) for array, of in arrays]
            operands = [array if array.ndim else np.full((1, SAMPLES), array) for array in operands]
            dtype = instruction.result.dtype
            if instruction.op == "bitcast":
                result = evaluate(
                    instruction, [narrow(operands[0], instruction.operands[0].dtype)], self.sizes
                )
            elif OPS[instruction.op].family == "elementwise":
                result = evaluate(instruction, _with_zeros(instruction, operands), self.sizes)
            elif instruction.op == "arange":
                result = _sample_evenly(evaluate(instruction, (), self.sizes))
            else:
                floats = [array.astype(np.float64) for array in operands]
                result = cast(
                    _approximate_op(instruction, floats, count_terms(instruction, self.sizes)), F64, dtype
                )
            values[instruction.result.name] = result = widen(result, dtype)
            yield instruction, operands, result


def _sample_evenly(numbers: Array) -> Array:
    """Return one row of evenly spaced samples from `numbers`, both ends included."""
    picks = np.linspace(0, len(numbers) - 1, SAMPLES).round().astype(np.intp)
    return numbers[None, picks] if len(numbers) else np.zeros((1, SAMPLES), numbers.dtype)


def _with_zeros(instruction: Instruction, operands: Sequence[Array]) -> list[Array]:
    """Return the operands with zeros among the truth values, as the real data will have in any range."""
    arrays = list(operands)
    for position in truth_operands(instruction):
        if arrays[position].dtype != bool:
            arrays[position] = np.where(np.arange(SAMPLES) * (position + 1) % 5 < 2, 0, arrays[position])
    return arrays


def _approximate_op(instruction: Instruction, operands: Sequence[Array], terms: int) -> Array:
    """Return samples that are distributed roughly like the results of an op that is not elementwise."""
    # Rolling stands for reading other elements, so that x[1:] - x[:-1] is not all zero.
    x = np.roll(operands[0], 1 + sum(instruction.result.name.encode()) % (SAMPLES - 1), -1)
    match instruction.op:
        case "concat":
            sources = np.arange(SAMPLES) % len(operands)
            return np.select([sources == position for position in range(len(operands))], operands)
        case "scatter":
            return np.where(np.arange(SAMPLES) % 2, x, operands[2])
        case "sum" | "segment_sum" | "cumsum":
            return _approximate_sum(x, terms)
        case "mean" | "avg_pool2d" | "avg_pool3d":
            return _approximate_sum(x, terms) / max(terms, 1)
        case "matmul" | "conv2d" | "conv3d" | "conv_transpose2d" | "conv_transpose3d":
            return _approximate_sum(x * operands[1], terms)
        case "max" | "max_pool2d" | "max_pool3d" | "min":
            neighbours = np.stack([np.roll(x, 13 * shift, -1) for shift in range(min(max(terms, 1), 6))])
            return np.asarray(neighbours.min(0) if instruction.op == "min" else neighbours.max(0))
        case "argmax" | "argmin" | "argsort" | "top_indices":
            return np.linspace(0, terms - 1, SAMPLES).round()[None, np.arange(SAMPLES) * 37 % SAMPLES]
        case "softmax":
            powers = np.exp(x - x.max(-1, keepdims=True))
            return np.asarray(powers / (powers + (terms - 1) * powers.mean(-1, keepdims=True)))
        case "layer_norm":
            standard = (x - x.mean(-1, keepdims=True)) / (x.std(-1, keepdims=True) + 1e-3)
            return np.asarray(standard * operands[1] + operands[2])
    return x


def _approximate_sum(x: Array, terms: int) -> Array:
    """Return samples of a sum of `terms` values like `x`: the mean grows by n, and the spread by √n."""
    centre = x.mean(-1, keepdims=True)
    # The mean of a few samples is off by chance, and a long sum would blow that up into a drift.
    drift = np.where(np.abs(centre) < 3 * x.std(-1, keepdims=True) / SAMPLES**0.5, 0, centre)
    total = drift * terms + (x - centre) * terms**0.5
    return np.asarray(np.where((x >= 0).all(-1, keepdims=True), np.abs(total), total))


def choose_ranges(
    surrogate: Surrogate, free: Sequence[Value], fixed: Mapping[str, Array], allow_negative_indices: bool
) -> tuple[dict[str, Range], dict[str, Array]]:
    """Return a range for each of the `free` inputs, and a row of samples of every input.

    `fixed` has the samples of the other inputs. Each free input keeps its preferred range unless the
    surrogate finds fault with those.
    """
    random = np.random.default_rng(0)
    literals = [float(number) for number in _literals(surrogate) if 1e-30 < abs(number) < 1e30]
    extents = {
        size
        for each in surrogate.instructions
        for own in each.reads
        for size in concrete_shape(own.shape, surrogate.sizes)
    }
    options = {
        value.name: candidate_ranges(
            value.dtype,
            surrogate.usages[value.name],
            literals[:_MAX_LITERALS],
            extents,
            allow_negative_indices,
        )
        for value in free
    }
    chosen = dict.fromkeys(options, 0)
    tables = {value.name: _sample_table(surrogate, value, options[value.name][:1], random) for value in free}

    def samples() -> dict[str, Array]:
        return {**fixed, **{name: tables[name][row : row + 1] for name, row in chosen.items()}}

    def best_row(tried: Mapping[str, Array]) -> int:
        rows = np.arange(max(map(len, tried.values())))
        return int(np.argmin(surrogate.penalties({**samples(), **tried}) + _RANK_PENALTY * rows))

    if free and surrogate.penalties(samples())[0] > 0:
        tables = {value.name: _sample_table(surrogate, value, options[value.name], random) for value in free}
        # First change all the ranges together: asin(a + b) gains nothing from narrowing just one of them.
        rows = np.arange(max(map(len, tables.values())))
        together = best_row({name: table[rows % len(table)] for name, table in tables.items()})
        chosen = {name: together % len(table) for name, table in tables.items()}
        if len(tables) > 1:
            # Then two rounds of coordinate descent.
            for name in [*tables, *tables]:
                chosen[name] = best_row({name: tables[name]})
    return {name: options[name][row] for name, row in chosen.items()}, samples()


def find_boundary_values(surrogate: Surrogate, value: Value, samples: Mapping[str, Array]) -> Array:
    """Return the values of an input that put one of the graph's conditions on its boundary.

    They are found by guessing: small halves, NaN, the infinities, and simple combinations of the graph's
    literals. A value that would make a sum non-finite is left out.
    """
    literals = _literals(surrogate)[:_MAX_LITERALS]
    guesses = [half / 2 for half in range(-16, 17)] + [math.nan, math.inf, -math.inf]
    for a, b in itertools.product([float(number) for number in literals if abs(number) < 1e30], repeat=2):
        guesses += [a, -a, a + b, a - b, a * b, a / (b or 1)]
    dtype = value.dtype
    fitting = [
        constant(number, dtype)[None] for number in literals if dtype.lowest <= number <= dtype.highest
    ]
    tried = np.concatenate([cast(np.array(guesses), F64, dtype), *fitting])
    # Compare bits, so that both zeros stay.
    tried = np.unique(tried.view(f"u{dtype.bytes}")).view(tried.dtype)
    on_boundary, finite = surrogate.boundary_hits(
        {**samples, value.name: np.repeat(tried[:, None], SAMPLES, 1)}
    )
    return tried[
        np.broadcast_to(on_boundary & (finite | (surrogate.usages[value.name].fan_in == 1)), tried.shape)
    ]


def _literals(surrogate: Surrogate) -> list[Number]:
    operands = (operand for instruction in surrogate.instructions for operand in instruction.operands)
    return list(dict.fromkeys(operand.number for operand in operands if isinstance(operand, Literal)))


def _sample_table(
    surrogate: Surrogate, value: Value, ranges: Sequence[Range], random: np.random.Generator
) -> Array:
    """Return a table for the surrogate, with a row of samples from each of `ranges`."""
    usage = surrogate.usages[value.name]
    table = np.stack(
        [draw_values(value_range, value.dtype, usage, SAMPLES, random) for value_range in ranges]
    )
    if usage.gather_extents:
        # A single index out of range is an error, and the ends of a range are the likeliest to give one.
        table[:, :2] = np.array(ranges, table.dtype)
    return table
