"""A Group: the instructions that run as one kernel."""

from dataclasses import dataclass

from kernels.ir.graph import Instruction, Value


@dataclass(frozen=True)
class Group:
    """`instructions` are in the graph's order. `results` are the members that are needed outside."""

    instructions: tuple[Instruction, ...]
    results: tuple[Value, ...]

    @property
    def operands(self) -> list[Value]:
        """The values that it reads from outside, each once."""
        own = {instruction.result for instruction in self.instructions}
        reads = (value for instruction in self.instructions for value in instruction.reads)
        return list(dict.fromkeys(value for value in reads if value not in own))

    @property
    def members(self) -> list[str]:
        return [instruction.result.name for instruction in self.instructions]

    @property
    def inputs(self) -> list[str]:
        return [value.name for value in self.operands]

    @property
    def outputs(self) -> list[str]:
        return [value.name for value in self.results]
