"""Defines the input to scheduling: a group of instructions that are to run as one kernel."""

from __future__ import annotations

from dataclasses import dataclass

from kernels.ir.forking import cached_property
from kernels.ir.graph import Instruction, Value


@dataclass(frozen=True, repr=False)
class Group:
    """The instructions that run as one kernel.

    `members`, `inputs` and `outputs` give names, and are the part that users see.
    """

    # In the graph's order.
    instructions: tuple[Instruction, ...]
    # The values that are needed outside the group.
    results: tuple[Value, ...]
    # The instructions again, with composite ops such as `softmax` replaced by simpler ones.
    decomposed: tuple[Instruction, ...]
    # The name of each sort of whose rows the graph reads only the first few results, and how many those are.
    prefixes: tuple[tuple[str, int], ...] = ()

    def __repr__(self) -> str:
        return f"Group(members={self.members}, inputs={self.inputs}, outputs={self.outputs})"

    @cached_property
    def operands(self) -> list[Value]:
        """The values that the group reads from outside, each once."""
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


class Unfusable(Exception):
    """Raised when a group cannot, or should not, be one kernel. The value `name` must go through GM."""

    def __init__(self, name: str) -> None:
        self.name = name
