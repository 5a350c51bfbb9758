"""The error that a right target may make in each op of a noisy evaluation. Floats are held as f64."""

from collections import defaultdict
from collections.abc import Container, Sequence

import numpy as np

from kernels.check import reductions, sum_errors
from kernels.check.accuracy import f64_allowance
from kernels.check.dataflow import is_rearrangement
from kernels.check.exact import EXACT
from kernels.check.function_errors import formula_error
from kernels.check.numerics import Numerics
from kernels.check.perturbation import Perturbation
from kernels.check.products import PRODUCTS, accumulator_of, depth_of
from kernels.check.rounding import constant, limits_of, spacing
from kernels.ir.binding import Array
from kernels.ir.dtypes import F64, DType
from kernels.ir.graph import Graph, Instruction, Literal, Operand
from kernels.ir.ops import OPS

_SUMS = ("add", "sub", "axpy", "fma")
_ROUNDED = (*_SUMS, "mul", "div", "reciprocal", "sqrt", "leaky_relu", "floor_div", "remainder")


class OpErrors:
    """`steps` are the graph's ops, spelt out. The `fixed` values are the same in every evaluation."""

    def __init__(
        self, graph: Graph, steps: Sequence[Instruction], fixed: Container[str], numerics: Numerics
    ) -> None:
        self._fixed, self._is_relaxed = fixed, numerics.is_relaxed
        self._readers: dict[Operand, set[str]] = defaultdict(set)
        for step in steps:
            for operand in step.operands:
                self._readers[operand].add(step.op)
        # A composed op's go to its last step.
        self._extra_ulps = {each.result: numerics.ulps.get(each.op, 0) for each in graph}
        # The standard deviation of each sum's error.
        self._deviations: dict[Operand, Array] = {}
        # For a product, that of what its accumulator starts with, as a share of it.
        self._start_deviations: dict[Operand, float] = {}

    def prepare(self, step: Instruction, operands: Sequence[Array], y: Array, *, measures: bool) -> None:
        """Take in a step of the exact evaluation. If it `measures`, real orders of a sum are tried too."""
        if not step.result.dtype.is_float:
            return
        deviation = None
        if step.op in PRODUCTS:
            a, b, accumulator = operands[0], operands[1], accumulator_of(step)
            deviation = sum_errors.of_products(step, a, b, y, accumulator)
            if measures:
                deviation = np.fmax(deviation, sum_errors.measured(step, a, b, y, accumulator))
            self._start_deviations[step.result] = sum_errors.of_start(depth_of(step, a, b), accumulator)
        elif OPS[step.op].family in ("reduction", "matrix"):
            deviation = self._of_reduction(step, operands[0], measures)
        elif (
            step.reads
            and step.reads[0] in self._start_deviations
            and (is_rearrangement(step) or step.op == "mul")
        ):
            self._start_deviations[step.result] = self._start_deviations[step.reads[0]]
        if deviation is not None:
            self._deviations[step.result] = np.where(np.isfinite(y), deviation, 0)

    def _of_reduction(self, step: Instruction, x: Array, measures: bool) -> Array | None:
        wide = step.result.dtype.wide
        if step.op == "segment_sum":
            sizes, ids = reductions.segment_sum(step, np.abs(x)), step.attributes["ids"]
            return sum_errors.of_random_order(sizes, sizes, int(np.bincount(ids).max()) if ids else 0, wide)
        name, rows = reductions.as_rows(step, x)
        if name in ("max", "min"):
            return None
        if name == "prod":
            return sum_errors.of_factors(rows, wide)
        deviation = sum_errors.of_rows(rows, wide, is_running=self._is_relaxed)
        if measures:
            deviation = np.fmax(deviation, sum_errors.measured_in_rows(rows, wide))
        return deviation / max(rows.shape[-1], 1) if name == "mean" else deviation

    def perturbed(self, step: Instruction, operands: Sequence[Array], y: Array, noise: Perturbation) -> Array:
        """Return the exact float result `y` with its errors."""
        dtype = step.result.dtype
        ulps, size = max(OPS[step.op].ulps, self._extra_ulps.get(step.result, 0)), None
        if (deviation := self._deviations.get(step.result)) is not None:
            if step.op in PRODUCTS:
                # The size of a typical result, as opposed to one in which the terms happen to cancel.
                count = max(depth_of(step, operands[0], operands[1]), 1)
                typical = deviation / (0.7 * sum_errors.of_start(count, accumulator_of(step)))
                y = y + noise.bounded(spacing(typical, dtype.wide) * ulps) if ulps else y
                # A factor that follows may have been applied to an operand instead.
                size = typical if self._is_relaxed and self._readers[step.result] & {"mul", "div"} else None
            y = noise.summed(y, deviation, may_lose_infinity=self._is_relaxed)
        elif step.op in _ROUNDED:
            y, size = self._reordered(step, operands, y, noise) if self._is_relaxed else (y, None)
        elif not (ulps or (step.op == "cast" and _may_round(step.operands[0].dtype, dtype))):
            return y
        if ulps:
            y = self._approximated(step, operands, y, ulps, noise)
        return noise.rounded(y, dtype, size, not ulps and _is_exact(step, operands, y))

    def _approximated(
        self, step: Instruction, operands: Sequence[Array], y: Array, ulps: int, noise: Perturbation
    ) -> Array:
        wide, x = step.result.dtype.wide, operands[0]
        error = noise.of_function(y, ulps, wide)
        if self._is_relaxed:
            error = error + noise.bounded(formula_error(step.op, operands, y, wide) + 0 * y)
        if wide is F64 and (more := f64_allowance(step, x, y)) is not None:
            error = error + noise.shared(0.4 * np.where(np.isfinite(more), more, 0))
        y = np.where(np.isfinite(y), y + error, y)
        if step.op == "gelu":  # Its formulas multiply an infinity by zero.
            return noise.perhaps(np.nan, np.isinf(x) if self._is_relaxed else x == -np.inf, y)
        if self._is_relaxed and step.op in ("sinh", "cosh"):
            # The textbook formula halves an exponential that has overflowed.
            return noise.perhaps(y * np.inf, np.abs(y) > limits_of(wide).max / 2, y)
        return y

    def _reordered(
        self, step: Instruction, operands: Sequence[Array], y: Array, noise: Perturbation
    ) -> tuple[Array, Array | None]:
        """Return the result as another order may have it, and the size of what that order would round."""
        dtype, readers = step.result.dtype, self._readers[step.result]
        if step.op in ("mul", "div"):
            is_input = [getattr(each, "name", "") in self._fixed for each in step.operands]
            is_chained = step.op == "div" or not all(is_input) or readers & {"mul", "div"}
            given = [array for array, own in zip(operands, is_input, strict=True) if own and is_chained]
            return noise.near_the_limits(y, given, dtype.wide), None
        if "alpha" in step.attributes:  # It may be held in the dtype, as a literal is.
            error = EXACT[step.op](*operands, alpha=float(constant(step.attributes["alpha"], dtype))) - y
            y = np.where(np.isfinite(error), y + noise.shared(error), y)
        if step.op not in _SUMS:
            return y, None
        largest = np.maximum(np.abs(operands[-1 if step.op == "fma" else 0]), np.abs(y))
        if step.op == "sub":  # As in Welford's method, where a running mean stands in for the mean.
            y = np.where(np.isfinite(y), y + np.sign(y) * noise.shared(spacing(largest, dtype.wide) / 2), y)
        for operand, other in zip(step.operands, operands[::-1], strict=True) if step.op != "fma" else ():
            if share := self._start_deviations.get(operand):  # A bias may be where the accumulator starts.
                y = noise.summed(
                    y, np.where(np.isfinite(other), share * np.abs(other), 0), may_lose_infinity=False
                )
        return y, largest if dtype is dtype.wide or readers & {"add", "sub"} else None


def _is_exact(step: Instruction, operands: Sequence[Array], y: Array) -> Array | bool:
    """Return where no target rounds the result. Masks depend on that, and so do the ties of a quantiser."""
    dtype = step.result.dtype
    if step.op == "cast":
        return step.operands[0].dtype.is_integer and np.abs(y) <= 2.0**dtype.precision
    if step.op in ("mul", "div") and any(map(_is_power_of_two, step.operands[step.op == "div" :])):
        return np.asarray(np.abs(y) >= limits_of(dtype).smallest_normal)
    return step.op in ("add", "mul") and (y == operands[0]) | (y == operands[-1])


def _is_power_of_two(operand: Operand) -> bool:
    return isinstance(operand, Literal) and abs(np.frexp(float(operand.number))[0]) == 0.5


def _may_round(source: DType, target: DType) -> bool:
    if source.is_float:
        return source is not target and source.bytes >= target.bytes
    return source.is_integer and source.bits > target.precision
