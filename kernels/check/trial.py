"""Searches for the input ranges and the boundary values that exercise a graph.

A default range fails many graphs: `asin(a + b)` would be mostly NaN, and `relu(x - 10)` all zero. Trying each
candidate on the real graph would be slow, so candidates are scored on a *surrogate*, a cheap model of the
graph whose cost does not depend on the tensors' sizes.

In the surrogate every value is a table, with a row for each candidate and a column for each of `SAMPLES`
random elements. Elementwise ops are the real ones. The other ops only give results of about the right
magnitude and spread.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kernels.check.reference import evaluate, operand_arrays
from kernels.check.rounding import cast, widen
from kernels.check.uses import CLASSIFIERS, COMPARISONS, Usage, count_terms, truth_operands
from kernels.ir.binding import Array, Sizes, concrete
from kernels.ir.dtypes import BOOL, F64
from kernels.ir.graph import Instruction
from kernels.ir.ops import OPS

SAMPLES = 96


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
            if instruction.op == "gather":
                extent = concrete(instruction.operands[0].shape, self.sizes)[instruction.attributes["axis"]]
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
            if OPS[instruction.op].family == "elementwise":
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
        case "sum" | "segment_sum":
            return _approximate_sum(x, terms)
        case "mean" | "avg_pool2d" | "avg_pool3d":
            return _approximate_sum(x, terms) / max(terms, 1)
        case "matmul" | "conv2d" | "conv3d":
            return _approximate_sum(x * operands[1], terms)
        case "max" | "max_pool2d" | "max_pool3d" | "min":
            neighbours = np.stack([np.roll(x, 13 * shift, -1) for shift in range(min(max(terms, 1), 6))])
            return np.asarray(neighbours.min(0) if instruction.op == "min" else neighbours.max(0))
        case "argmax" | "argmin":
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
