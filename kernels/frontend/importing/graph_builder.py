"""Collects the inputs, constants and instructions of the graph being imported, and names its values.

Users can fetch any value by its name in the model, but one node may become many instructions, or none. So
each instruction first gets a generated name. When a node is done, its results are renamed to the model's
names. The emitter has already checked the types.
"""

import dataclasses
from collections.abc import Iterable, Sequence

from kernels.frontend.importing.tensors import KnownTensor
from kernels.ir.graph import Graph, Instruction, Operand, Value


class GraphBuilder:
    """The graph under construction.

    Generated names start with `name_prefix`, which the importer sets for each node. They avoid the `reserved`
    names, which are the model's own.
    """

    def __init__(self, reserved: Iterable[str]) -> None:
        self.name_prefix = ""
        self.run_inputs: list[Value] = []
        self.instructions: list[Instruction] = []
        self._taken = set(reserved)
        self._constants: dict[KnownTensor, Value] = {}
        self._names: dict[KnownTensor, str] = {}

    def add(self, instruction: Instruction, operands: Sequence[Operand]) -> Value:
        """Append `instruction` with these operands and a generated name, and return its result."""
        result = dataclasses.replace(instruction.result, name=self._unique_name(instruction.op))
        self.instructions.append(dataclasses.replace(instruction, operands=tuple(operands), result=result))
        return result

    def constant(self, known: KnownTensor) -> Value:
        """Return the graph constant for a known tensor, adding it on first use."""
        if known not in self._constants:
            name = self._names.get(known) or self._unique_name("constant")
            self._constants[known] = Value(name, known.dtype, known.shape)
        return self._constants[known]

    def name_constant(self, known: KnownTensor, name: str) -> None:
        """Give a known tensor one of the model's names.

        A constant keeps its first name. Each later name becomes a `copy` instruction.
        """
        if known in self._names or known in self._constants:
            self.name_value(self.constant(known), name)
        else:
            self._names[known] = name
            self.constant(known)

    def name_value(self, value: Value, name: str, start: int | None = None) -> Value:
        """Give a value one of the model's names, and return the value that later nodes should read.

        A result of the instructions from index `start` on is renamed in place. Any other value already has a
        name that must stay, so it is copied. Later nodes then read the original, which leaves the copy dead
        unless it is fetched.
        """
        named = dataclasses.replace(value, name=name)
        recent = [] if start is None else self.instructions[start:]
        if all(instruction.result != value for instruction in recent):
            self.instructions.append(Instruction.copy(value, named))
            return value
        self.instructions[start:] = [
            dataclasses.replace(each, result=named)
            if each.result == value
            else each.replace_operands({value: named})
            for each in recent
        ]
        return named

    def sources(self, value: Value) -> tuple[list[Value], list[Instruction]]:
        """Return the run inputs and the instructions that a value depends on."""
        live = Graph((), tuple(self.instructions), (value,)).live_instructions()
        read = {value, *(each for instruction in live for each in instruction.reads)}
        return [each for each in self.run_inputs if each in read], live

    def graph(self, name: str, outputs: Iterable[str]) -> Graph:
        """Return the finished graph, with the named outputs and without dead code."""
        constants = {value.name: known.array.tobytes() for known, value in self._constants.items()}
        inputs = (*self.run_inputs, *self._constants.values())
        return Graph(inputs, tuple(self.instructions), (), name, constants).with_outputs(outputs).pruned()

    def _unique_name(self, word: str) -> str:
        name, count = f"{self.name_prefix}_{word}", 1
        while name in self._taken:
            count += 1
            name = f"{self.name_prefix}_{word}{count}"
        self._taken.add(name)
        return name
