"""Builds a `Kernel` from a `Group`, by substituting each op into the ops that read it.

There is no template for any pattern of ops. The builder gives the last output one axis for each dimension,
and asks for the element at those axes. The rule for the op that produces it (see `rules/`) asks for elements
of its operands in turn, and so on back to the group's inputs, which become loads.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping

from kernels.ir.graph import Instruction, Literal, Operand, Value
from kernels.ir.ops import AVERAGE_POOLS, CONVOLUTIONS, MAX_POOLS, OPS
from kernels.ir.sizes import ZERO, Shape, Size
from kernels.schedule.affine import Affine, Axis
from kernels.schedule.group import Group, Unfusable
from kernels.schedule.kernel import Kernel, Lookup, Node, Store, Tensor
from kernels.schedule.rules import matrices, movement, reductions, rows
from kernels.schedule.rules.indexing import DivideAxis, ElementRef, IterationSpace, Rule, flatten
from kernels.schedule.rules.node_factory import NodeFactory

# An op that is not listed here takes the rule of its family.
_RULES: Mapping[str, Callable[[NodeFactory, Instruction, ElementRef], Rule]] = {
    "cast": movement.cast,
    "bitcast": movement.bitcast,
    "arange": movement.arange,
    "as_shape": movement.as_shape,
    "broadcast": movement.broadcast,
    "transpose": movement.transpose,
    "slice": movement.slice_,
    "reshape": movement.reshape,
    "pad": movement.pad,
    "concat": movement.concat,
    "gather": movement.gather,
    "take_along_axis": movement.gather,
    "sort": rows.sort,
    "argmax": reductions.arg_extreme,
    "argmin": reductions.arg_extreme,
    "segment_sum": reductions.segment_sum,
    "matmul": matrices.matmul,
    **dict.fromkeys(CONVOLUTIONS, matrices.convolution),
    **dict.fromkeys((*MAX_POOLS, *AVERAGE_POOLS), matrices.pool),
}
_FAMILY_RULES = {"elementwise": movement.elementwise, "reduction": reductions.reduction, "scan": rows.scan}

# A value is recomputed at each position where it is read. Past this many, a trip through GM is cheaper.
_MAX_POSITIONS = 4

_Index = tuple[Affine, ...]


def kernel_tensors(group: Group) -> dict[Value, Tensor]:
    """Map the group's inputs and outputs to the kernel's tensors.

    The tensors are named `in0`, `out0` and so on, so that groups that differ only in names give equal
    kernels.
    """
    tensors = {value: Tensor(f"in{n}", value.dtype, "input") for n, value in enumerate(group.operands)}
    return tensors | {
        value: Tensor(f"out{n}", value.dtype, "output") for n, value in enumerate(group.results)
    }


def build_kernel(group: Group, strides: Mapping[str, Shape]) -> Kernel:
    """Return the kernel that computes a group. `strides` covers the values that are not dense.

    Raise `Unfusable`, naming the value to cut at, if the group cannot be one kernel.
    """
    divisions: dict[Axis, Size] = {}
    while True:
        try:
            return _KernelBuilder(group, strides, IterationSpace(divisions)).build()
        except DivideAxis as request:
            # Nodes already made refer to the undivided axis, so start again.
            divisions[request.axis] = request.inner


def _reduces(instruction: Instruction) -> bool:
    return OPS[instruction.op].family not in ("elementwise", "movement")


def _concat_axis_name(concat: Instruction) -> str:
    return f"d{concat.attributes['axis']}"


class _KernelBuilder:
    """One attempt at building a kernel. `DivideAxis` abandons it."""

    def __init__(self, group: Group, strides: Mapping[str, Shape], space: IterationSpace) -> None:
        self.group = group
        self.space = space
        self.tensors = kernel_tensors(group)
        inputs = {value: self.tensors[value] for value in group.operands}
        self.nodes = NodeFactory(space, inputs, strides, group.prefixes)
        self.producers = {instruction.result: instruction for instruction in group.decomposed}
        # The nodes made so far: for each value of the group, one for each element that was asked for.
        self.built: dict[Value, dict[ElementRef, Node]] = {value: {} for value in self.producers}

    def build(self) -> Kernel:
        """Return the kernel. The last output sets the axes, and the other outputs must reuse them."""
        *others, last = self.group.results
        if scatter := next((each for each in self.group.decomposed if each.op == "scatter"), None):
            return self.build_scatter(scatter)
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
        kernel = Kernel(tuple(self.space.order), tuple(stores))
        rows.require_plain_rows(kernel)
        return kernel

    def build_scatter(self, scatter: Instruction) -> Kernel:
        """Return the kernel of a scatter: a store of `x`, and one of the updates over it.

        Nothing can read its result before both are done, so that must be the group's only one.
        """
        result, axis = scatter.result, scatter.attributes["axis"]
        if self.group.results != (result,):
            raise Unfusable(result.name)
        if costly := [each for each in self.group.decomposed if _reduces(each) and each is not scatter]:
            raise Unfusable(costly[-1].result.name)
        x, indices, updates = scatter.operands
        index = tuple(self.space.new_iterator(f"d{number}", size) for number, size in enumerate(result.shape))
        before, after = index[:axis], index[axis + 1 :]
        each_index = self.space.reduction_iterator(indices.shape[0], before=after)
        if len(each_index.terms) > 1:
            # Tiles of two axes would take the indices out of order.
            raise Unfusable(next(each.name for each in scatter.reads[::-1] if each in self.producers))
        copy = self.make_store(result, index, self.evaluate(x, ElementRef(index)))
        update = ElementRef((*before, each_index, *after))
        operands = self.evaluate(updates, update), self.evaluate(indices, ElementRef((each_index,)))
        strides = self.nodes.strides_of(result)
        writes = Store(
            result.dtype,
            operands,
            copy.tensor,
            flatten((*before, Affine(), *after), strides),
            tuple(own for position in update.index for own, _ in position.terms),
            lookup=Lookup(result.shape[axis], strides[axis]),
            along=next((own.name for own in each_index.axes), None),
            adds=scatter.attributes["combine"] == "add",
        )
        return Kernel(tuple(self.space.order), (copy, writes))

    def concat_stores(self, concat: Instruction) -> Iterator[Store]:
        """Yield a store for each piece of a concat that is the group's last output."""
        for operand, in_piece, whole in self.piece_indices(concat):
            node = self.evaluate(operand, ElementRef(in_piece))
            yield self.make_store(concat.result, whole, node, _concat_axis_name(concat))

    def piece_indices(self, concat: Instruction) -> Iterator[tuple[Operand, _Index, _Index]]:
        """Yield each operand of a concat, an index that runs over it, and that index in the result."""
        axis, start = concat.attributes["axis"], ZERO
        for operand in concat.operands:
            sizes = enumerate(operand.shape)
            in_piece = tuple(self.space.new_iterator(f"d{n}", size, keep_unit=n == axis) for n, size in sizes)
            yield operand, in_piece, (*in_piece[:axis], in_piece[axis] + start, *in_piece[axis + 1 :])
            start += operand.shape[axis]

    def concat_to_distribute(self) -> Instruction | None:
        """Return a short concat that only elementwise ops separate from the last output, if there is one.

        A rotary embedding has one. All outputs must have the same shape, and the group must not reduce.
        """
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
        """Return a kernel that computes every output one piece of the concat at a time.

        No element then needs a select to find its piece, and the pieces can share their loads.
        """
        stores = [
            self.make_store(value, index, self.evaluate(value, ElementRef(index)), _concat_axis_name(concat))
            for value in self.group.results
            for _, _, index in self.piece_indices(concat)
        ]
        return Kernel(tuple(self.space.order), tuple(stores))

    def output_index(self, value: Value) -> _Index:
        """Return the index at which to store an output other than the last.

        Prefer an index where it, or a value of its shape, is computed anyway. Otherwise take any axes of the
        right extents, and raise `Unfusable` if there are none.
        """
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

    def make_store(self, value: Value, index: _Index, node: Node, concat_axis: str | None = None) -> Store:
        if self.producers[value].op == "copy":
            # The store is the copy, so a loaded tile can go straight back out.
            (node,) = node.operands
        over = tuple(axis for position in index for axis, _ in position.terms)
        position = flatten(index, self.nodes.strides_of(value))
        return Store(value.dtype, (node,), self.tensors[value], position, over, concat_axis)

    def evaluate(self, operand: Operand, element: ElementRef) -> Node:
        """Return the node for one element of an operand, running all the rules that it needs.

        The rules run on an explicit stack, so that a long chain of ops cannot overflow Python's.
        """
        stack: list[tuple[Value, ElementRef, Rule]] = []
        node = self.start_rule(operand, element, stack)
        while stack:
            value, element, rule = stack[-1]
            try:
                # Without a node, the rule on top has only just been pushed.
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
        """Return the element's node if it needs no rule. Otherwise push its rule, and return None."""
        if isinstance(operand, Literal):
            return self.nodes.constant(operand.number, operand.dtype)
        if operand not in self.producers:
            return self.nodes.load(self.tensors[operand], self.nodes.strides_of(operand), element)
        if element in self.built[operand]:
            return self.built[operand][element]
        instruction = self.producers[operand]
        reduces = _reduces(instruction)
        if reduces and not element.is_plain:
            # A reduction costs too much to repeat for each window, product or index. Cut at the first value
            # that is read in such a way.
            raise Unfusable(next((value for value, wanted, _ in stack if not wanted.is_plain), operand).name)
        if len(self.built[operand]) >= (1 if reduces else _MAX_POSITIONS):
            raise Unfusable(operand.name)
        rule = _RULES.get(instruction.op) or _FAMILY_RULES[OPS[instruction.op].family]
        stack.append((operand, element, rule(self.nodes, instruction, element)))
        return None
