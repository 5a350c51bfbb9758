"""Group to Kernel: gives the last output its axes, and pulls each element back to the group's inputs."""

import itertools
from collections.abc import Callable, Iterator, Mapping

from kernels.ir.graph import Instruction, Literal, Operand, Value
from kernels.ir.ops import AVERAGE_POOLS, CONVOLUTIONS, MAX_POOLS, OPS
from kernels.ir.sizes import ZERO, Shape, Size
from kernels.schedule.affine import Affine, Axis
from kernels.schedule.group import Group
from kernels.schedule.kernel import Kernel, Node, Store, Tensor
from kernels.schedule.rules import matrices, movement, reductions
from kernels.schedule.rules.nodes import Nodes
from kernels.schedule.rules.place import Place, Rule, Unfusable
from kernels.schedule.rules.space import Refine, Space, flatten

_RULES: Mapping[str, Callable[[Nodes, Instruction, Place], Rule]] = {
    "cast": movement.cast,
    "arange": movement.arange,
    "as_shape": movement.as_shape,
    "broadcast": movement.broadcast,
    "transpose": movement.transpose,
    "slice": movement.slice_,
    "reshape": movement.reshape,
    "pad": movement.pad,
    "concat": movement.concat,
    "gather": movement.gather,
    "argmax": reductions.position_of_extreme,
    "argmin": reductions.position_of_extreme,
    "segment_sum": reductions.segment_sum,
    "matmul": matrices.matmul,
    **dict.fromkeys(CONVOLUTIONS, matrices.convolution),
    **dict.fromkeys((*MAX_POOLS, *AVERAGE_POOLS), matrices.pool),
}
_FAMILY_RULES = {"elementwise": movement.elementwise, "reduction": reductions.reduction}

# A value is computed anew at each place that reads it. Past this many, a trip through GM is cheaper.
_MOST_PLACES = 4

_Index = tuple[Affine, ...]


def tensors_of(group: Group) -> dict[Value, Tensor]:
    """The group's values in GM, under local names, so that equal groups give equal kernels."""
    tensors = {value: Tensor(f"in{n}", value.dtype, "input") for n, value in enumerate(group.operands)}
    return tensors | {
        value: Tensor(f"out{n}", value.dtype, "output") for n, value in enumerate(group.results)
    }


def build_kernel(group: Group, strides: Mapping[str, Shape]) -> Kernel:
    """Raises `Unfusable`, naming a value, if the group cannot be one kernel."""
    refinements: dict[Axis, Size] = {}
    while True:
        try:
            return _Builder(group, strides, Space(refinements)).kernel()
        except Refine as refine:
            refinements[refine.axis] = refine.inner


def _reduces(instruction: Instruction) -> bool:
    return OPS[instruction.op].family not in ("elementwise", "movement")


def _joint(concat: Instruction) -> str:
    return f"d{concat.attributes['axis']}"


