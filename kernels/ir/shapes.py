"""Shape inference: computes each op's result shape, and converts its attributes to normal form.

A rule is a function from an `OpCall` to a shape, listed in `_RULES` at the end of this file. Elementwise ops
and plain reductions share one rule each, so a new op of those kinds needs none.

Later stages rely on the normal form, in which every attribute is present:

- An `axis` is never negative. For a reduction or a softmax it is a sorted tuple, except for `segment_sum`.
- A `shape` holds a `Size` for every axis, and no -1. `k` is a `Size`.
- `stride`, `dilation`, `output_padding` and `window` have a number for each spatial axis.
- `padding` has a (before, after) pair for each spatial axis, and `widths` has one for every axis.
- A slice's `index` has an entry for each axis in turn: an int, or a (start, stop, step) triple as Python
  takes it. None adds a new axis. A start or a stop is a `Size` only if it has a symbol.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from kernels.ir.attributes import (
    MAX_SIZE,
    normalise_axes,
    normalise_axis,
    normalise_padding,
    normalise_subscript,
    to_bool,
    to_choice,
    to_float,
    to_integer,
    to_integers,
    to_literal,
    to_shape,
    to_size,
    to_static_shape,
    to_tuple,
)
from kernels.ir.errors import GraphError
from kernels.ir.graph import Condition, Operand
from kernels.ir.ops import AVERAGE_POOLS, CONVOLUTIONS, MAX_POOLS, TRANSPOSED_CONVOLUTIONS, Op, window_rank
from kernels.ir.sizes import ONE, Shape, Size, maximum, minimum, product, shape_text

# A sort keeps each position in 32 bits, beside its key.
_MAX_SORTED = 1 << 32

_Bound = int | Size | None


@dataclass
class OpCall:
    """An op application whose shape is being inferred.

    Its rule rewrites `attributes` to normal form in place, and appends run-time checks to `conditions`.
    """

    op: Op
    operands: Sequence[Operand]
    attributes: dict[str, Any]
    conditions: list[Condition] = field(default_factory=list)

    @property
    def shape(self) -> Shape:
        """The shape of the first operand."""
        return self.operands[0].shape

    def normalise(self, name: str, function: Callable[[Any], Any]) -> Any:
        """Replace an attribute with `function` of its value, and return the new value."""
        self.attributes[name] = function(self.attributes[name])
        return self.attributes[name]

    def require(self, size: Size, message: str) -> None:
        """Require that `size` is not negative: now if it is a constant, and otherwise at run time.

        To require that two sizes are equal, call this with their difference in both directions.
        """
        if size.constant is not None and size.constant < 0:
            raise GraphError(message)
        if not size.never_negative:
            self.conditions.append(Condition(size, message))


def result_shape(call: OpCall) -> Shape:
    """Return the shape of a call's result, and normalise its attributes in place."""
    return _RULES.get(call.op.name, _RULES_BY_FAMILY.get(call.op.family, _elementwise))(call)


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Return the shape that `shapes` broadcast to, by NumPy's rules.

    A symbolic size matches only itself or a constant 1, whatever its value at run time.
    """
    rank = max(map(len, shapes))
    result = []
    for sizes in zip(*((ONE,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        distinct = [size for size in dict.fromkeys(sizes) if size != ONE]
        if len(distinct) > 1:
            symbolic = any(size.constant is None for size in distinct)
            hint = "; a named size matches only itself, or a 1" if symbolic else ""
            raise GraphError(f"shapes {' and '.join(map(shape_text, shapes))} do not broadcast{hint}")
        result.append(distinct[0] if distinct else ONE)
    return tuple(result)


def slice_range(entry: tuple[_Bound, _Bound, int], extent: Size) -> tuple[Size, Size]:
    """Return the first position and the length of a slice of an axis, by Python's rules."""
    start, stop, step = entry
    low, high = (Size.of(0), extent) if step > 0 else (Size.of(-1), extent - 1)

    def clamp(position: _Bound, default: Size) -> Size:
        if position is None:
            return default
        if _counts_forward(position):
            return minimum(position, high)
        if _counts_back(position):
            return maximum(extent + position, low)
        # The sign is unknown until run time. This is 1 for a negative position, and otherwise 0.
        is_negative = minimum(maximum(-position, 0), 1)
        return minimum(maximum(is_negative * extent + position, low), high)

    first = clamp(start, low if step > 0 else high)
    # A bound past the opposite end of the axis already makes the distance negative, so it needs no clamp.
    # That gives x[1:] and x[:-1] the same length expression, so that they broadcast together.
    near, far = (start, stop) if step > 0 else (stop, start)
    bottom = Size.of(near) if near is not None and _counts_forward(near) else clamp(near, low)
    distance = (extent + far if far is not None and _counts_back(far) else clamp(far, high)) - bottom
    # An extent is never negative, even if its expression does not prove it, so a full slice needs no max.
    return first, (distance if distance == extent else maximum(distance, 0)).ceil_divide(abs(step))


