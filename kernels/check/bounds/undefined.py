"""Finds the output elements that the numerics leave undefined, and which may therefore hold anything.

Most allowances declare some results of an op undefined, such as an integer divided by zero. Those elements
are marked, and the marks spread as taint to all that depends on them. Every other element is still checked.
Even the strict rules leave one thing undefined: the bits of a NaN that an op has made.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from kernels.check.numerics import Numerics
from kernels.check.reference.evaluation import evaluate, operand_arrays
from kernels.check.reference.exact import DIVISIONS
from kernels.check.reference.movement import is_movement
from kernels.check.reference.reductions import as_rows
from kernels.check.reference.rounding import as_bits, cast, is_subnormal, widen
from kernels.check.reference.sorting import gives_positions, tied_places
from kernels.check.reference.sums import is_partial_sum, partial_sums
from kernels.check.reference.taint import propagate_taint
from kernels.ir.binding import Sizes
from kernels.ir.constants import Array
from kernels.ir.dtypes import F4E2M1, F32, F64
from kernels.ir.graph import Graph, Instruction
from kernels.ir.ops import MAX_POOLS, OPS

# The ops that compare their operands, and whose handling of NaN `ignore_nan` leaves open.
_ORDERINGS = (
    *("maximum", "minimum", "clip", "relu", "relu6", "sign"),
    *("max", "min", "argmax", "argmin", *MAX_POOLS),
    *("sort", "argsort", "top_values", "top_indices"),
)


def reads_nan_bits(instruction: Instruction) -> bool:
    """Return whether the sign or the payload of a NaN operand would show in the instruction's result."""
    is_exposing = instruction.op == "bitcast" or (
        instruction.op == "cast" and instruction.result.dtype is F4E2M1
    )
    return is_exposing and instruction.operands[0].dtype.is_float


