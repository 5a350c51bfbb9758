"""A Group: the instructions that run as one kernel."""

from dataclasses import dataclass
from functools import cached_property

from kernels.ir.graph import Instruction, Value


@dataclass(frozen=True, repr=False)
class Group:
    """`instructions` are in the graph's order. `results` are the members that are needed outside.

    `steps` are the instructions again, with composed ops spelt out.
    """

    instructions: tuple[Instruction, ...]
    results: tuple[Value, ...]
    decomposed: tuple[Instruction, ...]

    def __repr__(self) -> str:
        return f"Group(members={self.members}, inputs={self.inputs}, outputs={self.outputs})"

    @cached_property
    def operands(self) -> list[Value]:
        """The values that it reads from outside, each once."""
        inside = {instruction.result for instruction in self.instructions}
        reads = (value for instruction in self.instructions for value in instruction.reads)
        return list(dict.fromkeys(value for value in reads if value not in inside))

    @property
    def members(self) -> list[str]:
        return [instruction.result.name for instruction in self.instructions]

    @property
    def inputs(self) -> list[str]:
        return [value.name for value in self.operands]

    @property
    def outputs(self) -> list[str]:
        return [value.name for value in self.results]
