"""Rules for reductions."""

from collections.abc import Sequence

from kernels.ir.dtypes import BOOL, I64, DType
from kernels.ir.graph import Instruction, Number
from kernels.ir.sizes import Shape, dense_strides, product
from kernels.schedule.affine import Affine
from kernels.schedule.kernel import Node
from kernels.schedule.rules.nodes import Nodes
from kernels.schedule.rules.place import Place, Rule
from kernels.schedule.rules.space import flatten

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
    return {"add": 0, "mul": 1, "maximum": dtype.lowest, "minimum": dtype.highest}[function]


def fold(nodes: Nodes, instruction: Instruction, function: str, over: Sequence[Affine], node: Node) -> Node:
    """The reduction of `node`, in its wide dtype."""
    dtype = node.dtype.wide
    start, origin = identity(function, dtype), instruction.result.name
    return nodes.reduce(function, start, dtype, over, origin, nodes.convert(node, dtype))


def average(nodes: Nodes, total: Node, sizes: Shape) -> Node:
    return nodes.map("div", total, nodes.convert(nodes.counter(product(sizes)), total.dtype))


def _sweep(
    nodes: Nodes, shape: Shape, axes: Sequence[int], kept: Sequence[Affine]
) -> tuple[Place, list[Affine]]:
    """The place that runs along `axes` of `shape` and stays at `kept` on the rest, and its spans."""
    index = list(kept)
    for axis in axes:
        index.insert(axis, Affine())
    for axis in axes:
        taken = Place(tuple(index)).axes
        span = nodes.space.existing(shape[axis], taken) or nodes.space.innermost(shape[axis], taken)
        index[axis] = span or nodes.space.fresh(shape[axis], before=index[axis + 1 :])
    return Place(tuple(index)), [index[axis] for axis in axes]


def _without(index: Sequence[Affine], axes: Sequence[int]) -> list[Affine]:
    return [position for axis, position in enumerate(index) if axis not in axes]


def _reduced(nodes: Nodes, instruction: Instruction, place: Place) -> tuple[Place, list[Affine], Shape]:
    shape, axes = instruction.operands[0].shape, instruction.attributes["axis"]
    kept = _without(place.index, axes if instruction.attributes["keepdims"] else ())
    return *_sweep(nodes, shape, axes, kept), tuple(shape[axis] for axis in axes)


def reduction(nodes: Nodes, instruction: Instruction, place: Place) -> Rule:
    sweep, over, sizes = _reduced(nodes, instruction, place)
    node = yield instruction.operands[0], sweep
    if instruction.result.dtype is BOOL:
        node = nodes.convert(node, BOOL)
    total = fold(nodes, instruction, _FUNCTIONS[instruction.op], over, node)
    return nodes.convert(average(nodes, total, sizes) if instruction.op == "mean" else total, node.dtype)


def position_of_extreme(nodes: Nodes, instruction: Instruction, place: Place) -> Rule:
    """The least position that holds the extreme. A NaN is the extreme wherever there is one."""
    sweep, over, sizes = _reduced(nodes, instruction, place)
    node = yield instruction.operands[0], sweep
    node = nodes.convert(node, node.dtype.wide)
    found = nodes.map("eq", node, fold(nodes, instruction, _FUNCTIONS[instruction.op], over, node))
    if node.dtype.is_float:
        found = nodes.map("logical_or", found, nodes.map("isnan", node))
    position = nodes.counter(flatten(over, dense_strides(sizes)))
    candidate = nodes.map("where", found, position, nodes.constant(I64.highest, I64))
    return fold(nodes, instruction, "minimum", over, candidate)


def segment_sum(nodes: Nodes, instruction: Instruction, place: Place) -> Rule:
    operand, axis = instruction.operands[0], instruction.attributes["axis"]
    span = nodes.space.fresh(operand.shape[axis], before=place.index[axis:])
    node = yield operand, Place((*place.index[:axis], span, *place.index[axis + 1 :]), repeated=True)
    member = nodes.map(
        "eq", nodes.table(instruction.attributes["ids"], span), nodes.counter(place.index[axis])
    )
    term = nodes.map("where", member, node, nodes.constant(0, node.dtype))
    return nodes.convert(fold(nodes, instruction, "add", [span], term), node.dtype)