def _counts_forward(position: int | Size) -> bool:
    """Return whether a slice bound is provably not negative, so that it counts from the start."""
    return Size.of(position).never_negative


def _counts_back(position: int | Size) -> bool:
    """Return whether a slice bound is provably negative, so that it counts from the end."""
    return (-Size.of(position) - 1).never_negative


def _elementwise(call: OpCall) -> Shape:
    if "alpha" in call.attributes:
        call.normalise("alpha", lambda alpha: to_float("alpha", alpha))
    to_choice("approximate", call.attributes.get("approximate", "none"), "none", "tanh")
    return broadcast_shapes(*(operand.shape for operand in call.operands))


def _reduction(call: OpCall) -> Shape:
    axes = call.normalise("axis", lambda axis: normalise_axes(axis, len(call.shape)))
    if to_bool("keepdims", call.attributes["keepdims"]):
        return tuple(ONE if axis in axes else size for axis, size in enumerate(call.shape))
    return tuple(size for axis, size in enumerate(call.shape) if axis not in axes)


def _arg_reduction(call: OpCall) -> Shape:
    shape = _reduction(call)
    call.require(
        product(call.shape[axis] for axis in call.attributes["axis"]) - 1, "there is nothing to choose from"
    )
    return shape


def _axis(call: OpCall) -> int:
    """Normalise and return the `axis` attribute of an op that takes a single axis."""
    return int(call.normalise("axis", lambda axis: normalise_axis(axis, len(call.shape))))


def _segment_sum(call: OpCall) -> Shape:
    axis = _axis(call)
    ids = call.normalise("ids", lambda ids: tuple(to_integer("an id", i, 0) for i in to_tuple("ids", ids)))
    for difference in (call.shape[axis] - len(ids), -call.shape[axis] + len(ids)):
        call.require(difference, f"there are {len(ids)} ids for an axis of {call.shape[axis]}")
    return (*call.shape[:axis], Size.of(max(ids, default=-1) + 1), *call.shape[axis + 1 :])


def _scan(call: OpCall) -> Shape:
    _axis(call)
    return call.shape


def _sort(call: OpCall) -> Shape:
    extent = call.shape[_axis(call) if "axis" in call.attributes else normalise_axis(-1, len(call.shape))]
    call.require(-extent + _MAX_SORTED, f"an axis of {extent} is too long to sort")
    if "k" not in call.attributes:
        return call.shape
    k = call.normalise("k", to_size)
    for size in (k, extent - k):
        call.require(size, f"k is {k}, but the last axis has {extent} elements")
    return (*call.shape[:-1], k)


def _arange(call: OpCall) -> Shape:
    for name in ("start", "step"):
        call.normalise(name, lambda value: to_size(value, -MAX_SIZE))
    length = call.normalise("length", to_size)
    call.require(length, f"the length {length} is negative")
    return (length,)


def _as_shape(call: OpCall) -> Shape:
    shape: Shape = call.normalise("shape", to_shape)
    message = f"the shapes {shape_text(call.shape)} and {shape_text(shape)} must be equal"
    if len(shape) != len(call.shape):
        raise GraphError(message)
    for own, given in zip(call.shape, shape, strict=True):
        call.require(own - given, message)
        call.require(given - own, message)
    return shape


def _broadcast(call: OpCall) -> Shape:
    shape: Shape = call.normalise("shape", to_shape)
    if broadcast_shapes(call.shape, shape) != shape:
        raise GraphError(f"{shape_text(call.shape)} does not broadcast to {shape_text(shape)}")
    for size in shape:
        call.require(size, f"the size {size} is negative")
    return shape


def _reshape(call: OpCall) -> Shape:
    shape = list(to_shape(call.attributes["shape"], min_value=-1))
    message = f"{shape_text(call.shape)} cannot be reshaped to {shape_text(shape)}"
    total = product(call.shape)
    unknown = [axis for axis, size in enumerate(shape) if size.constant == -1]
    if unknown:
        rest = product(size for size in shape if size.constant != -1)
        if len(unknown) > 1 or rest.constant == 0:
            raise GraphError(f"{message}: -1 could be any size")
        shape[unknown[0]] = total.divide_exactly(rest) or total // rest
    for size in (total - product(shape), product(shape) - total, *shape):
        call.require(size, message)
    call.attributes["shape"] = tuple(shape)
    return tuple(shape)


