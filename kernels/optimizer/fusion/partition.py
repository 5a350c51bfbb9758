"""Cuts a list of instructions into parts that can run one after another. No cut can make a cycle."""

from collections.abc import Collection, Hashable, Sequence

from kernels.ir.graph import Instruction, Value
from kernels.ir.ops import OPS

# Some of a graph's instructions, each after those whose results it reads.
Part = Sequence[Instruction]


def connected_components(part: Part) -> list[Part]:
    """Return the connected components of a part, where instructions that share a value are connected.

    A value from outside that is only broadcast connects just its readers of one shape. Readers of different
    shapes would share no loop.
    """
    # A union-find forest over the instructions' positions.
    parents = list(range(len(part)))
    first: dict[Hashable, int] = {instruction.result: number for number, instruction in enumerate(part)}
    made = set(first)

    def find_root(number: int) -> int:
        while parents[number] != number:
            parents[number] = parents[parents[number]]
            number = parents[number]
        return number

    for number, instruction in enumerate(part):
        shape, is_elementwise = instruction.result.shape, OPS[instruction.op].family == "elementwise"
        for value in instruction.reads:
            link = (value, shape) if is_elementwise and value not in made and value.shape != shape else value
            parents[find_root(first.setdefault(link, number))] = find_root(number)
    found: dict[int, list[Instruction]] = {}
    for number, instruction in enumerate(part):
        found.setdefault(find_root(number), []).append(instruction)
    return list(found.values())


def cut_at(part: Part, name: str, needed_outside: Collection[Value]) -> tuple[Part, Part]:
    """Cut a part in two, so that the value `name` is not in one kernel with its readers.

    The second part takes those readers, whatever they need that the value does not, and all that follows. If
    nothing in the part reads the value, the second part is the value and what only it needs. A cut that would
    leave a side empty falls back to `cut_in_half`, so there is always progress.
    """
    named = {instruction.result for instruction in part if instruction.result.name == name}
    below = downstream(part, named) - named
    if below:
        later = downstream(part, upstream(part, below) - upstream(part, named))
    else:
        others = {i.result for i in part if i.result in needed_outside} - named
        later = upstream(part, named) - upstream(part, others)
    first = [instruction for instruction in part if instruction.result not in later]
    second = [instruction for instruction in part if instruction.result in later]
    return (first, second) if first and second else cut_in_half(part)


def cut_off_last(part: Part, anchors: Sequence[Value]) -> tuple[Part, Part]:
    """Cut a part in two, between the last of `anchors` and the others.

    The first part keeps all that depends on the other anchors and not on the last, such as their epilogues.
    """
    earlier = upstream(part, downstream(part, set(anchors[:-1])) - downstream(part, {anchors[-1]}))
    first = [instruction for instruction in part if instruction.result in earlier]
    second = [instruction for instruction in part if instruction.result not in earlier]
    return first, second


def cut_in_half(part: Part) -> tuple[Part, Part]:
    """Cut a part at its middle instruction."""
    return part[: len(part) // 2], part[len(part) // 2 :]


def downstream(part: Part, values: set[Value]) -> set[Value]:
    """Return `values`, and every result in the part that depends on one of them."""
    found = set(values)
    for instruction in part:
        if not found.isdisjoint(instruction.reads):
            found.add(instruction.result)
    return found


def upstream(part: Part, values: set[Value]) -> set[Value]:
    """Return `values`, and every value that the part computes them from."""
    found = set(values)
    for instruction in reversed(part):
        if instruction.result in found:
            found.update(instruction.reads)
    return found
