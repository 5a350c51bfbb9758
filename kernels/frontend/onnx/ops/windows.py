"""Converters for convolution and pooling, the ops that slide a window over an image.

Inputs have a batch axis, a channel axis and 1 to 3 spatial axes. `read_window_axes` resolves ONNX's
`auto_pad` and `ceil_mode` to explicit padding, and `apply_window_op` then emits the IR op.
"""

import functools
import math
from collections.abc import Mapping, Sequence

from kernels.frontend.onnx.emitter import WHOLE, Emitter
from kernels.frontend.onnx.known import Tensor
from kernels.frontend.onnx.node import Converter, Node, fixed
from kernels.frontend.onnx.ops.activations import in_floats
from kernels.frontend.onnx.ops.reductions import lp_norm
from kernels.frontend.onnx.ops.sliding import Side, read_sides, slide
from kernels.ir.dtypes import I64
from kernels.ir.errors import GraphError
from kernels.ir.sizes import ZERO, Size, dense_strides, product, shape_text


def _conv(emit: Emitter, node: Node) -> Tensor:
    x, weights, bias, groups = node[0], node[1], node.optional(2), node.attribute("group")
    stated = node.attribute("kernel_shape")
    if len(weights.shape) != len(x.shape):
        raise GraphError(
            f"the weights {shape_text(weights.shape)} do not fit the input {shape_text(x.shape)}"
        )
    sides = read_sides(node, stated or fixed("the weights' window", weights.shape[2:]))
    weights = emit.having_shape(weights, [*weights.shape[:2], *(Size.of(side.window) for side in sides)])
    if None in (x.shape[1].constant, weights.shape[1].constant):
        x = emit.having_size(x, 1, weights.shape[1] * groups)
    y = slide(emit, "conv", [x, weights], sides, 0, groups=groups)
    if bias is None:
        return y
    return emit.add(y, emit.placed(emit.having_shape(bias, y.shape[1:2]), 1, len(y.shape)))


def _average_pool(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    """Convert AveragePool.

    The IR's pool divides by the whole window. Unless `count_include_pad` is set, a window that overlaps the
    padding is then scaled up by its size over its number of real elements.
    """
    sides = read_sides(node, node.attribute("kernel_shape"))
    counts_padding = node.flag("count_include_pad")
    y, factors = slide(emit, "avg_pool", [x], sides, 0), []
    for number, side in enumerate(sides):
        if not counts_padding and (side.before, side.after) != (ZERO, ZERO):
            at = side.positions(emit)
            is_inside = emit.logical_and(emit.ge(at, 0), emit.lt(at, side.extent))
            counted = emit.sum(emit.to(is_inside, I64), axis=1)
            factor = emit.div(side.window, emit.to(emit.maximum(counted, 1), x.dtype))
            factors.append(emit.placed(factor, number, len(sides)))
    return emit.mul(y, functools.reduce(emit.mul, factors)) if factors else y


def _lp_pool(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    """Convert LpPool, with each window's sum computed as its average times its size."""
    sides = read_sides(node, node.attribute("kernel_shape"))
    terms = math.prod(side.window for side in sides)

    def window_sums(powers: Tensor) -> Tensor:
        return emit.mul(slide(emit, "avg_pool", [powers], sides, 0), terms)

    return lp_norm(emit, node, x, window_sums)


def _max_pool(emit: Emitter, node: Node) -> Sequence[Tensor | None]:
    """Convert MaxPool. Its optional second output is the index of each maximum in the flattened input."""
    x, sides = node[0], read_sides(node, node.attribute("kernel_shape"))
    by_columns = node.flag("storage_order")
    y = slide(emit, "max_pool", [x], sides, x.dtype.lowest)
    if not node.wants(1):
        return y, None
    at, image = _first_maxima(emit, x, y, sides), x.shape[2:]
    if by_columns:
        # Convert the positions from row-major to column-major order.
        strides = zip(image, dense_strides(image), dense_strides(image[::-1])[::-1], strict=True)
        terms = [emit.mul(emit.remainder(emit.div(at, old), size), new) for size, old, new in strides]
        at = functools.reduce(emit.add, terms)
    starts = emit.reshape(emit.arange(length=product(x.shape[:2]), step=product(image)), shape=x.shape[:2])
    return y, emit.add(at, emit.placed(starts, 0, len(x.shape)))


def _first_maxima(emit: Emitter, x: Tensor, y: Tensor, sides: Sequence[Side]) -> Tensor:
    """Return the row-major position, within its image, of the first maximum of each window.

    Each spatial axis is gathered into a [count, window] pair of axes. The result is the smallest position
    that is not padding, and whose element equals the maximum `y` or is NaN.
    """
    windows, tests, offsets = x, [], []
    for number, (side, stride) in enumerate(zip(sides, dense_strides(x.shape[2:]), strict=True)):
        at = side.positions(emit)
        inside = emit.minimum(emit.maximum(at, 0), side.extent - 1)
        windows = emit.gather(windows, inside, axis=2 + 2 * number)
        tests.append(emit.placed(emit.eq(at, inside), 2 * number, 2 * len(sides)))
        offsets.append(emit.placed(emit.mul(at, stride), 2 * number, 2 * len(sides)))
    peaks = emit.slice(y, index=[WHOLE, WHOLE, *[WHOLE, None] * len(sides)])
    found = functools.reduce(
        emit.logical_and, tests, emit.logical_or(emit.eq(windows, peaks), emit.isnan(windows))
    )
    candidates = emit.where(found, functools.reduce(emit.add, offsets), I64.highest)
    return emit.min(candidates, axis=list(range(3, len(windows.shape), 2)))


ROWS: Mapping[str, Converter] = {
    "Conv": _conv,
    "MaxPool": _max_pool,
    "AveragePool": in_floats(_average_pool),
    "LpPool": in_floats(_lp_pool),
}
