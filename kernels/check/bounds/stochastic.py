"""Evaluates a graph in stochastic arithmetic: in f64, with a random error wherever a target may have one.

The technique is also called Monte Carlo arithmetic. Each op is computed in f64, which stands for the exact
result, and `ErrorModel` then adds an error like that of a correct target. One run is a *sample*, and the
spread of several samples shows how far a correct output can be from the exact one. Errors that cancel in a
real run cancel here too, so unlike an interval the spread stays tight at any depth.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kernels.check.bounds.error_model import ErrorModel
from kernels.check.bounds.perturbation import Perturbation
from kernels.check.bounds.propagation import is_exact
from kernels.check.numerics import Numerics
from kernels.check.reference.evaluation import evaluate, is_approximate
from kernels.check.reference.exact import EXACT_OPS
from kernels.check.reference.functions import FUNCTIONS
from kernels.check.reference.movement import evaluate_movement, has_indices, is_movement
from kernels.check.reference.reductions import PRODUCTS, as_rows, contract, reduce_rows
from kernels.check.reference.rounding import bitcast, cast, constant, widen
from kernels.check.reference.sorting import evaluate_sort
from kernels.check.reference.sums import is_partial_sum, partial_sums
from kernels.ir.binding import Sizes
from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.dtypes import F64, DType
from kernels.ir.graph import Graph, Instruction, Literal, Operand, Value
from kernels.ir.ops import OPS

_DISCONTINUOUS = (
    *("floor", "ceil", "round", "trunc", "sign", "copysign"),
    *("floor_div", "remainder", "fmod", "atan2", "bitcast"),
)
_MAX_MASK_VALUE = 256


class StochasticEvaluator:
    """Evaluates one graph on one set of inputs, either exactly or with random errors.

    Call `exact` before `sample`, since the error model takes the sizes of its errors from that run. Floats
    are held as f64, and other values in the dtypes that they compute in.

    A value that every correct target computes alike is *fixed*: it is taken from the reference, once, and
    gets no error. Under `strict`, that covers all that the number rules fix bit for bit.
    """

    def __init__(self, graph: Graph, inputs: Mapping[str, Array], sizes: Sizes, numerics: Numerics) -> None:
        self._outputs, self._sizes, self._numerics = graph.outputs, sizes, numerics
        self._fixed = {value.name: _floats_as_f64(inputs[value.name], value.dtype) for value in graph.inputs}
        # The same values in their own dtypes, with every bit as it was.
        self._stored = {value.name: inputs[value.name] for value in graph.inputs}
        self._inputs = set(graph.inputs)
        self._steps: list[Instruction] = []
        steps = list(_decompose(graph.live_instructions()))
        for step in steps:
            if self._is_fixed(step):
                operands = [self._in_own_dtype(each) for each in step.operands]
                self._stored[step.result.name] = result = evaluate(step, operands, sizes)
                self._fixed[step.result.name] = _floats_as_f64(result, step.result.dtype)
            else:
                self._steps.append(step)
        self._last_reads = {value.name: step for step in self._steps for value in step.reads}
        self._error_model = ErrorModel(graph, steps, self._fixed, sizes, numerics)

    @property
    def has_discontinuities(self) -> bool:
        """Whether an error, however small, can make some value jump, as before `floor` or a comparison."""
        return any(
            step.op in _DISCONTINUOUS or step.result.dtype.is_storage or not step.result.dtype.is_float
            for step in self._steps
            if any(each.dtype.is_float and each.name not in self._fixed for each in step.reads)
        )

    def exact(self, *, simulate_sums: bool = False) -> dict[str, Array]:
        """Return the outputs with no errors added, and calibrate the error model.

        With `simulate_sums`, the model also runs real orders of each sum, which is slow.
        """
        return self._run(None, simulate_sums)

    def sample(self, perturbation: Perturbation) -> dict[str, Array]:
        """Return the outputs of one evaluation with random errors."""
        return self._run(perturbation, False)

    def _is_fixed(self, step: Instruction) -> bool:
        """Return whether every correct target gives the same result for this step."""
        if not all(value.name in self._fixed for value in step.reads):
            return False
        dtypes = [step.result.dtype, *(each.dtype for each in step.operands)]
        if is_movement(step) or step.op == "bitcast" or not any(dtype.is_float for dtype in dtypes):
            return True
        is_strict = not (self._numerics.is_relaxed or self._numerics.flush_subnormals)
        if not is_exact(step) or step.op in self._numerics.ulps:
            return False
        return is_strict or (OPS[step.op].family == "elementwise" and self._is_mask_arithmetic(step))

    def _is_mask_arithmetic(self, step: Instruction) -> bool:
        """Return whether the step is exact arithmetic on small integers, as `1 - mask` is on any target."""
        operands = [self._operand(each, self._fixed, None) for each in step.operands]
        if not all(((each == np.rint(each)) & (np.abs(each) <= _MAX_MASK_VALUE)).all() for each in operands):
            return False
        written = evaluate(step, [self._in_own_dtype(each) for each in step.operands], self._sizes)
        return np.array_equal(
            _floats_as_f64(written, step.result.dtype), self._evaluate_exactly(step, operands)
        )

    def _in_own_dtype(self, operand: Operand) -> Array:
        if isinstance(operand, Literal):
            return constant(operand.number, operand.dtype)
        return self._stored[operand.name]

    def _run(self, noise: Perturbation | None, simulate_sums: bool) -> dict[str, Array]:
        values, kept = dict(self._fixed), {value.name for value in self._outputs}
        for step in self._steps:
            operands = [self._operand(each, values, noise) for each in step.operands]
            if noise and step.op in ("signbit", "copysign") and step.operands[-1] not in self._inputs:
                # No rule fixes the sign of a NaN that an op made.
                operands[-1] = noise.sometimes_replace(-operands[-1], np.isnan(operands[-1]), operands[-1])
            result = self._evaluate_exactly(step, operands)
            if noise is None:
                self._error_model.prepare(step, operands, result, simulate_sums=simulate_sums)
            elif step.result.dtype.is_float:
                result = self._error_model.perturb(step, operands, result, noise)
            values[step.result.name] = np.asarray(result)
            # Free each value after its last use, since a large model would not fit in memory as f64.
            for value in set(step.reads):
                if self._last_reads[value.name] is step and value.name not in kept:
                    del values[value.name]
        return {name: values[name] for name in kept}

    def _operand(self, operand: Operand, values: Mapping[str, Array], noise: Perturbation | None) -> Array:
        """Return an operand as a target may see it, which for a subnormal or a literal can vary."""
        if not isinstance(operand, Literal):
            value = values[operand.name]
            return noise.flush_subnormals(value, operand.dtype) if noise and operand.dtype.is_float else value
        rounded = _floats_as_f64(constant(operand.number, operand.dtype), operand.dtype)
        if not (operand.dtype.is_float and self._numerics.is_relaxed and np.isfinite(rounded)):
            return rounded
        # A relaxed target may use a literal as it was written, or rounded to its dtype.
        written = constant(operand.number, F64)
        return np.asarray(written + noise.systematic_error(rounded - written)) if noise else written

    def _evaluate_exactly(self, step: Instruction, operands: Sequence[Array]) -> Array:
        """Return a step's result with floats computed in f64, and not rounded to their dtype."""
        op, dtype, source = step.op, step.result.dtype, step.operands[0].dtype
        if has_indices(step):  # An index that depends on a float may have been pushed out of range.
            extent = operands[0].shape[step.attributes["axis"]]
            operands = [
                operands[0],
                np.clip(operands[1].astype(np.int64), -extent, extent - 1),
                *operands[2:],
            ]
        if is_movement(step):
            return evaluate_movement(step, operands, self._sizes)
        if not any(each.is_float for each in (dtype, *(operand.dtype for operand in step.operands))):
            typed = [
                each.astype(numpy_dtype(of.dtype), copy=False)
                for each, of in zip(operands, step.operands, strict=True)
            ]
            return _floats_as_f64(evaluate(step, typed, self._sizes), dtype)
        if op == "bitcast":
            return _floats_as_f64(
                bitcast(cast(operands[0], F64 if source.is_float else source.wide, source), dtype), dtype
            )
        if op == "cast":
            # Rounding to a storage dtype is too coarse to stand for as an error, so it is really done.
            target = F64 if dtype.is_float and not dtype.is_storage else dtype
            return _floats_as_f64(cast(operands[0], F64 if source.is_float else source.wide, target), dtype)
        if op in PRODUCTS:
            return contract(step, operands[0], operands[1])
        if is_partial_sum(step):
            terms, total, _ = partial_sums(step, operands, self._sizes)
            return total(terms)
        if op == "cumprod":
            return np.asarray(operands[0].cumprod(step.attributes["axis"]))
        if OPS[op].family == "sort":
            return evaluate_sort(step, operands[0], self._sizes)
        if is_approximate(step):
            return np.asarray(FUNCTIONS[op](*operands, **step.attributes))
        if op == "fma":
            return np.asarray(operands[0] * operands[1] + operands[2])
        if OPS[op].family == "elementwise":
            return np.asarray(EXACT_OPS[op](*operands, **step.attributes))
        name, rows = as_rows(step, operands[0])
        if name in ("sum", "mean"):
            return np.asarray(rows.sum(-1) / np.float64(rows.shape[-1] if name == "mean" else 1))
        return np.asarray(reduce_rows(name, rows, F64), np.float64 if dtype.is_float else None)


