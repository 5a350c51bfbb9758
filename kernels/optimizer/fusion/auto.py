"""The `auto` policy: tries each connected component as one kernel, and cuts only where it must.

Each cut costs a pass over what is being cut, which would be quadratic on a large graph. So a large component
that is not one kernel is taken a window of instructions at a time, from its end. The window grows for as long
as one kernel fills it, so a group's size has no cap.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from kernels.ir.graph import Graph, Instruction, Value
from kernels.optimizer.fusion.legality import FusedGroup, Legality
from kernels.optimizer.fusion.partition import Part, connected_components

# Windows are measured in instructions.
_MIN_WINDOW = 64

# Up to this size, a window also grows to reach a distant value that only one of its groups reads.
_MAX_LOOKBACK_WINDOW = 512


def auto_groups(graph: Graph, legality: Legality) -> list[FusedGroup]:
    """Return the largest groups that `legality` accepts, in an order in which they can run."""
    positions = {instruction.result: number for number, instruction in enumerate(graph)}
    groups = []
    for part in connected_components(_depth_first_order(graph)):
        whole = legality.try_fuse(_in_program_order(part, positions)) if len(part) > _MIN_WINDOW else None
        if isinstance(whole, FusedGroup):
            groups.append(whole)
        else:
            groups += _fuse_by_windows(list(part), positions, legality)
    return groups


def _in_program_order(part: Part, positions: Mapping[Value, int]) -> Part:
    return sorted(part, key=lambda instruction: positions[instruction.result])


def _fuse_by_windows(
    remaining: list[Instruction], positions: Mapping[Value, int], legality: Legality
) -> list[FusedGroup]:
    """Group a component from its end. What a window leaves undecided is tried again in the next."""
    size = _MIN_WINDOW
    final: list[FusedGroup] = []
    while remaining:
        # An op of many operands costs as much to try as a window of that many ops.
        size = max(size, *(2 * len(instruction.operands) for instruction in remaining[-size:]))
        window = remaining[-size:]
        groups = list(legality.split_until_legal(connected_components(_in_program_order(window, positions))))
        if len(window) < len(remaining):
            groups = _final_groups(groups, window, positions, legality.uses)
        done = {instruction.result for fused in groups for instruction in fused.group.instructions}
        remaining[-size:] = [instruction for instruction in window if instruction.result not in done]
        final += reversed(groups)
        # Grow the window while it decides little, and shrink it again afterwards.
        size = size * 2 if len(done) < size // 4 else max(size // 2, _MIN_WINDOW)
    return final[::-1]


def _final_groups(
    groups: Sequence[FusedGroup],
    window: Sequence[Instruction],
    positions: Mapping[Value, int],
    uses: Counter[Value],
) -> list[FusedGroup]:
    """Return the groups that a larger window would not change.

    A group is undecided if it is near the window's start, if it is the only reader of a value computed before
    the window, or if an undecided group reads it.
    """
    inside = {instruction.result for instruction in window}
    undecided = {instruction.result for instruction in window[: len(window) // 8]}
    final = []
    for fused in reversed(groups):
        reads = Counter(value for instruction in fused.group.instructions for value in instruction.reads)
        sole_reader = any(
            value in positions and value not in inside and uses[value] == n for value, n in reads.items()
        )
        near_edge = any(instruction.result in undecided for instruction in fused.group.instructions)
        if near_edge or (sole_reader and len(window) < _MAX_LOOKBACK_WINDOW):
            undecided.update(reads)
        else:
            final.append(fused)
    return final[::-1]


def _depth_first_order(graph: Graph) -> list[Instruction]:
    """Order the instructions so that each value is computed near its reader, and so in the same window.

    The order is depth first from the outputs, deepest operand first.
    """
    producers = {instruction.result: instruction for instruction in graph}
    depths: dict[Value, int] = {}
    for instruction in graph:
        depths[instruction.result] = 1 + max((depths.get(value, 0) for value in instruction.reads), default=0)
    ordered: list[Instruction] = []
    pending = [(value, False) for value in reversed(graph.roots)]
    seen = set(graph.inputs)
    while pending:
        value, ready = pending.pop()
        if ready:
            ordered.append(producers[value])
        elif value not in seen:
            seen.add(value)
            reads = sorted(producers[value].reads, key=lambda read: depths.get(read, 0))
            pending += [(value, True), *((read, False) for read in reads)]
    return ordered
