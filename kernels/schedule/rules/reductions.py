"""The rules for reductions along axes: sums and extremes, their positions, and segment sums."""

from collections.abc import Sequence

from kernels.ir.dtypes import BOOL, I64, DType, Number
from kernels.ir.graph import Instruction
from kernels.ir.sizes import Shape, dense_strides, product
from kernels.schedule.affine import Affine
from kernels.schedule.kernel import Node
from kernels.schedule.rules.indexing import ElementRef, Rule, flatten
from kernels.schedule.rules.node_factory import NodeFactory

# The elementwise function that combines two values, for each reduction op.
_FUNCTIONS = {
    "sum": "add",
    "mean": "add",
    "prod": "mul",
    "max": "maximum",
    "min": "minimum",
    "argmax": "maximum",
    "argmin": "minimum",
    "any": "maximum",
    "all": "minimum",
}


def identity(function: str, dtype: DType) -> Number:
    """Return the value that a reduction with this function starts from."""
    return {"add": 0, "mul": 1, "maximum": dtype.lowest, "minimum": dtype.highest}[function]


def make_reduce(
    nodes: NodeFactory, instruction: Instruction, function: str, over: Sequence[Affine], node: Node
) -> Node:
    """Return the reduction of `node` along `over`, accumulated in the node's wide dtype."""
    dtype = node.dtype.wide
    start, origin = identity(function, dtype), instruction.result.name
    return nodes.reduce(function, start, dtype, over, origin, nodes.convert(node, dtype))


def average(nodes: NodeFactory, total: Node, sizes: Shape) -> Node:
    """Return a total divided by the number of elements in `sizes`."""
    return nodes.map("div", total, nodes.convert(nodes.counter(product(sizes)), total.dtype))


def _iterate_over(
    nodes: NodeFactory, shape: Shape, axes: Sequence[int], kept: Sequence[Affine]
) -> tuple[ElementRef, list[Affine]]:
    """Return the element that runs along `axes` of `shape`, and the iterators of those axes.

    The other dimensions stay at `kept`. Existing iterators are reused where possible, so that loads are
    shared.
    """
    index = list(kept)
    for axis in axes:
        index.insert(axis, Affine())
    for axis in axes:
        taken = ElementRef(tuple(index)).axes
        index[axis] = (
            nodes.space.find_iterator(shape[axis], taken)
            or nodes.space.find_innermost(shape[axis], taken)
            or nodes.space.reduction_iterator(shape[axis], before=index[axis + 1 :])
        )
    return ElementRef(tuple(index)), [index[axis] for axis in axes]


def _without(index: Sequence[Affine], axes: Sequence[int]) -> list[Affine]:
    return [position for axis, position in enumerate(index) if axis not in axes]


def _reduction_domain(
    nodes: NodeFactory, instruction: Instruction, element: ElementRef
) -> tuple[ElementRef, list[Affine], Shape]:
    """Return the operand's element that a reduction reads, and the reduced iterators and extents."""
    shape, axes = instruction.operands[0].shape, instruction.attributes["axis"]
    kept = _without(element.index, axes if instruction.attributes["keepdims"] else ())
    return *_iterate_over(nodes, shape, axes, kept), tuple(shape[axis] for axis in axes)


def reduction(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Reduce the operand along the op's axes. A mean is a sum and a division."""
    source, over, sizes = _reduction_domain(nodes, instruction, element)
    node = yield instruction.operands[0], source
    if instruction.result.dtype is BOOL:
        node = nodes.convert(node, BOOL)
    total = make_reduce(nodes, instruction, _FUNCTIONS[instruction.op], over, node)
    return nodes.convert(average(nodes, total, sizes) if instruction.op == "mean" else total, node.dtype)


def arg_extreme(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Find the first position of the maximum or minimum, as two reductions: the extreme, then its position.

    A NaN is the extreme wherever there is one.
    """
    source, over, sizes = _reduction_domain(nodes, instruction, element)
    node = yield instruction.operands[0], source
    node = nodes.convert(node, node.dtype.wide)
    found = nodes.map("eq", node, make_reduce(nodes, instruction, _FUNCTIONS[instruction.op], over, node))
    if node.dtype.is_float:
        found = nodes.map("logical_or", found, nodes.map("isnan", node))
    position = nodes.counter(flatten(over, dense_strides(sizes)))
    candidate = nodes.map("where", found, position, nodes.constant(I64.highest, I64))
    return make_reduce(nodes, instruction, "minimum", over, candidate)


def segment_sum(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Sum the whole axis for each segment, with the elements of other segments masked to zero."""
    operand, axis = instruction.operands[0], instruction.attributes["axis"]
    iterator = nodes.space.reduction_iterator(operand.shape[axis], before=element.index[axis:])
    index = (*element.index[:axis], iterator, *element.index[axis + 1 :])
    node = yield operand, ElementRef(index, repeated=True)
    member = nodes.map(
        "eq", nodes.table(instruction.attributes["ids"], iterator), nodes.counter(element.index[axis])
    )
    term = nodes.map("where", member, node, nodes.constant(0, node.dtype))
    return nodes.convert(make_reduce(nodes, instruction, "add", [iterator], term), node.dtype)
