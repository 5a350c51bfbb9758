"""Rules for the ops that take each element from one place: elementwise ops and views."""

import dataclasses
from collections.abc import Iterable

from kernels.ir.graph import Instruction, Number, Operand, Value
from kernels.ir.ops import OPS
from kernels.ir.shapes import slice_range
from kernels.ir.sizes import ONE, ZERO, Size, dense_strides
from kernels.schedule.affine import Affine, Bound
from kernels.schedule.kernel import Load, Node, cone
from kernels.schedule.rules.nodes import Nodes
from kernels.schedule.rules.place import Indirection, Place, Rule, Unfusable
from kernels.schedule.rules.space import flatten, unravel

# Each piece of a concat that is read in place costs a select over the whole result, or its readers' ops.
MOST_PIECES_IN_PLACE = 4


def elementwise(nodes: Nodes, instruction: Instruction, place: Place) -> Rule:
    """A number attribute becomes one more operand, and a word picks a variant of the op's function."""
    operands: list[Node] = []
    for operand in instruction.operands:
        operands.append((yield operand, place.broadcast_from(operand.shape, instruction.result.shape)))
    variant = ""
    for name, value in instruction.attributes.items():
        if isinstance(value, float):
            operands.append(nodes.constant(value, instruction.result.dtype.wide))
        elif value != OPS[instruction.op].attributes[name]:
            variant += f"_{value}"
    return nodes.map(instruction.op, *operands, variant=variant)


def cast(nodes: Nodes, instruction: Instruction, place: Place) -> Rule:
    return nodes.convert((yield instruction.operands[0], place), instruction.result.dtype)


def arange(nodes: Nodes, instruction: Instruction, place: Place) -> Rule:
    if place.indirection:
        raise Unfusable(instruction.result.name)
    yield from ()
    return nodes.counter(place.index[0] * instruction.attributes["step"] + instruction.attributes["start"])


def as_shape(nodes: Nodes, instruction: Instruction, place: Place) -> Rule:
    return (yield instruction.operands[0], place)


def broadcast(nodes: Nodes, instruction: Instruction, place: Place) -> Rule:
    operand = instruction.operands[0]
    return (yield operand, place.broadcast_from(operand.shape, instruction.result.shape))


def transpose(nodes: Nodes, instruction: Instruction, place: Place) -> Rule:
    axes = instruction.attributes["axes"]
    index = (place.index[axes.index(dimension)] for dimension in range(len(axes)))
    indirect = axes[place.indirection.dimension] if place.indirection else None
    return (yield instruction.operands[0], place.moved(index, indirect))


def slice_(nodes: Nodes, instruction: Instruction, place: Place) -> Rule:
    operand = instruction.operands[0]
    positions = enumerate(place.index)
    index: list[Affine] = []
    indirect, indirect_step = None, ONE
    for entry in instruction.attributes["index"]:
        if entry is None:
            next(positions)
        elif isinstance(entry, int):
            index.append(Affine() + (operand.shape[len(index)] if entry < 0 else 0) + entry)
        else:
            dimension, position = next(positions)
            if place.indirection and place.indirection.dimension == dimension:
                indirect, indirect_step = len(index), Size.of(entry[2])
            index.append(position * entry[2] + slice_range(entry, operand.shape[len(index)])[0])
    return (yield operand, place.moved(index, indirect, indirect_step))


def reshape(nodes: Nodes, instruction: Instruction, place: Place) -> Rule:
    operand, strides = instruction.operands[0], dense_strides(instruction.result.shape)
    if isinstance(operand, Value) and nodes.is_dense_input(operand):
        return nodes.load(nodes.inputs[operand], strides, place)
    index = None
    if not place.indirection and not place.bounds:
        index = unravel(flatten(place.index, strides), operand.shape)
    if index is None and isinstance(operand, Value):
        raise Unfusable(operand.name)
    return (yield operand, place.moved(index or ()))


def padded(nodes: Nodes, operand: Operand, place: Place, bounds: Iterable[Bound], fill: Number) -> Rule:
    """The operand at `place`, or `fill` outside `bounds`. Computed operands are filled after their ops."""
    bounds = tuple(bounds)
    place = dataclasses.replace(place, bounds=place.bounds + bounds)
    if isinstance(operand, Value) and operand in nodes.inputs:
        return nodes.load(nodes.inputs[operand], nodes.strides_of(operand), place, fill)
    return nodes.within(bounds, (yield operand, place), nodes.constant(fill, operand.dtype))


def pad(nodes: Nodes, instruction: Instruction, place: Place) -> Rule:
    if place.indirection:
        raise Unfusable(instruction.result.name)
    operand, widths = instruction.operands[0], instruction.attributes["widths"]
    index = [position + -before for position, (before, _) in zip(place.index, widths, strict=True)]
    bounds = [Bound(index[axis], size) for axis, size in enumerate(operand.shape) if any(widths[axis])]
    return (yield from padded(nodes, operand, place.moved(index), bounds, instruction.attributes["value"]))


def concat(nodes: Nodes, instruction: Instruction, place: Place) -> Rule:
    """A concat that other ops read in place. One that ends its group is a store for each piece instead."""
    if place.indirection or len(instruction.operands) > MOST_PIECES_IN_PLACE:
        raise Unfusable(instruction.result.name)
    axis, start, pieces = instruction.attributes["axis"], ZERO, []
    for operand in instruction.operands:
        index = (*place.index[:axis], place.index[axis] + -start, *place.index[axis + 1 :])
        if nodes.space.covers([index[axis]], (operand.shape[axis],)):
            return (yield operand, dataclasses.replace(place, index=index))
        pieces.append((operand, index))
        start += operand.shape[axis]
    node = nodes.constant(0, instruction.result.dtype)
    for number, (operand, index) in enumerate(pieces):
        bound = Bound(index[axis], operand.shape[axis])
        piece = yield operand, dataclasses.replace(place, index=index, bounds=(*place.bounds, bound))
        node = nodes.within([bound], piece, node) if number else piece
    return node


def gather(nodes: Nodes, instruction: Instruction, place: Place) -> Rule:
    if place.indirection or place.bounds:
        raise Unfusable(instruction.result.name)
    data, indices = instruction.operands
    axis = instruction.attributes["axis"]
    end = axis + len(indices.shape)
    if not nodes.space.covers(place.index[axis:end], indices.shape):
        # An index that is never used must still be checked.
        raise Unfusable(instruction.result.name)
    node = yield indices, place.moved(place.index[axis:end])
    index = (*place.index[:axis], Affine(), *place.index[end:])
    found = yield data, Place(index, (), Indirection(node, data.shape[axis], axis), repeated=True)
    if not any(isinstance(read, Load) and read.operands == (node,) for read in cone([found])):
        # The data does not vary along the axis, so no load would check that the index is in range.
        raise Unfusable(data.name if isinstance(data, Value) else instruction.result.name)
    return found
