"""Chooses each input's range, and the values at which the graph's tests on it turn."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from kernels.check.ranges import Range, candidate_ranges, draw_values
from kernels.check.rounding import cast, constant
from kernels.check.trial import SAMPLES, Surrogate
from kernels.ir.binding import Array, concrete
from kernels.ir.dtypes import F64
from kernels.ir.graph import Literal, Number, Value

# The penalty for each place down the list of candidates, so that a later one does not win by sampling noise.
_RANK_PENALTY = 0.01
_MAX_LITERALS = 8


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
        for size in concrete(own.shape, surrogate.sizes)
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
