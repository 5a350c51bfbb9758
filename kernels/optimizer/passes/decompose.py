"""Decomposes `softmax` and `layer_norm` into simpler ops, which can be shared and fused like any others."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kernels.ir.builder import IRBuilder, Term
from kernels.ir.graph import Graph, Instruction, Value, unique_name

# Adds one instruction, given a suffix for its name, its op, its operands and its attributes.
Step = Callable[..., Term]


def _softmax(step: Step, x: Term, axis: Sequence[int]) -> Term:
    # Subtracting the maximum keeps `exp` from overflowing.
    peak = step("peak", "max", x, axis=axis, keepdims=True)
    powers = step("powers", "exp", step("shifted", "sub", x, peak))
    return step("wide", "div", powers, step("total", "sum", powers, axis=axis, keepdims=True))


def _layer_norm(step: Step, x: Term, scale: Term, bias: Term, epsilon: float) -> Term:
    centred = step("centred", "sub", x, step("mean", "mean", x, axis=-1, keepdims=True))
    variance = step("variance", "mean", step("squares", "mul", centred, centred), axis=-1, keepdims=True)
    deviation = step("deviation", "sqrt", step("padded", "add", variance, epsilon))
    return step("wide", "add", step("scaled", "mul", step("normal", "div", centred, deviation), scale), bias)


_DECOMPOSITIONS: Mapping[str, Callable[..., Term]] = {"softmax": _softmax, "layer_norm": _layer_norm}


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
    builder, result = IRBuilder(), instruction.result
    builder.line = instruction.line

    def step(word: str, op: str, *operands: Term, **attributes: Any) -> Term:
        name = unique_name(f"{result.name}_{word}", taken)
        taken.add(name)
        return builder.apply(op, operands, attributes, name)

    wide = result.dtype.wide
    operands = [
        operand if wide is result.dtype else step(f"operand{number}", "cast", operand, dtype=wide)
        for number, operand in enumerate(instruction.operands)
    ]
    last = _DECOMPOSITIONS[instruction.op](step, *operands, **instruction.attributes)
    if isinstance(last, Value) and last.dtype is not result.dtype:
        step("narrow", "cast", last, dtype=result.dtype)
    *steps, final = builder.finish(()).instructions
    # The last step takes over the original result, so its readers need no change.
    return [*steps, dataclasses.replace(final, result=result)]
