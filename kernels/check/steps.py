"""Spells `softmax` and `layer_norm` out as the steps by which their errors are measured."""

from collections.abc import Iterable, Iterator
from typing import Any

from kernels.ir.dtypes import DType
from kernels.ir.graph import Instruction, Literal, Operand, Value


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
