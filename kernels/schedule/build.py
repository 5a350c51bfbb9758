"""Group to Kernel: gives the last output its axes, and pulls each element back to the group's inputs."""

import itertools
from collections.abc import Callable, Iterator, Mapping

from kernels.ir.graph import Instruction, Literal, Operand, Value
from kernels.ir.ops import OPS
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
    "conv2d": matrices.conv2d,
    "max_pool2d": matrices.pool,
    "avg_pool2d": matrices.pool,
}
_FAMILY_RULES = {"elementwise": movement.elementwise, "reduction": reductions.reduction}

# A value is computed anew at each place that reads it. Past this many, a trip through GM is cheaper.
_MOST_PLACES = 4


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
        axis, start = concat.attributes["axis"], ZERO
        for operand in concat.operands:
            index = [
                self.space.span(f"d{n}", size, keep_unit=n == axis) for n, size in enumerate(operand.shape)
            ]
            node = self.node(operand, Place(tuple(index)))
            index[axis] += start
            yield self.store(concat.result, tuple(index), node, joint=f"d{axis}")
            start += operand.shape[axis]

    def index_for(self, value: Value) -> tuple[Affine, ...]:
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

    def store(self, value: Value, index: tuple[Affine, ...], node: Node, joint: str | None = None) -> Store:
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
                node = self.start(*(next(rule) if node is None else rule.send(node)), running)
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
        family = OPS[instruction.op].family
        reduces = family not in ("elementwise", "movement")
        if reduces and not place.is_plain:
            # Too dear to repeat for each window, product or index, so what they read goes through GM.
            raise Unfusable(next((value for value, own, _ in running if not own.is_plain), operand).name)
        if len(self.built[operand]) >= (1 if reduces else _MOST_PLACES):
            raise Unfusable(operand.name)
        rule = _RULES.get(instruction.op) or _FAMILY_RULES[family]
        running.append((operand, place, rule(self.nodes, instruction, place)))
        return None
