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
from kernels.schedule.rules.nodes import NodeFactory
from kernels.schedule.rules.place import ElementRef, Rule, Unfusable
from kernels.schedule.rules.space import DivideAxis, IterationSpace, flatten

_RULES: Mapping[str, Callable[[NodeFactory, Instruction, ElementRef], Rule]] = {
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
    "argmax": reductions.arg_extreme,
    "argmin": reductions.arg_extreme,
    "segment_sum": reductions.segment_sum,
    "matmul": matrices.matmul,
    **dict.fromkeys(CONVOLUTIONS, matrices.convolution),
    **dict.fromkeys((*MAX_POOLS, *AVERAGE_POOLS), matrices.pool),
}
_FAMILY_RULES = {"elementwise": movement.elementwise, "reduction": reductions.reduction}

# A value is computed anew at each place that reads it. Past this many, a trip through GM is cheaper.
_MAX_POSITIONS = 4

_Index = tuple[Affine, ...]


def tensors_of(group: Group) -> dict[Value, Tensor]:
    """The group's values in GM, under local names, so that equal groups give equal kernels."""
    tensors = {value: Tensor(f"in{n}", value.dtype, "input") for n, value in enumerate(group.operands)}
    return tensors | {
        value: Tensor(f"out{n}", value.dtype, "output") for n, value in enumerate(group.results)
    }


def build_kernel(group: Group, strides: Mapping[str, Shape]) -> Kernel:
    """Raises `Unfusable`, naming a value, if the group cannot be one kernel."""
    divisions: dict[Axis, Size] = {}
    while True:
        try:
            return _KernelBuilder(group, strides, IterationSpace(divisions)).build()
        except DivideAxis as request:
            divisions[request.axis] = request.inner


def _reduces(instruction: Instruction) -> bool:
    return OPS[instruction.op].family not in ("elementwise", "movement")


def _concat_axis_name(concat: Instruction) -> str:
    return f"d{concat.attributes['axis']}"


