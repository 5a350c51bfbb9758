"""Analyses what a graph does with each value, so that test data can be chosen to suit it.

`Dataflow` answers forward questions about def-use chains, such as whether an input reaches a sum.
`analyse_usage` is a backward dataflow analysis: it summarises in a `Usage` everything that happens to a value
on its way to the outputs.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator

from kernels.check.movement import is_rearrangement
from kernels.ir.graph import Graph, Instruction, Operand, Value

# An instruction, and the position of a value among its operands.
Use = tuple[Instruction, int]


class Dataflow:
    """The def-use chains of a graph's live instructions. `readers` has the uses of each operand."""

    def __init__(self, graph: Graph) -> None:
        self.instructions = graph.live_instructions()
        self._producers = {each.result: each for each in self.instructions}
        self.readers: dict[Operand, list[Use]] = defaultdict(list)
        for instruction in self.instructions:
            for position, operand in enumerate(instruction.operands):
                self.readers[operand].append((instruction, position))

    def first_uses(
        self, value: Value, looks_through: Callable[[Instruction, int], bool] = is_rearrangement
    ) -> Iterator[Use]:
        """Yield the first use on each path from `value`, skipping those that `looks_through` accepts.

        By default it looks through reshapes, casts and other rearrangements.
        """
        pending, seen = [value], {value}
        while pending:
            for instruction, position in self.readers[pending.pop(0)]:
                if not looks_through(instruction, position):
                    yield instruction, position
                elif instruction.result not in seen:
                    seen.add(instruction.result)
                    pending.append(instruction.result)

    def reaches(self, value: Value, ops: Container[str], blocked_by: Container[str] = ()) -> bool:
        """Return whether some path from `value` leads to one of `ops` and through none of `blocked_by`."""
        uses = self.first_uses(value, lambda each, _: each.op not in ops and each.op not in blocked_by)
        return any(instruction.op in ops for instruction, _ in uses)

    def origin(self, operand: Operand) -> Operand | Instruction:
        """Return the input, the literal or the instruction that `operand` is a rearrangement of."""
        while (producer := self._producers.get(operand)) is not None:  # type: ignore[arg-type]
            if not producer.operands or not is_rearrangement(producer):
                return producer
            operand = producer.operands[0]
        return operand
