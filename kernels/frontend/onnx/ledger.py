"""The program under construction: its values, their names, and what they depend on."""

import dataclasses
from collections.abc import Iterable, Sequence

from kernels.frontend.onnx.known import Known
from kernels.ir.graph import Graph, Instruction, Operand, Value


class Ledger:
    """Made-up names start with `stem`, and avoid the model's own, which are `reserved`."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.stem = ""
        self.fed: list[Value] = []
        self.instructions: list[Instruction] = []
        self._taken = set(reserved)
        self._constants: dict[Known, Value] = {}
        self._names: dict[Known, str] = {}

    def add(self, instruction: Instruction, operands: Sequence[Operand]) -> Value:
        result = dataclasses.replace(instruction.result, name=self._fresh(instruction.op))
        self.instructions.append(dataclasses.replace(instruction, operands=tuple(operands), result=result))
        return result

    def constant(self, known: Known) -> Value:
        if known not in self._constants:
            name = self._names.get(known) or self._fresh("constant")
            self._constants[known] = Value(name, known.dtype, known.shape)
        return self._constants[known]

    def name_constant(self, known: Known, name: str) -> None:
        """It goes by its first name. A later one is a copy."""
        if known in self._names or known in self._constants:
            self.name_value(self.constant(known), name)
        else:
            self._names[known] = name
            self.constant(known)

    def name_value(self, value: Value, name: str, start: int | None = None) -> Value:
        """Renames a value made since instruction `start`, or else copies it. Gives the one to go on with."""
        named = dataclasses.replace(value, name=name)
        recent = [] if start is None else self.instructions[start:]
        if all(instruction.result != value for instruction in recent):
            self.instructions.append(Instruction.copy(value, named))
            return value
        self.instructions[start:] = [
            dataclasses.replace(each, result=named) if each.result == value else each.reading({value: named})
            for each in recent
        ]
        return named

    def sources(self, value: Value) -> tuple[list[Value], list[Instruction]]:
        """The fed inputs and the instructions that a value comes from."""
        live = Graph((), tuple(self.instructions), (value,)).live_instructions()
        read = {value, *(each for instruction in live for each in instruction.reads)}
        return [each for each in self.fed if each in read], live

    def graph(self, name: str, outputs: Iterable[str]) -> Graph:
        constants = {value.name: known.array.tobytes() for known, value in self._constants.items()}
        inputs = (*self.fed, *self._constants.values())
        return Graph(inputs, tuple(self.instructions), (), name, constants).fetching(outputs).abridged()

    def _fresh(self, word: str) -> str:
        name, count = f"{self.stem}_{word}", 1
        while name in self._taken:
            count += 1
            name = f"{self.stem}_{word}{count}"
        self._taken.add(name)
        return name
