"""The `auto` policy: tries all that is connected as one kernel, and cuts only where it must.

Each cut costs a pass over what is being cut, so a large graph is taken a window at a time from its end.
A window grows for as long as one kernel fills it, so a group has no cap.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from kernels.ir.graph import Graph, Instruction, Value
from kernels.optimizer.fusion.legality import Fused, Legality
from kernels.optimizer.fusion.partition import Part, components

_SMALLEST_WINDOW = 64

# Up to this size a window also grows to reach a far-off value that only it reads.
_PATIENT_WINDOW = 512


def auto_groups(graph: Graph, legality: Legality) -> list[Fused]:
    written = {instruction.result: number for number, instruction in enumerate(graph)}
    groups = []
    for part in components(_chains_together(graph)):
        whole = legality.attempt(_as_written(part, written)) if len(part) > _SMALLEST_WINDOW else None
        groups += [whole] if isinstance(whole, Fused) else _by_windows(list(part), written, legality)
    return groups


def _as_written(part: Part, written: Mapping[Value, int]) -> Part:
    return sorted(part, key=lambda instruction: written[instruction.result])


def _by_windows(
    remaining: list[Instruction], written: Mapping[Value, int], legality: Legality
) -> list[Fused]:
    size = _SMALLEST_WINDOW
    settled: list[Fused] = []
    while remaining:
        # An op of many operands costs as much to try as a window of that many ops.
        size = max(size, *(2 * len(instruction.operands) for instruction in remaining[-size:]))
        window = remaining[-size:]
        groups = list(legality.settle(components(_as_written(window, written))))
        if len(window) < len(remaining):
            groups = _finished(groups, window, written, legality.uses)
        done = {instruction.result for fused in groups for instruction in fused.group.instructions}
        remaining[-size:] = [instruction for instruction in window if instruction.result not in done]
        settled += reversed(groups)
        size = size * 2 if len(done) < size // 4 else max(size // 2, _SMALLEST_WINDOW)
    return settled[::-1]


def _finished(
    groups: Sequence[Fused], window: Sequence[Instruction], made: Mapping[Value, int], uses: Counter[Value]
) -> list[Fused]:
    """The groups that the window's edge cannot have cut short, and whose readers are all finished too."""
    inside = {instruction.result for instruction in window}
    unsure = {instruction.result for instruction in window[: len(window) // 8]}
    finished = []
    for fused in reversed(groups):
        reads = Counter(value for instruction in fused.group.instructions for value in instruction.reads)
        alone = any(value in made and value not in inside and uses[value] == n for value, n in reads.items())
        near_edge = any(instruction.result in unsure for instruction in fused.group.instructions)
        if near_edge or (alone and len(window) < _PATIENT_WINDOW):
            unsure.update(reads)
        else:
            finished.append(fused)
    return finished[::-1]


def _chains_together(graph: Graph) -> list[Instruction]:
    """Depth first from the outputs, the deepest operand first, so that a value is made near its reader."""
    makers = {instruction.result: instruction for instruction in graph}
    depths: dict[Value, int] = {}
    for instruction in graph:
        depths[instruction.result] = 1 + max((depths.get(value, 0) for value in instruction.reads), default=0)
    ordered: list[Instruction] = []
    pending = [(value, False) for value in reversed(graph.roots)]
    seen = set(graph.inputs)
    while pending:
        value, ready = pending.pop()
        if ready:
            ordered.append(makers[value])
        elif value not in seen:
            seen.add(value)
            reads = sorted(makers[value].reads, key=lambda read: depths.get(read, 0))
            pending += [(value, True), *((read, False) for read in reads)]
    return ordered
