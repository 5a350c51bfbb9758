"""Decomposes `softmax` and `layer_norm` into simpler ops, which can be shared and fused like any others."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

from kernels.ir.graph import Graph, Instruction, Operand, Value
from kernels.optimizer.passes.steps import Steps


def _softmax(step: Steps, x: Operand, axis: Sequence[int]) -> Value:
    # Subtracting the maximum keeps `exp` from overflowing.
    peak = step("peak", "max", x, axis=axis, keepdims=True)
    powers = step("powers", "exp", step("shifted", "sub", x, peak))
    return step("wide", "div", powers, step("total", "sum", powers, axis=axis, keepdims=True))


def _layer_norm(step: Steps, x: Operand, scale: Operand, bias: Operand, epsilon: float) -> Value:
    centred = step("centred", "sub", x, step("mean", "mean", x, axis=-1, keepdims=True))
    variance = step("variance", "mean", step("squares", "mul", centred, centred), axis=-1, keepdims=True)
    deviation = step("deviation", "sqrt", step("padded", "add", variance, epsilon))
    return step("wide", "add", step("scaled", "mul", step("normal", "div", centred, deviation), scale), bias)


_DECOMPOSITIONS: Mapping[str, Callable[..., Value]] = {"softmax": _softmax, "layer_norm": _layer_norm}


def decompose(graph: Graph) -> Graph:
    """Replace every composite op in a graph by its steps."""
    taken = {value.name for value in graph.inputs} | {instruction.result.name for instruction in graph}
    steps = decompose_instructions(graph.instructions, taken)
    return graph if len(steps) == len(graph) else dataclasses.replace(graph, instructions=steps)


def decompose_instructions(instructions: Sequence[Instruction], taken: set[str]) -> tuple[Instruction, ...]:
    """Return the instructions with each composite op replaced by its steps.

    A step is named after the op's result, as in `y_peak`. New names avoid those in `taken`, and are added to
    it.
    """
    return tuple(
        step
        for each in instructions
        for step in (_decompose_one(each, taken) if each.op in _DECOMPOSITIONS else [each])
    )


def _decompose_one(instruction: Instruction, taken: set[str]) -> Sequence[Instruction]:
    """Return one op's steps. A 16-bit op is computed in f32, and rounded once at the end."""
    step, result = Steps(instruction, taken), instruction.result
    operands = [
        step.cast(f"operand{n}", each, result.dtype.wide) for n, each in enumerate(instruction.operands)
    ]
    last = _DECOMPOSITIONS[instruction.op](step, *operands, **instruction.attributes)
    return step.finish(step.cast("narrow", last, result.dtype))
