"""Ways to divide instructions into parts that can run one after another. None can make a cycle."""

from collections.abc import Collection, Hashable, Sequence

from kernels.ir.graph import Instruction, Value
from kernels.ir.ops import OPS

Part = Sequence[Instruction]


def components(part: Part) -> list[Part]:
    """The sets of instructions that are linked by the values that they read and write.

    An outside value that is only broadcast links just the readers of one shape: others share no loop.
    """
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
    """Two parts, neither empty, such that the value `name` is apart from the ops that it troubles."""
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
    """Sets the last anchor apart. The others keep all that follows from them and not from it."""
    earlier = upstream(part, downstream(part, set(anchors[:-1])) - downstream(part, {anchors[-1]}))
    first = [instruction for instruction in part if instruction.result in earlier]
    second = [instruction for instruction in part if instruction.result not in earlier]
    return first, second


def cut_in_half(part: Part) -> tuple[Part, Part]:
    return part[: len(part) // 2], part[len(part) // 2 :]


def downstream(part: Part, values: set[Value]) -> set[Value]:
    found = set(values)
    for instruction in part:
        if not found.isdisjoint(instruction.reads):
            found.add(instruction.result)
    return found


def upstream(part: Part, values: set[Value]) -> set[Value]:
    found = set(values)
    for instruction in reversed(part):
        if instruction.result in found:
            found.update(instruction.reads)
    return found