class _Builder:
    def __init__(self, group: Group, strides: Mapping[str, Shape], space: Space) -> None:
        self.group = group
        self.space = space
        self.tensors = tensors_of(group)
        self.nodes = Nodes(space, {value: self.tensors[value] for value in group.operands}, strides)
        self.makers = {instruction.result: instruction for instruction in group.steps}
        self.built: dict[Value, dict[Place, Node]] = {value: {} for value in self.makers}

    def kernel(self) -> Kernel:
        *others, last = self.group.results
        if concat := self.concat_to_follow():
            return self.by_pieces(concat)
        if self.makers[last].op == "concat":
            stores = list(self.pieces(self.makers[last]))
        else:
            index = tuple(self.space.span(f"d{axis}", size) for axis, size in enumerate(last.shape))
            stores = [self.store(last, index, self.node(last, Place(index)))]
        for value in reversed(others):
            index = self.index_for(value)
            stores.insert(0, self.store(value, index, self.node(value, Place(index))))
        return Kernel(tuple(self.space.order), tuple(stores))

    def pieces(self, concat: Instruction) -> Iterator[Store]:
        for operand, own, whole in self.places_of_pieces(concat):
            yield self.store(concat.result, whole, self.node(operand, Place(own)), _joint(concat))

    def places_of_pieces(self, concat: Instruction) -> Iterator[tuple[Operand, _Index, _Index]]:
        """Each operand, with an index that runs over it, and the same elements' index in the result."""
        axis, start = concat.attributes["axis"], ZERO
        for operand in concat.operands:
            sizes = enumerate(operand.shape)
            own = tuple(self.space.span(f"d{n}", size, keep_unit=n == axis) for n, size in sizes)
            yield operand, own, (*own[:axis], own[axis] + start, *own[axis + 1 :])
            start += operand.shape[axis]

    def concat_to_follow(self) -> Instruction | None:
        """A concat that elementwise ops lead from to outputs of its shape, as in a rotary embedding."""
        last, steps = self.group.results[-1], self.group.steps
        if any(value.shape != last.shape for value in self.group.results) or any(map(_reduces, steps)):
            return None
        wanted = {last}
        for step in (step for step in reversed(steps) if step.result in wanted):
            if step.op == "concat":
                is_short = len(step.operands) <= movement.MOST_PIECES_IN_PLACE
                return step if is_short and step.result != last else None
            if OPS[step.op].family == "elementwise":
                wanted.update(value for value in step.reads if value.shape == last.shape)
        return None

    def by_pieces(self, concat: Instruction) -> Kernel:
        """Every output is made a piece at a time, so no element is selected, and pieces share their loads."""
        stores = [
            self.store(value, index, self.node(value, Place(index)), _joint(concat))
            for value in self.group.results
            for _, _, index in self.places_of_pieces(concat)
        ]
        return Kernel(tuple(self.space.order), tuple(stores))

    def index_for(self, value: Value) -> _Index:
        """Where to store a further output: where it is computed anyway, else along the likeliest axes."""
        alike = (other for other in self.built if other.shape == value.shape)
        for place in (place for other in itertools.chain([value], alike) for place in self.built[other]):
            if place.is_plain and self.space.covers(place.index, value.shape):
                return place.index
        index: list[Affine] = []
        for size in value.shape:
            span = self.space.existing(size, Place(tuple(index)).axes)
            if span is None:
                raise Unfusable(value.name)
            index.append(span)
        return tuple(index)

    def store(self, value: Value, index: _Index, node: Node, joint: str | None = None) -> Store:
        if self.makers[value].op == "copy":
            # The store is the copy, so a loaded tile can go straight back out.
            (node,) = node.operands
        over = tuple(axis for position in index for axis, _ in position.terms)
        position = flatten(index, self.nodes.strides_of(value))
        return Store(value.dtype, (node,), self.tensors[value], position, over, joint)

    def node(self, operand: Operand, place: Place) -> Node:
        """Runs the rules, on a stack of its own."""
        running: list[tuple[Value, Place, Rule]] = []
        node = self.start(operand, place, running)
        while running:
            value, place, rule = running[-1]
            try:
                request = next(rule) if node is None else rule.send(node)
                node = self.start(*request, running)
            except StopIteration as finished:
                node = self.built[value][place] = finished.value
                running.pop()
        assert node is not None
        return node

    def start(self, operand: Operand, place: Place, running: list[tuple[Value, Place, Rule]]) -> Node | None:
        """The node, if it is at hand. Otherwise its rule is put on the stack."""
        if isinstance(operand, Literal):
            return self.nodes.constant(operand.number, operand.dtype)
        if operand not in self.makers:
            return self.nodes.load(self.tensors[operand], self.nodes.strides_of(operand), place)
        if place in self.built[operand]:
            return self.built[operand][place]
        instruction = self.makers[operand]
        reduces = _reduces(instruction)
        if reduces and not place.is_plain:
            # Too dear to repeat for each window, product or index, so what they read goes through GM.
            raise Unfusable(next((value for value, own, _ in running if not own.is_plain), operand).name)
        if len(self.built[operand]) >= (1 if reduces else _MOST_PLACES):
            raise Unfusable(operand.name)
        rule = _RULES.get(instruction.op) or _FAMILY_RULES[OPS[instruction.op].family]
        running.append((operand, place, rule(self.nodes, instruction, place)))
        return None
