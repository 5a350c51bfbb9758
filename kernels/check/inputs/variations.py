"""Makes the special data sets that change whole inputs, where `row_patterns.py` changes single rows.

Each function looks for one feature of the graph, such as attention's scores or a length, and yields nothing
if it is absent. A variation holds only the arrays that differ from the plain data.
"""

import math
from collections.abc import Iterator

import numpy as np

from kernels.check.inputs.generator import InputGenerator
from kernels.check.inputs.graph_analysis import SUMS, count_terms
from kernels.check.inputs.roles import LengthOrLabel, Mask
from kernels.check.inputs.row_patterns import EXTREMES
from kernels.check.reference.reductions import PRODUCTS
from kernels.check.reference.rounding import narrow
from kernels.ir.constants import Array
from kernels.ir.dtypes import F16
from kernels.ir.graph import Value
from kernels.ir.ops import OPS

# A description, which completes "wrong only ..." in a report, and the changed inputs.
Variation = tuple[str, dict[str, Array]]

_FUNCTIONS = frozenset(name for name, op in OPS.items() if op.ulps)
_ACTIVATION_OPS = frozenset({"relu", "relu6", "leaky_relu", "gelu", "sigmoid", "tanh", "maximum"})


def input_variations(generator: InputGenerator, minimise_runs: bool) -> Iterator[Variation]:
    """Yield every variation that applies to the generator's graph.

    `minimise_runs` leaves out the two that test only the accuracy of single ops.
    """
    yield from _lengths_at_edges(generator)
    yield from _signed_scores(generator)
    yield from _extreme_biases(generator)
    yield from _integers_at_limits(generator)
    yield from _finite_masks(generator)
    if not minimise_runs:
        yield from _wide_arguments(generator)
        yield from _rounding_ties(generator)


def _lengths_at_edges(generator: InputGenerator) -> Iterator[Variation]:
    """Try each length's or label's limits, and values around a power of two, where a tile probably ends."""
    for value, role in generator.roles.items():
        if isinstance(role, LengthOrLabel) and (array := generator.plain[value.name]).size:
            edge = 1 << (max(role.high - 1, 1).bit_length() - 1)
            wanted = (edge, edge + 1, edge - 1, role.high, role.low, edge // 2)
            numbers = [each for each in dict.fromkeys(wanted) if role.low <= each <= role.high]
            for start in range(0, len(numbers), array.size):
                batch = numbers[start : start + array.size]
                changed = np.resize(np.array(batch, array.dtype), array.shape)
                yield f"where {value.name} holds {', '.join(map(str, batch))}", {value.name: changed}


def _signed_scores(generator: InputGenerator) -> Iterator[Variation]:
    """Make every element of a matmul very negative or very positive, if it feeds a softmax or a maximum."""
    flow, plain = generator.flow, generator.plain
    for product in (each for each in flow.instructions if each.op in PRODUCTS and each.result.dtype.is_float):
        first, second = map(flow.origin, product.operands)
        if (
            isinstance(first, Value)
            and isinstance(second, Value)
            and first != second
            and {first.name, second.name} <= generator.ranges.keys()
            and flow.reaches(product.result, EXTREMES, blocked_by=PRODUCTS)
        ):
            a, b = (np.abs(plain[each.name].astype(np.float64)) for each in (first, second))
            # A network's inputs are small, so they are scaled up until a score is in the hundreds.
            factor = 220 / max(count_terms(product, generator.sizes), 1) ** 0.5 if generator.is_network else 1
            levels = {"far below zero": -1, "far above zero": 1}
            # 100 times further is below -10,000, which some kernels take for -inf. It could overflow f16.
            if F16 not in (first.dtype, product.result.dtype):
                levels["hugely negative"] = -100
            for words, level in levels.items():
                changes = {
                    first.name: narrow(level * factor * a, first.dtype),
                    second.name: narrow(b, second.dtype),
                }
                yield f"where all of the product of {first.name} and {second.name} is {words}", changes
            return


def _extreme_biases(generator: InputGenerator) -> Iterator[Variation]:
    """Push a quarter of a network's units far into the lower tails of their activations."""
    changes = {}
    for value in generator.biases:
        sums = (each.result for each, _ in generator.flow.first_uses(value))
        if any(each.op in _ACTIVATION_OPS for total in sums for each, _ in generator.flow.first_uses(total)):
            array = generator.plain[value.name]
            is_extreme = generator.rng(value.name).permutation(array.size).reshape(array.shape) % 4 == 1
            changes[value.name] = np.where(is_extreme, narrow(np.array(-100.0), value.dtype), array)
    if changes:
        yield "with some biases at -100", changes


def _integers_at_limits(generator: InputGenerator) -> Iterator[Variation]:
    """Make all the terms of integer sums large and of one sign, to overflow a narrow accumulator."""
    summed = [
        value
        for value in generator.activations
        if value.dtype.is_integer and generator.is_centred(value) and generator.flow.reaches(value, SUMS)
    ]
    if not summed:
        return
    for word in ("highest", "lowest"):
        changes = {}
        for value in summed:
            array = generator.plain[value.name]
            # One in four has its low bit flipped, a step in from the limit, so the sums have low bits to
            # lose.
            offsets = (generator.rng(value.name).random(array.shape) < 0.25).astype(array.dtype)
            changes[value.name] = generator.sanitise(
                value, narrow(np.full_like(array, getattr(value.dtype, word)) ^ offsets, value.dtype)
            )
        yield f"with integers near their {word}", changes


def _finite_masks(generator: InputGenerator) -> Iterator[Variation]:
    """Fill additive masks with finite values, since such a mask may also be a bias, as in ALiBi."""
    changes = {
        value.name: narrow(
            generator.rng(value.name).uniform(-4, 1, generator.plain[value.name].shape), value.dtype
        )
        for value, role in generator.roles.items()
        if isinstance(role, Mask) and role.is_added
    }
    if changes:
        yield "with finite values in the mask", changes


def _rounding_ties(generator: InputGenerator) -> Iterator[Variation]:
    """Give the inputs of `round` values that are ties.

    They have 1 to 10 bits after the point, so some are still ties after scaling by a small power of two.
    """
    changes = {}
    for value in generator.activations:
        if value.dtype.is_float and generator.is_centred(value) and generator.flow.reaches(value, ("round",)):
            array = generator.plain[value.name].astype(np.float64)
            scales = 2.0 ** generator.rng(value.name).integers(0, 10, array.shape)
            changes[value.name] = narrow((np.floor(array * scales) + 0.5) / scales, value.dtype)
    if changes:
        yield "on values that round as ties", changes


def _wide_arguments(generator: InputGenerator) -> Iterator[Variation]:
    """Spread the arguments of functions over all magnitudes up to about 200.

    Kernels switch from one formula to another, often between 5 and 100.
    """
    if generator.is_network:
        return
    changes = {}
    for value in generator.activations:
        if value.dtype.is_float and generator.is_centred(value) and generator.flow.reaches(value, _FUNCTIONS):
            array = generator.plain[value.name]
            factors = np.exp(generator.rng(value.name).uniform(math.log(0.01), math.log(40), array.shape))
            changes[value.name] = narrow(array.astype(np.float64) * factors, value.dtype)
    if changes:
        yield "on values of all sizes up to 200", changes