def undefined_outputs(
    graph: Graph, inputs: Mapping[str, Array], sizes: Sizes, numerics: Numerics
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Return the reference's outputs, and a mask for each output that has undefined elements."""
    values, marks = dict(inputs), dict[str, Array]()
    if numerics.finite_only:
        for value in graph.inputs:
            if value.dtype.is_float and value.name not in graph.constants:
                marks[value.name] = ~np.isfinite(values[value.name])
    marks = {name: mask for name, mask in marks.items() if mask.any()}
    # The values whose NaNs have the very bits that they were given.
    verbatim = set(graph.inputs)
    for instruction in graph.live_instructions():
        name, operands = instruction.result.name, operand_arrays(instruction, values)
        values[name] = result = evaluate(instruction, operands, sizes)
        given = [marks.get(getattr(each, "name", "")) for each in instruction.operands]
        mask = _undefined_elements(instruction, operands, result, sizes, numerics)
        is_verbatim = all(each in verbatim or not each.dtype.is_float for each in instruction.operands)
        if is_verbatim and (is_movement(instruction) or instruction.op == "bitcast"):
            verbatim.add(instruction.result)
        if reads_nan_bits(instruction) and (
            not is_verbatim or (numerics.is_relaxed and instruction.op == "cast")
        ):
            mask = mask | np.isnan(operands[0])
        if any(each is not None for each in given):
            mask = mask | propagate_taint(instruction, given, operands, sizes)
        if np.any(mask):
            marks[name] = np.broadcast_to(mask, result.shape)
    names = [value.name for value in graph.outputs]
    return {name: values[name] for name in names}, {name: marks[name] for name in names if name in marks}


def _undefined_elements(
    instruction: Instruction, operands: Sequence[Array], result: Array, sizes: Sizes, numerics: Numerics
) -> Array:
    """Return where this op's own result is undefined, whether or not its operands are."""
    op, dtype, found = instruction.op, instruction.result.dtype, np.array(False)
    if not operands:
        return found
    wide = [widen(array, of.dtype) for array, of in zip(operands, instruction.operands, strict=True)]
    source = instruction.operands[0].dtype

    def depends_on(test: np.ufunc) -> Array:
        """Return where the result depends on an operand's element for which `test` is true."""
        return propagate_taint(instruction, [np.asarray(test(each)) for each in wide], operands, sizes)

    if dtype.is_float and (numerics.finite_only or numerics.is_relaxed) and not np.isfinite(result).all():
        # A NaN that this op made, as opposed to one that it passed on.
        is_made = np.isnan(result) & ~depends_on(np.isnan)
        if numerics.finite_only:
            found = found | is_made | (np.isinf(result) & ~depends_on(np.isinf))
        # Mathematics has no answer for 0 * inf or 0 / 0, so any will do. log(-1) must still be NaN.
        found = found | (is_made & (depends_on(np.isinf) | (op == "div")))
    if numerics.ignore_nan and op in _ORDERINGS and source.is_float:
        found = found | depends_on(np.isnan)
    if numerics.flush_subnormals:
        # Each operand is flushed or not by itself, and a truth value has no small error to stand for that.
        for position, role in enumerate(OPS[op].roles(len(operands))):
            if role != "truth":
                continue
            marks: list[Array | None] = [None] * len(operands)
            marks[position] = is_subnormal(wide[position], instruction.operands[position].dtype)
            found = found | propagate_taint(instruction, marks, operands, sizes)
    if numerics.any_tie and op in ("argmax", "argmin"):
        rows = as_rows(instruction, wide[0])[1]
        best = np.take_along_axis(rows, result[..., None], -1)
        found = found | (((rows == best) | np.isnan(rows)).sum(-1) > 1)
    if numerics.any_tie and gives_positions(instruction):
        found = found | tied_places(instruction, wide[0], sizes)
    if numerics.undefined_casts and op == "cast" and dtype.is_float and dtype.is_storage:
        # Many saturate, where the rules give NaN or an infinity.
        found = found | (np.abs(wide[0].astype(np.float64)) > dtype.largest)
    if numerics.is_relaxed and op == "cast" and source is F64 and dtype.is_float and dtype.is_storage:
        # ml_dtypes and PyTorch go through f32, and so round twice, which shows just beside a tie.
        found = found | (as_bits(cast(cast(operands[0], F64, F32), F32, dtype)) != as_bits(result))
    if numerics.undefined_casts and op == "cast" and source.is_float and dtype.is_integer:
        x = wide[0].astype(np.float64)
        found = found | ~((np.trunc(x) >= dtype.lowest) & (x < float(dtype.highest + 1)))
    if numerics.undefined_shifts and op in ("shift_left", "shift_right"):
        found = found | (wide[1] < 0) | (wide[1] >= dtype.bits)
    if (
        numerics.undefined_overflow
        and dtype.is_integer
        and (op in ("sum", "prod", "cumprod", "pow") or is_partial_sum(instruction))
    ):
        found = found | ~(_largest_magnitude(instruction, wide, sizes) <= dtype.highest)
    if numerics.division_by_zero and dtype.is_integer and op in DIVISIONS:
        found = found | (wide[1] == 0) | ((wide[0] == dtype.lowest) & (wide[1] == -1))
    if numerics.division_by_zero and dtype.is_integer and op == "pow":
        found = found | (wide[1] < 0)
    return np.asarray(found)


def _largest_magnitude(instruction: Instruction, operands: Sequence[Array], sizes: Sizes) -> Array:
    """Return a bound on the size of an integer sum, product or power, and of each step on the way to it."""
    x = np.abs(operands[0].astype(np.float64))
    with np.errstate(all="ignore"):
        if instruction.op == "pow":
            return np.asarray(x ** operands[1].astype(np.float64))
        if instruction.op == "cumprod":
            return np.asarray(np.maximum(x, 1).cumprod(instruction.attributes["axis"]))
        if is_partial_sum(instruction):
            terms, total, _ = partial_sums(instruction, [x, *operands[1:]], sizes)
            return total(np.abs(terms))
        rows = as_rows(instruction, x)[1]
        return np.asarray(rows.sum(-1) if instruction.op == "sum" else np.maximum(rows, 1).prod(-1))
