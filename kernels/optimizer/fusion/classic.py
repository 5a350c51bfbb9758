"""The `classic` policy: the buffer fusion of early MindSpore, for people who know its groups.

A group is a chain that grows backwards from its last op, the head, along first operands.
docs/compiler/fusion.md gives the rules.
"""

import graphlib
from collections import defaultdict
from collections.abc import Iterator

from kernels.ir.graph import Graph, Instruction, Value, count_uses
from kernels.ir.ops import CONVOLUTIONS, OPS
from kernels.optimizer.fusion.partition import Part

# The most elementwise ops at the end of a chain, and before its reduction.
_MAX_EPILOGUE_OPS = 4
_MAX_PROLOGUE_OPS = 3


def classic_parts(graph: Graph) -> list[Part]:
    """Return the policy's groups, ungrouped ops included, in an order in which they can run."""
    grouping = _Grouping(graph)
    for head in grouping.from_outputs():
        if head not in grouping.groups:
            grouping.keep(grouping.grow(head))
    order: graphlib.TopologicalSorter[tuple[int, ...]] = graphlib.TopologicalSorter()
    for number in range(len(graph)):
        group = grouping.group_of(number)
        outside = (producer for producer in grouping.producers(number) if producer not in group)
        order.add(group, *map(grouping.group_of, outside))
    return [[graph[number] for number in sorted(group)] for group in order.static_order()]


def _op_class(instruction: Instruction) -> str:
    """Return an op's class in the policy's rules. A segment op counts as a reduce."""
    if instruction.op in CONVOLUTIONS:
        return "convolution"
    return {"elementwise": "elementwise", "reduction": "reduce"}.get(OPS[instruction.op].family, "opaque")


class _Grouping:
    """The groups found so far. An instruction is identified by its position in the graph."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.positions = {instruction.result: number for number, instruction in enumerate(graph)}
        self.uses = count_uses(graph)
        self.readers: dict[int, list[int]] = defaultdict(list)
        for number in range(len(graph)):
            for producer in self.producers(number):
                self.readers[producer].append(number)
        self.groups: dict[int, tuple[int, ...]] = {}
        # Through a group with two outputs, a path can lead backwards in the graph: in at its head, and out at
        # its other output. For each position, this is the furthest head from which a path can come back to
        # it. It bounds the search for cycles.
        self.furthest = list(range(len(graph)))

    def producers(self, number: int) -> list[int]:
        """Return the instructions whose results this one reads."""
        return [self.positions[value] for value in self.graph[number].reads if value in self.positions]

    def group_of(self, number: int) -> tuple[int, ...]:
        return self.groups.get(number, (number,))

    def from_outputs(self) -> Iterator[int]:
        """Yield the instructions depth first from the outputs, first operands first."""
        seen = set()
        pending = [self.positions[value] for value in reversed(self.graph.roots) if value in self.positions]
        while pending:
            if (number := pending.pop()) not in seen:
                seen.add(number)
                yield number
                pending += reversed(self.producers(number))

    def first_producer(self, number: int) -> int | None:
        """Return the instruction that produces the first operand, if it is in no group yet."""
        operand = next(iter(self.graph[number].operands), None)
        producer = self.positions.get(operand) if isinstance(operand, Value) else None
        return None if producer in self.groups else producer

    def is_a(self, kind: str, number: int | None, any_uses: bool = False) -> bool:
        """Say whether an instruction is of this class and, unless `any_uses`, has exactly one use."""
        if number is None or _op_class(self.graph[number]) != kind:
            return False
        return any_uses or self.uses[self.graph[number].result] == 1

    def grow(self, head: int) -> list[int]:
        """Return the longest chain that the rules allow from `head` backwards, head first."""
        members: list[int] = []
        following: int | None = head

        def take(kind: str, any_uses: bool = False) -> bool:
            nonlocal following
            if following is None or not self.is_a(kind, following, any_uses):
                return False
            members.append(following)
            following = self.first_producer(following)
            return True

        # The head may have any number of uses, and so may its producer if both are elementwise.
        while len(members) < _MAX_EPILOGUE_OPS and take("elementwise", any_uses=len(members) < 2):
            pass
        if len(members) < _MAX_EPILOGUE_OPS and not take("convolution") and take("reduce"):
            for _ in range(_MAX_PROLOGUE_OPS):
                take("elementwise")
        return members

    def keep(self, members: list[int]) -> None:
        """Record a chain as a group, unless it is a single op or would form a cycle."""
        if len(members) < 2 or self.would_form_cycle(members):
            return
        self.groups |= dict.fromkeys(members, tuple(members))
        head, second = members[:2]
        if self.uses[self.graph[second].result] > 1:
            for number in range(second, head):
                self.furthest[number] = max(self.furthest[number], head)

    def would_form_cycle(self, members: list[int]) -> bool:
        """Say whether some path leaves the group and comes back, counting each existing group as one op."""
        # Apart from the head, only the second member can have readers outside the group.
        pending = [reader for reader in self.readers[members[1]] if reader not in members]
        limit = members[0]
        seen: set[int] = set()
        while pending and self.furthest[limit] > limit:
            limit = self.furthest[limit]
        while pending:
            number = pending.pop()
            if number in members:
                return True
            if number not in seen and min(self.group_of(number)) <= limit:
                seen.update(self.group_of(number))
                pending += [reader for member in self.group_of(number) for reader in self.readers[member]]
        return False
