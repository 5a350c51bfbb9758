"""Models the error that a correct target may make in each op, for stochastic evaluation.

An op can err in up to four ways:

- a sum errs by its order of addition (`sum_errors.py`);
- a function errs by its approximation (`function_errors.py`);
- under `relaxed`, arithmetic may be reassociated or fused, and so round at another magnitude;
- the result is rounded to its dtype.

This module decides which apply and how large they are. `Perturbation` draws the random numbers. All floats
are f64, and a *deviation* is the standard deviation of an error.
"""

from collections import defaultdict
from collections.abc import Container, Sequence

import numpy as np

from kernels.check.bounds.function_errors import extra_f64_error, textbook_formula_error
from kernels.check.bounds.perturbation import Perturbation
from kernels.check.bounds.sum_errors import (
    contraction_deviation,
    initial_value_deviation,
    product_deviation,
    random_order_deviation,
    row_sum_deviation,
    running_sum_deviation,
    simulated_contraction_error,
    simulated_row_sum_error,
)
from kernels.check.numerics import Numerics
from kernels.check.reference.exact import EXACT_OPS
from kernels.check.reference.movement import is_rearrangement
from kernels.check.reference.reductions import (
    PRODUCTS,
    accumulator_dtype,
    as_rows,
    contraction_length,
)
from kernels.check.reference.rounding import constant, float_info, spacing
from kernels.check.reference.sums import is_partial_sum, largest_nearby, partial_sums
from kernels.ir.binding import Sizes
from kernels.ir.constants import Array
from kernels.ir.dtypes import F64, DType
from kernels.ir.graph import Graph, Instruction, Literal, Operand
from kernels.ir.ops import OPS

_ADDITIONS = ("add", "sub", "axpy", "fma")
_ROUNDING_OPS = (*_ADDITIONS, "mul", "div", "reciprocal", "sqrt", "leaky_relu", "floor_div", "remainder")