def _transpose(call: OpCall) -> Shape:
    rank, given = len(call.shape), call.attributes["axes"]
    given = range(rank)[::-1] if given is None else to_tuple("axes", given, rank)
    axes = call.attributes["axes"] = tuple(normalise_axis(axis, rank) for axis in given)
    if len(set(axes)) != rank:
        raise GraphError(f"axes {list(given)} must name each axis once")
    return tuple(call.shape[axis] for axis in axes)


def _slice(call: OpCall) -> Shape:
    index = call.normalise("index", lambda index: normalise_subscript(index, len(call.shape)))
    extents = iter(call.shape)
    shape = []
    for entry in index:
        if entry is None:
            shape.append(ONE)
        elif isinstance(entry, int):
            extent = next(extents)
            call.require(extent - max(entry + 1, -entry), f"position {entry} is outside an axis of {extent}")
        else:
            shape.append(slice_range(entry, next(extents))[1])
    return tuple(shape)


def _concat(call: OpCall) -> Shape:
    axis = _axis(call)
    shapes = [operand.shape for operand in call.operands]
    if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
        raise GraphError(f"shapes {' and '.join(map(shape_text, shapes))} may differ only on axis {axis}")
    return (*call.shape[:axis], sum((shape[axis] for shape in shapes), Size.of(0)), *call.shape[axis + 1 :])


def _pad(call: OpCall) -> Shape:
    widths = call.normalise("widths", lambda widths: normalise_padding("widths", widths, len(call.shape)))
    call.normalise("value", lambda value: to_literal(value, call.operands[0].dtype).number)
    return tuple(size + before + after for size, (before, after) in zip(call.shape, widths, strict=True))


def _gather(call: OpCall) -> Shape:
    axis = _axis(call)
    return (*call.shape[:axis], *call.operands[1].shape, *call.shape[axis + 1 :])


def _take_along_axis(call: OpCall) -> Shape:
    axis, indices = _axis(call), call.operands[1].shape
    if len(indices) != len(call.shape):
        raise GraphError("x and the indices must have as many axes. To index by a list, use gather")
    return broadcast_shapes((*call.shape[:axis], ONE, *call.shape[axis + 1 :]), indices)


def _scatter(call: OpCall) -> Shape:
    if to_choice("combine", call.attributes["combine"], "set", "add") == "add":
        dtype = call.operands[0].dtype
        if dtype.is_storage or dtype.kind == "bool":
            raise GraphError(f"it cannot add {dtype}; cast to a wider type")
    places, updates = _gather(call), call.operands[2].shape
    if len(updates) > len(places) or broadcast_shapes(updates, places) != places:
        raise GraphError(
            f"the updates must broadcast to {shape_text(places)}, the shape that gather would give"
        )
    return call.shape


def _resize(call: OpCall) -> Shape:
    given, dtype = to_shape(call.attributes["shape"]), call.operands[0].dtype
    if len(given) > len(call.shape):
        raise GraphError(f"the shape {shape_text(given)} has more axes than x")
    is_linear = to_choice("mode", call.attributes["mode"], "nearest", "linear") == "linear"
    if is_linear and (dtype.is_storage or not dtype.is_float):
        raise GraphError(f"it cannot interpolate {dtype}; cast to a float type of 16 bits or more")
    if to_bool("align_corners", call.attributes["align_corners"]) and not is_linear:
        raise GraphError('align_corners applies only with mode="linear"')
    shape = call.attributes["shape"] = (*call.shape[: len(call.shape) - len(given)], *given)
    for old, new in (pair for pair in zip(call.shape, shape, strict=True) if pair[0] != pair[1]):
        call.require(new, f"the size {new} is negative")
        call.require(old - minimum(new, 1), f"an axis of {old} has no elements to resize to {new}")
    return shape


def _matmul(call: OpCall) -> Shape:
    left, right = (operand.shape for operand in call.operands)
    if not left or not right:
        raise GraphError("a scalar is not a matrix; use * to scale")
    # As in NumPy, either operand may be a vector, which contributes no axis to the result.
    depth = right[-2] if len(right) > 1 else right[0]
    if left[-1] != depth:
        raise GraphError(f"the inner sizes {left[-1]} and {depth} differ")
    return (*broadcast_shapes(left[:-2], right[:-2]), *left[-2:-1], *(right[-1:] if len(right) > 1 else ()))