def _floats_as_f64(array: Array, dtype: DType) -> Array:
    return np.asarray(array, np.float64) if dtype.is_float else widen(np.asarray(array), dtype)


def _decompose(instructions: Iterable[Instruction]) -> Iterator[Instruction]:
    """Yield the instructions, with `softmax` and `layer_norm` replaced by their primitive steps.

    Each step then gets its own error. The steps work in the type that the op computes in, and their values
    have no shapes.
    """
    for instruction in instructions:
        if instruction.op in ("softmax", "layer_norm"):
            yield from _composed_op_steps(instruction)
        else:
            yield instruction


def _composed_op_steps(instruction: Instruction) -> list[Instruction]:
    result, steps = instruction.result, list[Instruction]()
    wide: DType = result.dtype.wide

    def emit(op: str, *operands: Operand, **attributes: Any) -> Value:
        # The NUL keeps the name apart from any that a graph can have.
        steps.append(Instruction(op, operands, attributes, Value(f"{result.name}\0{len(steps)}", wide, ())))
        return steps[-1].result

    x, *rest = (emit("cast", each, dtype=wide) for each in instruction.operands)
    if instruction.op == "softmax":
        along = {"axis": instruction.attributes["axis"], "keepdims": True}
        powers = emit("exp", emit("sub", x, emit("max", x, **along)))
        y = emit("div", powers, emit("sum", powers, **along))
    else:
        along = {"axis": (len(instruction.operands[0].shape) - 1,), "keepdims": True}
        centred = emit("sub", x, emit("mean", x, **along))
        variance = emit("mean", emit("mul", centred, centred), **along)
        factor = emit("rsqrt", emit("add", variance, Literal(instruction.attributes["epsilon"], wide)))
        y = emit("add", emit("mul", emit("mul", centred, factor), rest[0]), rest[1])
    return [*steps, Instruction("cast", (y,), {"dtype": result.dtype}, result)]
