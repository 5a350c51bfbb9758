"""`random_data`: the format's generator, and the recipe that imitates an array."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.dtypes import F64, DType
from kernels.record.blocks import Block

_MODULUS, _MULTIPLIER = (1 << 31) - 1, 16807
_PIECE = 1 << 14
_KEYS = {"UNIFORM": ("lower_bound", "upper_bound"), "GAUSSIAN": ("mu", "sigma")}


@dataclass(frozen=True)
class Recipe:
    """`first` and `second` are the lower and the upper bound, or else mu and sigma."""

    distribution: str
    first: float
    second: float
    seed: int

    @staticmethod
    def read(block: Block) -> Recipe:
        distribution = block.get("distribution", str, "UNIFORM")
        if distribution not in _KEYS:
            raise block.error(f"unknown distribution {distribution}; use UNIFORM or GAUSSIAN", "distribution")
        keys = [f"{key}_double" if f"{key}_double" in block.fields else key for key in _KEYS[distribution]]
        first, second = (block.need(key, float) for key in keys)
        if not math.isfinite(first) or not math.isfinite(second):
            raise block.error(f"{' and '.join(keys)} must be finite", keys[math.isfinite(first)])
        return Recipe(distribution, first, second, block.get("seed", int, 23))

    @staticmethod
    def like(numbers: Array, dtype: DType, seed: int) -> Recipe:
        """Uniform over the range of the finite numbers."""
        if dtype.is_float:
            numbers = numbers.astype(numpy_dtype(dtype.wide), copy=False)
            numbers = numbers[np.isfinite(numbers)]
        low, high = (float(numbers.min()), float(numbers.max())) if numbers.size else (0.0, 0.0)
        if not dtype.is_float:
            # Draws stay below the upper bound, and are floored.
            return Recipe("UNIFORM", low, high + (low != high), seed)
        if high - low > float(np.finfo(numpy_dtype(dtype.wide)).max):
            low, high = low / 2, high / 2
        return Recipe("UNIFORM", low, high, seed)

    def text(self) -> str:
        lines = [f"seed: {self.seed}"]
        for key, number in zip(_KEYS[self.distribution], (self.first, self.second), strict=True):
            lines.append(f"{key}: {number!r}")
            if float(np.float32(number)) != number:
                lines.append(f"{key}_double: {number!r}")
        lines.append(f"distribution: {self.distribution}")
        return "  random_data {\n" + "".join(f"    {line}\n" for line in lines) + "  }\n"

    def draw(self, count: int, dtype: DType) -> Array:
        drawn = np.empty(count, numpy_dtype(dtype))
        # Past 2^24 an f32 misses whole numbers.
        is_wide = dtype is F64 or (not dtype.is_float and max(abs(self.first), abs(self.second)) > 1 << 24)
        states = _states(self.seed)
        with np.errstate(all="ignore"):
            for start in range(0, count, _PIECE):
                numbers = self._piece(states, np.float64 if is_wide else np.float32)[: count - start]
                drawn[start : start + _PIECE] = numbers if dtype.is_float else _floored(numbers, dtype)
        return drawn

    def _piece(self, states: Iterator[Array], real: Any) -> Array:
        if self.distribution == "GAUSSIAN":
            radii, turns = np.concatenate([next(states), next(states)]).reshape(-1, 2).T / _MODULUS
            normal = np.sqrt(-2 * np.log(radii)) * np.cos(2 * np.pi * turns)
            return np.asarray(self.first + self.second * normal, real)
        lower, upper = real(self.first), real(self.second)
        if lower == upper:
            return np.full(_PIECE, lower)
        shares = np.minimum((next(states) - 1).astype(real) / real(1 << 31), np.nextafter(real(1), real(0)))
        return np.asarray(shares * (np.nextafter(upper, real(-np.inf)) - lower) + lower)


@functools.cache
def _powers() -> Array:
    powers = np.array([_MULTIPLIER], np.int64)
    while powers.size < _PIECE:
        powers = np.concatenate([powers, powers * powers[-1] % _MODULUS])
    return powers


def _states(seed: int) -> Iterator[Array]:
    state = seed % _MODULUS or 1
    while True:
        yield (states := _powers() * state % _MODULUS)
        state = int(states[-1])


def _floored(numbers: Array, dtype: DType) -> Array:
    """They wrap in a narrow dtype, since public files give unsigned tensors negative bounds."""
    numbers = np.floor(np.nan_to_num(numbers.astype(np.float64)))
    signed = np.clip(numbers, -(2.0**63), np.nextafter(2.0**63, 0)).astype(np.int64)
    if dtype.highest < 1 << 63:
        return np.asarray(signed.astype(numpy_dtype(dtype)))
    unsigned = np.clip(numbers, 0, np.nextafter(2.0**64, 0)).astype(np.uint64)
    return np.where(numbers < 0, signed.view(np.uint64), unsigned)
