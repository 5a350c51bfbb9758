"""The rules for matrix products, convolution and pooling: reductions over a shared axis or a window."""

from collections.abc import Sequence

from kernels.ir.dtypes import F32, F64, Number
from kernels.ir.graph import Instruction
from kernels.ir.ops import MAX_POOLS
from kernels.ir.sizes import ONE, Size
from kernels.schedule.affine import Affine, Bound
from kernels.schedule.group import Unfusable
from kernels.schedule.kernel import Node
from kernels.schedule.rules.indexing import DivideAxis, ElementRef, Rule, unravel
from kernels.schedule.rules.movement import read_padded
from kernels.schedule.rules.node_factory import NodeFactory
from kernels.schedule.rules.reductions import average, make_reduce


def matmul(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Sum the products of a row and a column. Batch axes broadcast, and either operand may be a vector."""
    left, right = instruction.operands
    index = list(element.index)
    column = [index.pop()] if len(right.shape) > 1 else []
    row = [index.pop()] if len(left.shape) > 1 else []
    depth = nodes.space.reduction_iterator(left.shape[-1], before=column)
    factors = []
    for operand, matrix_index in ((left, [*row, depth]), (right, [depth, *column])):
        batch_shape = instruction.result.shape[: len(index)]
        batch = ElementRef(tuple(index)).broadcast_from(operand.shape[:-2], batch_shape)
        factors.append((yield operand, ElementRef((*batch.index, *matrix_index), repeated=True)))
    return _sum_of_products(nodes, instruction, [depth], factors)


def convolution(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Sum the products of a filter and the patch under it, over its group's channels and the window."""
    weights = instruction.operands[1]
    filters, channels = weights.shape[:2]
    image, output_channel, *pixel = element.index
    group = _channel_group(instruction, output_channel, filters)
    over = [nodes.space.reduction_iterator(size, before=pixel) for size in weights.shape[1:]]
    channel, *window = over
    patch = yield from _read_window(nodes, instruction, [image, group * channels + channel], pixel, window, 0)
    weight = yield weights, ElementRef((output_channel, *over), repeated=True)
    return _sum_of_products(nodes, instruction, over, [weight, patch])


def pool(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Take the maximum or the mean of a window. Padding counts towards the mean, as zeros."""
    dtype, pixel = instruction.result.dtype, element.index[2:]
    sizes = tuple(map(Size.of, instruction.attributes["window"]))
    window = [nodes.space.reduction_iterator(size, before=pixel) for size in sizes]
    if instruction.op in MAX_POOLS:
        node = yield from _read_window(nodes, instruction, element.index[:2], pixel, window, dtype.lowest)
        return nodes.convert(make_reduce(nodes, instruction, "maximum", window, node), dtype)
    node = yield from _read_window(nodes, instruction, element.index[:2], pixel, window, 0)
    return nodes.convert(average(nodes, make_reduce(nodes, instruction, "add", window, node), sizes), dtype)


def _channel_group(instruction: Instruction, output_channel: Affine, filters: Size) -> Affine:
    """Return the number of the group that an output channel is in, as an affine position.

    That usually needs the channel's axis divided into a group and a member, so it may raise `DivideAxis`.
    """
    groups = instruction.attributes["groups"]
    if groups == 1:
        return Affine()
    per_group = filters // groups
    if per_group.constant == 0:
        return Affine()
    if per_group * groups == filters:
        index = unravel(output_channel, (Size.of(groups), per_group))
        if index is not None:
            return index[0]
    # A symbolic number of filters cannot be proved to divide evenly, so that is checked at run time.
    match output_channel.terms, output_channel.offset.constant:
        case ((axis, step),), 0 if (axis.extent, step) == (filters, ONE):
            raise DivideAxis(axis, per_group)
        case ((group, step), (member, unit)), 0 if (step, member.extent, unit) == (per_group, per_group, ONE):
            return Affine.of(group)
    raise Unfusable(instruction.result.name)


def _read_window(
    nodes: NodeFactory,
    instruction: Instruction,
    outer: Sequence[Affine],
    pixel: Sequence[Affine],
    window: Sequence[Affine],
    fill: Number,
) -> Rule:
    """Read the element of the padded image that lies under `window` when the result is at `pixel`."""
    image, attributes = instruction.operands[0], instruction.attributes
    dilation, padding, sides = attributes["dilation"], attributes["padding"], range(len(window))
    index = [
        pixel[side] * attributes["stride"][side] + window[side] * dilation[side] + -padding[side][0]
        for side in sides
    ]
    bounds = [Bound(index[side], image.shape[2 + side]) for side in sides if any(padding[side])]
    return (yield from read_padded(nodes, image, ElementRef((*outer, *index), repeated=True), bounds, fill))


def _sum_of_products(
    nodes: NodeFactory, instruction: Instruction, over: Sequence[Affine], factors: list[Node]
) -> Node:
    """Return the product's reduction. Floats accumulate in f32, or in f64 if a factor or the result is."""
    result = instruction.result
    total = result.dtype
    if total.is_float:
        total = F64 if F64 in (result.dtype, *(each.dtype for each in factors)) else F32
    return nodes.convert(nodes.reduce("add", 0, total, over, result.name, *factors), result.dtype)
