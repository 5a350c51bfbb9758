"""Collects the instructions that replace one, for the passes that break ops into simpler ones."""

import dataclasses
from typing import Any

from kernels.ir.builder import IRBuilder, Term
from kernels.ir.dtypes import DType
from kernels.ir.graph import Instruction, Operand, Value, unique_name
from kernels.ir.sizes import Shape


class Steps:
    """The steps of one instruction. Each is named after its result, as in `y_peak`.

    New names avoid those in `taken`, and are added to it.
    """

    def __init__(self, instruction: Instruction, taken: set[str]) -> None:
        self.result, self._taken, self._builder = instruction.result, taken, IRBuilder()
        self._builder.line = instruction.line

    def __call__(self, word: str, op: str, *operands: Term, **attributes: Any) -> Value:
        """Add one instruction, given a suffix for its name, its op, its operands and its attributes."""
        name = unique_name(f"{self.result.name}_{word}", self._taken)
        self._taken.add(name)
        value = self._builder.apply(op, operands, attributes, name)
        assert isinstance(value, Value)
        return value

    def cast(self, word: str, x: Operand, dtype: DType) -> Operand:
        """Return `x` in a dtype, with no step if it has that one."""
        return x if x.dtype is dtype else self(word, "cast", x, dtype=dtype)

    def shaped(self, word: str, op: str, x: Operand, shape: Shape) -> Operand:
        """Return `x` in a shape, by `reshape`, `broadcast` or `as_shape`, with no step if it has that one."""
        return x if x.shape == tuple(shape) else self(word, op, x, shape=shape)

    def finish(self, last: Operand) -> list[Instruction]:
        """Return the steps. The last takes over the original result, so that its readers need no change."""
        steps = list(self._builder.finish(()).instructions)
        if steps and steps[-1].result == last:
            return [*steps[:-1], dataclasses.replace(steps[-1], result=self.result)]
        return [*steps, Instruction.copy(last, self.result)]
