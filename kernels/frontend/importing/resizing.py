"""Resizes one axis of a tensor, given the position in the input of each result.

`take_nearest` gathers the element there. `interpolate` gathers the elements around it, called taps, and adds
them up with weights that depend on their distance.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from kernels.frontend.importing.emitter import Emitter
from kernels.frontend.importing.errors import static_sizes
from kernels.frontend.importing.tensors import KnownTensor, Tensor
from kernels.ir.dtypes import F64, I64
from kernels.ir.errors import GraphError
from kernels.ir.sizes import Size

# A scale with a larger denominator is taken for a rounded one, whose product with a size only floats can
# give.
_MAX_EXACT_DENOMINATOR = 1024


class ResizedAxis(NamedTuple):
    """One axis to resize. `scale` is None if it is just `new / old`. `crop` is the part to use."""

    number: int
    old: Size
    new: Size
    scale: float | None
    crop: tuple[float, float] = (0, 1)


def scaled_size(size: Size, scale: float) -> Size:
    """Return floor(size * scale)."""
    if not 0 < scale < math.inf:
        raise GraphError(f"a scale is {scale}, but must be positive")
    if (ratio := Fraction(scale)).denominator <= _MAX_EXACT_DENOMINATOR:
        return size * ratio.numerator // ratio.denominator
    return Size.of(int(np.float32(scale) * static_sizes(f"a size that is scaled by {scale:g}", [size])[0]))


def _clamped(emit: Emitter, places: Tensor, axis: ResizedAxis) -> Tensor:
    return emit.minimum(emit.maximum(emit.to(places, I64), 0), axis.old - 1)


def take_nearest(emit: Emitter, x: Tensor, axis: ResizedAxis, at: Tensor, rounding: str) -> Tensor:
    """Gather the elements at rounded positions: "floor", "ceil", or either after "round_prefer_"."""
    if rounding.startswith("round_prefer"):
        at = emit.ceil(emit.sub(at, 0.5)) if rounding.endswith("floor") else emit.floor(emit.add(at, 0.5))
    else:
        at = emit.apply(rounding, at)
    return emit.gather(x, _clamped(emit, at, axis), axis=axis.number)


def _cubic(emit: Emitter, distance: Tensor, a: float) -> Tensor:
    """Return the weights of Keys' cubic filter."""

    def polynomial(*coefficients: float) -> Tensor:
        y: Tensor = KnownTensor.scalar(0, F64)
        for coefficient in coefficients:
            y = emit.add(emit.mul(y, distance), coefficient)
        return y

    far = emit.where(emit.lt(distance, 2), polynomial(a, -5 * a, 8 * a, -4 * a), 0)
    return emit.where(emit.le(distance, 1), polynomial(a + 2, -a - 3, 0, 1), far)


def interpolate(
    emit: Emitter,
    x: Tensor,
    axis: ResizedAxis,
    at: Tensor,
    cubic: float | None = None,
    antialias: bool = False,
    exclude_outside: bool = False,
) -> Tensor:
    """Interpolate at f64 positions: linearly, or by the filter whose coefficient is `cubic`."""
    narrowing, is_cubic = 1.0, cubic is not None
    if antialias:
        # The filter is stretched over as many elements as one result replaces.
        old, new = static_sizes("with antialias, each size", [axis.old, axis.new])
        narrowing = min(axis.scale or max(new, 1) / max(old, 1), 1)
    reach, at = math.ceil((1 + is_cubic) / narrowing), emit.align_to_axis(at, 0, 2)
    taps = emit.add(emit.floor(at), emit.to(emit.arange(length=2 * reach, start=1 - reach), F64))
    distance = emit.mul(emit.abs(emit.sub(taps, at)), narrowing)
    weights = _cubic(emit, distance, cubic) if cubic is not None else emit.maximum(emit.sub(1, distance), 0)
    places = _clamped(emit, taps, axis)
    if exclude_outside:
        weights = emit.where(emit.eq(emit.to(taps, I64), places), weights, 0)
    if exclude_outside or narrowing < 1:
        weights = emit.div(weights, emit.sum(weights, axis=1, keepdims=True))
    weights = emit.align_to_axis(emit.to(weights, x.dtype), axis.number, len(x.shape) + 1)
    return emit.sum(emit.mul(emit.gather(x, places, axis=axis.number), weights), axis=axis.number + 1)