def _windowed_shape(call: OpCall, window: Sequence[Size]) -> Shape:
    """Return the spatial sizes of the result of sliding `window` over the first operand."""
    stride, dilation = _spatial_attribute(call, "stride"), _spatial_attribute(call, "dilation")
    padding = call.normalise("padding", lambda padding: normalise_padding("padding", padding, len(window)))
    sizes = []
    for axis, extent in enumerate(call.shape[2:]):
        # The last position of the padded axis at which the dilated window can start.
        last_start = extent + sum(padding[axis]) - (window[axis] - 1) * dilation[axis] - 1
        call.require(last_start, f"a window of {window[axis]} does not fit an axis of {extent}")
        sizes.append(last_start // stride[axis] + 1)
    return tuple(sizes)


def _spatial_attribute(call: OpCall, name: str) -> tuple[int, ...]:
    """Normalise and return an attribute that has a positive number for each spatial axis."""
    return tuple(call.normalise(name, lambda value: to_integers(name, value, 1, window_rank(call.op.name))))


def _check_image_ranks(call: OpCall) -> None:
    rank = window_rank(call.op.name)
    if any(len(operand.shape) != 2 + rank for operand in call.operands):
        raise GraphError(f"it takes tensors of rank {2 + rank}, in NC{'DHW'[-rank:]} order")


def _convolution(call: OpCall) -> Shape:
    _check_image_ranks(call)
    filters, channels, *window = call.operands[1].shape
    groups = to_integer("groups", call.attributes["groups"], 1)
    if channels * groups != call.shape[1]:
        raise GraphError(f"the input has {call.shape[1]} channels, but the weights take {channels * groups}")
    call.require(
        filters // groups * groups - filters, f"{filters} filters do not divide into {groups} groups"
    )
    return (call.shape[0], filters, *_windowed_shape(call, window))


def _transposed_convolution(call: OpCall) -> Shape:
    _check_image_ranks(call)
    channels, per_group, *window = call.operands[1].shape
    to_static_shape(tuple(window), "the window")
    groups = to_integer("groups", call.attributes["groups"], 1)
    if channels != call.shape[1]:
        raise GraphError(f"the input has {call.shape[1]} channels, but the weights take {channels}")
    call.require(
        channels // groups * groups - channels, f"{channels} channels do not divide into {groups} groups"
    )
    stride, dilation = _spatial_attribute(call, "stride"), _spatial_attribute(call, "dilation")
    padding = call.normalise("padding", lambda padding: normalise_padding("padding", padding, len(window)))
    extra = call.normalise(
        "output_padding", lambda given: to_integers("output_padding", given, 0, len(window))
    )
    sizes = []
    for axis, extent in enumerate(call.shape[2:]):
        reach = (window[axis] - 1) * dilation[axis] + 1
        sizes.append((extent - 1) * stride[axis] + reach + extra[axis] - sum(padding[axis]))
        for size in (extent, window[axis], sizes[-1]):
            call.require(size - 1, f"an axis of {extent} with a window of {window[axis]} gives no result")
    return (call.shape[0], per_group * groups, *sizes)


def _pool(call: OpCall) -> Shape:
    _check_image_ranks(call)
    window = _spatial_attribute(call, "window")
    call.normalise("stride", lambda stride: window if stride is None else stride)
    return (*call.shape[:2], *_windowed_shape(call, [Size.of(extent) for extent in window]))


def _softmax(call: OpCall) -> Shape:
    call.normalise("axis", lambda axis: normalise_axes(axis, len(call.shape)))
    return call.shape


def _layer_norm(call: OpCall) -> Shape:
    call.normalise("epsilon", lambda epsilon: to_float("epsilon", epsilon))
    if not call.shape or _elementwise(call) != call.shape:
        raise GraphError("x needs a last axis, and scale and bias must broadcast to its shape")
    return call.shape


_RULES_BY_FAMILY: dict[str, Callable[[OpCall], Shape]] = {
    "reduction": _reduction,
    "scan": _scan,
    "sort": _sort,
}
_RULES: dict[str, Callable[[OpCall], Shape]] = {
    "argmax": _arg_reduction,
    "argmin": _arg_reduction,
    "segment_sum": _segment_sum,
    "arange": _arange,
    "as_shape": _as_shape,
    "broadcast": _broadcast,
    "reshape": _reshape,
    "transpose": _transpose,
    "slice": _slice,
    "concat": _concat,
    "pad": _pad,
    "gather": _gather,
    "take_along_axis": _take_along_axis,
    "scatter": _scatter,
    "resize": _resize,
    "matmul": _matmul,
    **dict.fromkeys(TRANSPOSED_CONVOLUTIONS, _transposed_convolution),
    **dict.fromkeys(CONVOLUTIONS, _convolution),
    **dict.fromkeys((*MAX_POOLS, *AVERAGE_POOLS), _pool),
    "softmax": _softmax,
    "layer_norm": _layer_norm,
}
