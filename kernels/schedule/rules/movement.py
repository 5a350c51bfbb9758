"""The rules for ops that do not reduce: elementwise ops, views, padding, concat and gather.

A view makes no node. It only translates the wanted element into an element of its operand.
"""

import dataclasses
from collections.abc import Iterable

from kernels.ir.dtypes import Number
from kernels.ir.graph import Instruction, Operand, Value
from kernels.ir.ops import OPS
from kernels.ir.shapes import slice_range
from kernels.ir.sizes import ONE, ZERO, Size, dense_strides
from kernels.schedule.affine import Affine, Bound
from kernels.schedule.group import Unfusable
from kernels.schedule.kernel import Load, Node, postorder
from kernels.schedule.rules.indexing import ElementRef, Indirection, Rule, flatten, unravel
from kernels.schedule.rules.node_factory import NodeFactory

# Each piece of a fused concat costs either a select over the whole result, or a copy of its readers' ops.
MAX_PIECES_IN_PLACE = 4


def elementwise(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Apply an op to the broadcast elements of its operands.

    A float attribute becomes one more operand. Any other that differs from its default picks a variant of the
    op's C function.
    """
    operands: list[Node] = []
    for operand in instruction.operands:
        operands.append((yield operand, element.broadcast_from(operand.shape, instruction.result.shape)))
    variant = ""
    for name, value in instruction.attributes.items():
        if isinstance(value, float):
            operands.append(nodes.constant(value, instruction.result.dtype.wide))
        elif value != OPS[instruction.op].attributes[name]:
            variant += f"_{value}"
    return nodes.map(instruction.op, *operands, variant=variant)


def cast(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Convert the same element of the operand."""
    return nodes.convert((yield instruction.operands[0], element), instruction.result.dtype)


def bitcast(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Reinterpret the same element of the operand."""
    return nodes.bitcast((yield instruction.operands[0], element), instruction.result.dtype)


def arange(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Compute the element from its own position."""
    if element.indirection:
        raise Unfusable(instruction.result.name)
    # It reads no operand, but a rule must be a generator.
    yield from ()
    return nodes.counter(element.index[0] * instruction.attributes["step"] + instruction.attributes["start"])


def as_shape(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Read the same element of the operand."""
    return (yield instruction.operands[0], element)


def broadcast(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Read the operand's element, ignoring the axes that it is repeated along."""
    operand = instruction.operands[0]
    return (yield operand, element.broadcast_from(operand.shape, instruction.result.shape))


def transpose(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Read the operand at the permuted index."""
    axes = instruction.attributes["axes"]
    index = (element.index[axes.index(dimension)] for dimension in range(len(axes)))
    indirect = axes[element.indirection.dimension] if element.indirection else None
    return (yield instruction.operands[0], element.with_index(index, indirect))


def slice_(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Read the operand at `start + step * position` along each sliced axis."""
    operand = instruction.operands[0]
    positions = enumerate(element.index)
    index: list[Affine] = []
    indirect, indirect_step = None, ONE
    for entry in instruction.attributes["index"]:
        if entry is None:
            next(positions)
        elif isinstance(entry, int):
            index.append(Affine() + (operand.shape[len(index)] if entry < 0 else 0) + entry)
        else:
            dimension, position = next(positions)
            if element.indirection and element.indirection.dimension == dimension:
                indirect, indirect_step = len(index), Size.of(entry[2])
            index.append(position * entry[2] + slice_range(entry, operand.shape[len(index)])[0])
    return (yield operand, element.with_index(index, indirect, indirect_step))


def reshape(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Read the operand's element that has the same row-major position.

    A dense input is simply loaded with the new shape's strides. Any other operand needs an affine index, and
    is unfusable without one.
    """
    operand, strides = instruction.operands[0], dense_strides(instruction.result.shape)
    if isinstance(operand, Value) and nodes.is_dense_input(operand):
        return nodes.load(nodes.inputs[operand], strides, element)
    index = None
    if not element.indirection and not element.bounds:
        index = unravel(flatten(element.index, strides), operand.shape)
    if index is None and isinstance(operand, Value):
        raise Unfusable(operand.name)
    return (yield operand, element.with_index(index or ()))


def read_padded(
    nodes: NodeFactory, operand: Operand, element: ElementRef, bounds: Iterable[Bound], fill: Number
) -> Rule:
    """Read an element of an operand, or `fill` where one of `bounds` fails.

    An input is padded by its load. A computed operand is padded by a select after its ops.
    """
    bounds = tuple(bounds)
    element = dataclasses.replace(element, bounds=element.bounds + bounds)
    if isinstance(operand, Value) and operand in nodes.inputs:
        return nodes.load(nodes.inputs[operand], nodes.strides_of(operand), element, fill)
    return nodes.select_within(bounds, (yield operand, element), nodes.constant(fill, operand.dtype))


def pad(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Read the operand at the index less the leading widths, or the fill value outside it."""
    if element.indirection:
        raise Unfusable(instruction.result.name)
    operand, widths = instruction.operands[0], instruction.attributes["widths"]
    index = [position + -before for position, (before, _) in zip(element.index, widths, strict=True)]
    bounds = [Bound(index[axis], size) for axis, size in enumerate(operand.shape) if any(widths[axis])]
    fill = instruction.attributes["value"]
    return (yield from read_padded(nodes, operand, element.with_index(index), bounds, fill))


def concat(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Read the piece that holds the element, selecting among the pieces if that varies.

    This is for a concat that other ops read. One that ends its group becomes a store for each piece instead.
    """
    if element.indirection or len(instruction.operands) > MAX_PIECES_IN_PLACE:
        raise Unfusable(instruction.result.name)
    axis, start, pieces = instruction.attributes["axis"], ZERO, []
    for operand in instruction.operands:
        index = (*element.index[:axis], element.index[axis] + -start, *element.index[axis + 1 :])
        # The index runs over exactly this piece, as it does when the kernel is built piecewise.
        if nodes.space.covers([index[axis]], (operand.shape[axis],)):
            return (yield operand, dataclasses.replace(element, index=index))
        pieces.append((operand, index))
        start += operand.shape[axis]
    node = nodes.constant(0, instruction.result.dtype)
    for number, (operand, index) in enumerate(pieces):
        bound = Bound(index[axis], operand.shape[axis])
        piece = yield operand, dataclasses.replace(element, index=index, bounds=(*element.bounds, bound))
        node = nodes.select_within([bound], piece, node) if number else piece
    return node


def gather(nodes: NodeFactory, instruction: Instruction, element: ElementRef) -> Rule:
    """Read the data at a position that is itself read from the indices, for `gather` and `take_along_axis`.

    Every index must be checked against its range, so a gather that would skip some is unfusable.
    """
    if element.indirection or element.bounds:
        raise Unfusable(instruction.result.name)
    data, indices = instruction.operands
    axis = instruction.attributes["axis"]
    if instruction.op == "gather":
        end = axis + len(indices.shape)
        wanted, index = (
            element.with_index(element.index[axis:end]),
            [*element.index[:axis], Affine(), *element.index[end:]],
        )
    else:
        wanted = element.broadcast_from(indices.shape, instruction.result.shape)
        index = list(element.broadcast_from(data.shape, instruction.result.shape).index)
        index[axis] = Affine()
    if not nodes.space.covers(wanted.index, indices.shape):
        # An index that is never used must still be checked.
        raise Unfusable(instruction.result.name)
    node = yield indices, wanted
    found = yield data, ElementRef(tuple(index), (), Indirection(node, data.shape[axis], axis), repeated=True)
    if not any(isinstance(read, Load) and read.operands == (node,) for read in postorder([found])):
        # The data does not vary along the axis, so no load would check that the index is in range.
        raise Unfusable(data.name if isinstance(data, Value) else instruction.result.name)
    return found