class ErrorModel:
    """The errors of one graph's ops on one set of inputs.

    `steps` are the graph's instructions, with composed ops decomposed. `fixed` names the values that are the
    same in every evaluation.
    """

    def __init__(
        self,
        graph: Graph,
        steps: Sequence[Instruction],
        fixed: Container[str],
        sizes: Sizes,
        numerics: Numerics,
    ) -> None:
        self._fixed, self._sizes, self._is_relaxed = fixed, sizes, numerics.is_relaxed
        self._readers: dict[Operand, set[str]] = defaultdict(set)
        for step in steps:
            for operand in step.operands:
                self._readers[operand].add(step.op)
        # The ulps that the numerics allow each op. Those of a composed op go to its last step.
        self._extra_ulps = {each.result: numerics.ulps.get(each.op, 0) for each in graph}
        # The standard deviation of each sum's error.
        self._deviations: dict[Operand, Array] = {}
        # For each product, the relative deviation of a value that its accumulator starts with, such as a
        # bias.
        self._start_deviations: dict[Operand, float] = {}

    def prepare(self, step: Instruction, operands: Sequence[Array], y: Array, *, simulate_sums: bool) -> None:
        """Record the deviation of a step that sums, from its operands and result `y` in the exact evaluation.

        With `simulate_sums`, real orders of addition are run too, and the larger figure is kept.
        """
        if not step.result.dtype.is_float:
            return
        deviation = None
        if step.op in PRODUCTS:
            a, b, accumulator = operands[0], operands[1], accumulator_dtype(step)
            deviation = contraction_deviation(step, a, b, y, accumulator)
            if simulate_sums:
                deviation = np.fmax(deviation, simulated_contraction_error(step, a, b, y, accumulator))
            self._start_deviations[step.result] = initial_value_deviation(
                contraction_length(step, a, b), accumulator
            )
        elif is_partial_sum(step):
            deviation = self._partial_sum_deviation(step, operands)
        elif OPS[step.op].family in ("reduction", "scan", "matrix"):
            deviation = self._reduction_deviation(step, operands[0], simulate_sums)
        elif (
            step.reads
            and step.reads[0] in self._start_deviations
            and (is_rearrangement(step) or step.op == "mul")
        ):
            # A product may be reshaped or scaled before its bias is added.
            self._start_deviations[step.result] = self._start_deviations[step.reads[0]]
        if deviation is not None:
            self._deviations[step.result] = np.where(np.isfinite(y), deviation, 0)

    def _partial_sum_deviation(self, step: Instruction, operands: Sequence[Array]) -> Array:
        wide = step.result.dtype.wide
        if step.op == "cumsum":
            return running_sum_deviation(operands[0], step.attributes["axis"], wide)
        terms, total, count = partial_sums(step, operands, self._sizes)
        if step.op != "resize":
            sizes = total(np.abs(terms))
            return random_order_deviation(sizes, sizes, count - (step.op == "scatter"), wide)
        # Most compute a position along an axis in floats, so its error grows with the axis's length.
        sizes = largest_nearby(step, terms, self._sizes, 2)
        lengths = [old for old, new in zip(terms.shape, sizes.shape, strict=True) if old != new]
        return np.asarray(spacing(sizes, wide) * (len(lengths) + self._is_relaxed * sum(lengths) / 4))

    def _reduction_deviation(self, step: Instruction, x: Array, simulate_sums: bool) -> Array | None:
        """Return the deviation of a reduction or a pool of `x`, or None if it is exact."""
        wide = step.result.dtype.wide
        if step.op == "cumprod":
            return product_deviation(
                x, wide, lambda function, each: function.accumulate(each, step.attributes["axis"])
            )
        name, rows = as_rows(step, x)
        if name in ("max", "min"):
            return None
        if name == "prod":
            return product_deviation(rows, wide, lambda function, each: function.reduce(each, -1))
        deviation = row_sum_deviation(rows, wide, is_running=self._is_relaxed)
        if simulate_sums:
            deviation = np.fmax(deviation, simulated_row_sum_error(rows, wide))
        return deviation / max(rows.shape[-1], 1) if name == "mean" else deviation

    def perturb(self, step: Instruction, operands: Sequence[Array], y: Array, noise: Perturbation) -> Array:
        """Return `y`, the exact float result of a step, with random errors added."""
        dtype = step.result.dtype
        if dtype.is_storage:  # It has really been rounded, since no target may skip that.
            return y
        ulps, size = max(OPS[step.op].ulps, self._extra_ulps.get(step.result, 0)), None
        if (deviation := self._deviations.get(step.result)) is not None:
            if step.op in PRODUCTS:
                # The size of a typical result, as opposed to one in which the terms happen to cancel.
                count = max(contraction_length(step, operands[0], operands[1]), 1)
                typical = deviation / (0.7 * initial_value_deviation(count, accumulator_dtype(step)))
                if ulps:
                    y = y + noise.uniform_error(spacing(typical, dtype.wide) * ulps)
                # A factor that follows may have been applied to an operand instead.
                size = typical if self._is_relaxed and self._readers[step.result] & {"mul", "div"} else None
            y = noise.add_sum_error(y, deviation, may_lose_infinity=self._is_relaxed)
        elif step.op in _ROUNDING_OPS:
            if self._is_relaxed:
                y, size = self._add_reordering_error(step, operands, y, noise)
        elif not (ulps or (step.op == "cast" and _may_round(step.operands[0].dtype, dtype))):
            return y
        if ulps:
            y = self._add_function_error(step, operands, y, ulps, noise)
        return noise.add_rounding_error(y, dtype, size, not ulps and _is_never_rounded(step, operands, y))

    def _add_function_error(
        self, step: Instruction, operands: Sequence[Array], y: Array, ulps: int, noise: Perturbation
    ) -> Array:
        """Return `y` with the error of an approximation that is good to `ulps`."""
        wide, x = step.result.dtype.wide, operands[0]
        error = noise.function_error(y, ulps, wide)
        if self._is_relaxed:
            error = error + noise.uniform_error(textbook_formula_error(step.op, operands, y, wide) + 0 * y)
        if wide is F64 and (more := extra_f64_error(step, operands, y)) is not None:
            error = error + noise.systematic_error(0.4 * np.where(np.isfinite(more), more, 0))
        y = np.where(np.isfinite(y), y + error, y)
        if step.op == "gelu":  # Its formulas multiply an infinity by zero.
            return noise.sometimes_replace(np.nan, np.isinf(x) if self._is_relaxed else x == -np.inf, y)
        if self._is_relaxed and step.op in ("sinh", "cosh"):
            # The textbook formula halves an exponential that has overflowed.
            return noise.sometimes_replace(y * np.inf, np.abs(y) > float_info(wide).max / 2, y)
        return y

    def _add_reordering_error(
        self, step: Instruction, operands: Sequence[Array], y: Array, noise: Perturbation
    ) -> tuple[Array, Array | None]:
        """Return `y` as reassociated arithmetic may give it, and the magnitude at which to round it.

        In another order a sum may be rounded while it is as large as its largest term. The magnitude is None
        if that of `y` itself will do.
        """
        dtype, readers = step.result.dtype, self._readers[step.result]
        if step.op in ("mul", "div"):
            # In a chain of factors, another order may overflow or underflow where this one does not.
            is_input = [getattr(each, "name", "") in self._fixed for each in step.operands]
            has_computed = any(each.name not in self._fixed for each in step.reads)
            is_chained = step.op == "div" or has_computed or readers & {"mul", "div"}
            given = [array for array, own in zip(operands, is_input, strict=True) if own and is_chained]
            return noise.nan_near_limits(y, given, dtype.wide), None
        if "alpha" in step.attributes:  # It may be held in the dtype, as a literal is.
            error = EXACT_OPS[step.op](*operands, alpha=float(constant(step.attributes["alpha"], dtype))) - y
            y = np.where(np.isfinite(error), y + noise.systematic_error(error), y)
        if step.op not in _ADDITIONS:
            return y, None
        largest = np.maximum(np.abs(operands[-1 if step.op == "fma" else 0]), np.abs(y))
        if step.op == "sub":  # As in Welford's method, where a running mean stands in for the mean.
            error = noise.systematic_error(spacing(largest, dtype.wide) / 2)
            y = np.where(np.isfinite(y), y + np.sign(y) * error, y)
        if step.op != "fma":
            # A bias that is added to a product may be where the product's accumulator starts.
            for operand, other in zip(step.operands, operands[::-1], strict=True):
                if share := self._start_deviations.get(operand):
                    deviation = np.where(np.isfinite(other), share * np.abs(other), 0)
                    y = noise.add_sum_error(y, deviation, may_lose_infinity=False)
        return y, largest if dtype is dtype.wide or readers & {"add", "sub"} else None


def _is_never_rounded(step: Instruction, operands: Sequence[Array], y: Array) -> Array | bool:
    """Return where no target rounds the result, as when scaling by a power of two or adding zero.

    Masks rely on that, and so do the ties of a quantiser.
    """
    dtype = step.result.dtype
    if step.op == "cast":
        return step.operands[0].dtype.is_integer and np.abs(y) <= 2.0**dtype.precision
    scales = step.operands[1:] if step.op == "div" else step.operands
    if step.op in ("mul", "div") and any(map(_is_power_of_two, scales)):
        return np.asarray(np.abs(y) >= float_info(dtype).smallest_normal)
    return step.op in ("add", "mul") and (y == operands[0]) | (y == operands[-1])


def _is_power_of_two(operand: Operand) -> bool:
    return isinstance(operand, Literal) and abs(np.frexp(float(operand.number))[0]) == 0.5


def _may_round(source: DType, target: DType) -> bool:
    """Return whether a cast from `source` to the float dtype `target` can lose precision."""
    if source.is_float:
        return source is not target and source.bytes >= target.bytes
    return source.is_integer and source.bits > target.precision