class _KernelBuilder:
    def __init__(self, group: Group, strides: Mapping[str, Shape], space: IterationSpace) -> None:
        self.group = group
        self.space = space
        self.tensors = tensors_of(group)
        self.nodes = NodeFactory(space, {value: self.tensors[value] for value in group.operands}, strides)
        self.producers = {instruction.result: instruction for instruction in group.decomposed}
        self.built: dict[Value, dict[ElementRef, Node]] = {value: {} for value in self.producers}

    def build(self) -> Kernel:
        *others, last = self.group.results
        if concat := self.concat_to_distribute():
            return self.build_piecewise(concat)
        if self.producers[last].op == "concat":
            stores = list(self.concat_stores(self.producers[last]))
        else:
            index = tuple(self.space.new_iterator(f"d{axis}", size) for axis, size in enumerate(last.shape))
            stores = [self.make_store(last, index, self.evaluate(last, ElementRef(index)))]
        for value in reversed(others):
            index = self.output_index(value)
            stores.insert(0, self.make_store(value, index, self.evaluate(value, ElementRef(index))))
        return Kernel(tuple(self.space.order), tuple(stores))

    def concat_stores(self, concat: Instruction) -> Iterator[Store]:
        for operand, in_piece, whole in self.piece_indices(concat):
            node = self.evaluate(operand, ElementRef(in_piece))
            yield self.make_store(concat.result, whole, node, _concat_axis_name(concat))

    def piece_indices(self, concat: Instruction) -> Iterator[tuple[Operand, _Index, _Index]]:
        """Each operand, with an index that runs over it, and the same elements' index in the result."""
        axis, start = concat.attributes["axis"], ZERO
        for operand in concat.operands:
            sizes = enumerate(operand.shape)
            in_piece = tuple(self.space.new_iterator(f"d{n}", size, keep_unit=n == axis) for n, size in sizes)
            yield operand, in_piece, (*in_piece[:axis], in_piece[axis] + start, *in_piece[axis + 1 :])
            start += operand.shape[axis]

    def concat_to_distribute(self) -> Instruction | None:
        """A concat that elementwise ops lead from to outputs of its shape, as in a rotary embedding."""
        last, steps = self.group.results[-1], self.group.decomposed
        if any(value.shape != last.shape for value in self.group.results) or any(map(_reduces, steps)):
            return None
        wanted = {last}
        for step in (step for step in reversed(steps) if step.result in wanted):
            if step.op == "concat":
                is_short = len(step.operands) <= movement.MAX_PIECES_IN_PLACE
                return step if is_short and step.result != last else None
            if OPS[step.op].family == "elementwise":
                wanted.update(value for value in step.reads if value.shape == last.shape)
        return None

    def build_piecewise(self, concat: Instruction) -> Kernel:
        """Every output is made a piece at a time, so no element is selected, and pieces share their loads."""
        stores = [
            self.make_store(value, index, self.evaluate(value, ElementRef(index)), _concat_axis_name(concat))
            for value in self.group.results
            for _, _, index in self.piece_indices(concat)
        ]
        return Kernel(tuple(self.space.order), tuple(stores))

    def output_index(self, value: Value) -> _Index:
        """Where to store a further output: where it is computed anyway, else along the likeliest axes."""
        same_shape = (other for other in self.built if other.shape == value.shape)
        known = (element for other in itertools.chain([value], same_shape) for element in self.built[other])
        for element in known:
            if element.is_plain and self.space.covers(element.index, value.shape):
                return element.index
        index: list[Affine] = []
        for size in value.shape:
            iterator = self.space.find_iterator(size, ElementRef(tuple(index)).axes)
            if iterator is None:
                raise Unfusable(value.name)
            index.append(iterator)
        return tuple(index)

    def make_store(self, value: Value, index: _Index, node: Node, joint: str | None = None) -> Store:
        if self.producers[value].op == "copy":
            # The store is the copy, so a loaded tile can go straight back out.
            (node,) = node.operands
        over = tuple(axis for position in index for axis, _ in position.terms)
        position = flatten(index, self.nodes.strides_of(value))
        return Store(value.dtype, (node,), self.tensors[value], position, over, joint)

    def evaluate(self, operand: Operand, element: ElementRef) -> Node:
        """Runs the rules, on a stack of its own."""
        stack: list[tuple[Value, ElementRef, Rule]] = []
        node = self.start_rule(operand, element, stack)
        while stack:
            value, element, rule = stack[-1]
            try:
                request = next(rule) if node is None else rule.send(node)
                node = self.start_rule(*request, stack)
            except StopIteration as finished:
                node = self.built[value][element] = finished.value
                stack.pop()
        assert node is not None
        return node

    def start_rule(
        self, operand: Operand, element: ElementRef, stack: list[tuple[Value, ElementRef, Rule]]
    ) -> Node | None:
        """The node, if it is at hand. Otherwise its rule is put on the stack."""
        if isinstance(operand, Literal):
            return self.nodes.constant(operand.number, operand.dtype)
        if operand not in self.producers:
            return self.nodes.load(self.tensors[operand], self.nodes.strides_of(operand), element)
        if element in self.built[operand]:
            return self.built[operand][element]
        instruction = self.producers[operand]
        reduces = _reduces(instruction)
        if reduces and not element.is_plain:
            # Too dear to repeat for each window, product or index, so what they read goes through GM.
            raise Unfusable(next((value for value, wanted, _ in stack if not wanted.is_plain), operand).name)
        if len(self.built[operand]) >= (1 if reduces else _MAX_POSITIONS):
            raise Unfusable(operand.name)
        rule = _RULES.get(instruction.op) or _FAMILY_RULES[OPS[instruction.op].family]
        stack.append((operand, element, rule(self.nodes, instruction, element)))
        return None
