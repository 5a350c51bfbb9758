"""Recipes: the `random_data` blocks that stand in for a tensor's real data.

    random_data { seed: 23  lower_bound: -1  upper_bound: 1  distribution: UNIFORM }

GAUSSIAN has `mu` and `sigma` in place of the bounds. Those four keys are f32 in mlu-ops, and each has a
`_double` form that takes precedence. The seed defaults to 23, and the distribution to UNIFORM.

The numbers come from the format's generator, MINSTD: state = state * 16807 mod (2**31 - 1). Uniform f32 draws
follow the format exactly. Other dtypes and GAUSSIAN use the same states, but may differ from mlu-ops.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.dtypes import F64, DType
from kernels.record.prototxt import Block

_MODULUS, _MULTIPLIER = (1 << 31) - 1, 16807
_CHUNK_SIZE = 1 << 14
_KEYS = {"UNIFORM": ("lower_bound", "upper_bound"), "GAUSSIAN": ("mu", "sigma")}


@dataclass(frozen=True)
class Recipe:
    """A seeded random distribution from which a tensor's data is drawn.

    `first` and `second` are the lower and upper bounds for UNIFORM, or mu and sigma for GAUSSIAN.
    """

    distribution: str
    first: float
    second: float
    seed: int

    @staticmethod
    def read(block: Block) -> Recipe:
        """Read a `random_data` block."""
        distribution = block.get("distribution", str, "UNIFORM")
        if distribution not in _KEYS:
            raise block.error(f"unknown distribution {distribution}; use UNIFORM or GAUSSIAN", "distribution")
        keys = [f"{key}_double" if f"{key}_double" in block.fields else key for key in _KEYS[distribution]]
        first, second = (block.require(key, float) for key in keys)
        if not math.isfinite(first) or not math.isfinite(second):
            bad_key = keys[1] if math.isfinite(first) else keys[0]
            raise block.error(f"{' and '.join(keys)} must be finite", bad_key)
        return Recipe(distribution, first, second, block.get("seed", int, 23))

    @staticmethod
    def like(numbers: Array, dtype: DType, seed: int) -> Recipe:
        """Return a recipe that is uniform over the range of the finite elements of `numbers`."""
        if dtype.is_float:
            numbers = numbers.astype(numpy_dtype(dtype.wide), copy=False)
            numbers = numbers[np.isfinite(numbers)]
        low, high = (float(numbers.min()), float(numbers.max())) if numbers.size else (0.0, 0.0)
        if not dtype.is_float:
            # Draws stay below the upper bound, and are floored.
            return Recipe("UNIFORM", low, high if low == high else high + 1, seed)
        if high - low > float(np.finfo(numpy_dtype(dtype.wide)).max):
            # The width of the range would overflow when numbers are drawn.
            low, high = low / 2, high / 2
        return Recipe("UNIFORM", low, high, seed)

    def text(self) -> str:
        """Format the recipe as a `random_data` block, indented to go inside a tensor's block."""
        lines = [f"seed: {self.seed}"]
        for key, number in zip(_KEYS[self.distribution], (self.first, self.second), strict=True):
            lines.append(f"{key}: {number!r}")
            if float(np.float32(number)) != number:
                lines.append(f"{key}_double: {number!r}")
        lines.append(f"distribution: {self.distribution}")
        return "  random_data {\n" + "".join(f"    {line}\n" for line in lines) + "  }\n"

    def draw(self, count: int, dtype: DType) -> Array:
        """Return the first `count` numbers of the recipe, as a flat array of `dtype`."""
        drawn = np.empty(count, numpy_dtype(dtype))
        # Above 2**24, an f32 cannot represent every integer.
        is_wide = dtype is F64 or (not dtype.is_float and max(abs(self.first), abs(self.second)) > 1 << 24)
        states = _states(self.seed)
        with np.errstate(all="ignore"):
            for start in range(0, count, _CHUNK_SIZE):
                numbers = self._draw_chunk(states, np.float64 if is_wide else np.float32)[: count - start]
                drawn[start : start + _CHUNK_SIZE] = (
                    numbers if dtype.is_float else _floor_to_dtype(numbers, dtype)
                )
        return drawn

    def _draw_chunk(self, states: Iterator[Array], real: Any) -> Array:
        """Draw the next chunk of numbers, in the NumPy float type `real`."""
        if self.distribution == "GAUSSIAN":
            # The Box-Muller transform, which uses two states for each number.
            radii, turns = np.concatenate([next(states), next(states)]).reshape(-1, 2).T / _MODULUS
            normal = np.sqrt(-2 * np.log(radii)) * np.cos(2 * np.pi * turns)
            return np.asarray(self.first + self.second * normal, real)
        lower, upper = real(self.first), real(self.second)
        if lower == upper:
            return np.full(_CHUNK_SIZE, lower)
        # In f32, the order and the precision of these steps match the format's generator, bit for bit.
        shares = np.minimum((next(states) - 1).astype(real) / real(1 << 31), np.nextafter(real(1), real(0)))
        return np.asarray(shares * (np.nextafter(upper, real(-np.inf)) - lower) + lower)


@functools.cache
def _powers() -> Array:
    """Return the multiplier's first powers, with which one multiplication gives a whole chunk of states."""
    powers = np.array([_MULTIPLIER], np.int64)
    while powers.size < _CHUNK_SIZE:
        powers = np.concatenate([powers, powers * powers[-1] % _MODULUS])
    return powers


def _states(seed: int) -> Iterator[Array]:
    """Yield the generator's successive states, a chunk at a time."""
    state = seed % _MODULUS or 1
    while True:
        yield (states := _powers() * state % _MODULUS)
        state = int(states[-1])


def _floor_to_dtype(numbers: Array, dtype: DType) -> Array:
    """Round draws down to an integer or bool dtype.

    Integers that are out of range wrap, because public cases give unsigned tensors negative bounds.
    """
    numbers = np.floor(np.nan_to_num(numbers.astype(np.float64)))
    signed = np.clip(numbers, -(2.0**63), np.nextafter(2.0**63, 0)).astype(np.int64)
    if dtype.highest < 1 << 63:
        return np.asarray(signed.astype(numpy_dtype(dtype)))
    unsigned = np.clip(numbers, 0, np.nextafter(2.0**64, 0)).astype(np.uint64)
    return np.where(numbers < 0, signed.view(np.uint64), unsigned)
