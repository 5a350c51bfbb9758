"""Converters for the Reduce ops, ArgMax, ArgMin and the global pools."""

from collections.abc import Callable, Mapping, Sequence

from kernels.frontend.importing.emitter import FULL_SLICE, Emitter
from kernels.frontend.importing.tensors import Tensor
from kernels.frontend.onnx.node import Converter, Node
from kernels.frontend.onnx.ops.activations import float_converter
from kernels.ir.attributes import normalise_axes
from kernels.ir.dtypes import F64, I64, U64
from kernels.ir.errors import GraphError
from kernels.ir.sizes import product

# Emits a reduction, given the tensor, the axes and `keepdims`.
_Formula = Callable[[Emitter, Tensor, Sequence[int], bool], Tensor]


def _plain(op: str) -> _Formula:
    """Make a formula from one IR reduction. With no axes, it returns its input."""
    return lambda emit, x, axes, keep: emit.apply(op, x, axis=axes, keepdims=keep) if axes else x


_sum = _plain("sum")


def _mean(emit: Emitter, x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    """Emit a mean. The IR's takes only floats, so integers are summed in 64 bits and then divided."""
    if x.dtype.is_float:
        return _plain("mean")(emit, x, axes, keep)
    total = _sum(emit, emit.to(x, I64 if x.dtype.kind == "signed" else U64), axes, keep)
    return emit.div(total, product(x.shape[axis] for axis in axes))


def _to_float(emit: Emitter, x: Tensor) -> Tensor:
    """Cast a 16-bit float to f32, and an integer to f64."""
    return emit.widen(x) if x.dtype.is_float else emit.to(x, F64)


def _sum_of_squares(emit: Emitter, x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    x = emit.widen(x)
    return _sum(emit, emit.mul(x, x), axes, keep)


def _log_sum_exp(emit: Emitter, x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    """Emit log(sum(exp(x))). To avoid overflow, x is shifted by its maximum if that is finite."""
    x = _to_float(emit, x)
    peak = _plain("max")(emit, x, axes, True)
    shift = emit.where(emit.isfinite(peak), peak, 0)
    result = emit.add(emit.log(_sum(emit, emit.exp(emit.sub(x, shift)), axes, True)), shift)
    return emit.slice(
        result, index=[0 if n in axes and not keep else FULL_SLICE for n in range(len(x.shape))]
    )


_FORMULAS: Mapping[str, _Formula] = {
    "Sum": _sum,
    "Prod": _plain("prod"),
    "Max": _plain("max"),
    "Min": _plain("min"),
    "Mean": _mean,
    "SumSquare": _sum_of_squares,
    "L1": lambda emit, x, *how: _sum(emit, emit.abs(x), *how),
    "L2": lambda emit, x, *how: emit.sqrt(_sum_of_squares(emit, _to_float(emit, x), *how)),
    "LogSum": lambda emit, x, *how: emit.log(_sum(emit, _to_float(emit, x), *how)),
    "LogSumExp": _log_sum_exp,
}


def _reduce(formula: _Formula) -> Converter:
    """Make the converter for a Reduce op. No axes means all, unless `noop_with_empty_axes` is set."""

    def convert(emit: Emitter, node: Node) -> Tensor:
        x, given, leaves_all = node[0], node.integers("axes"), node.flag("noop_with_empty_axes")
        axes = normalise_axes(given or ([] if leaves_all else None), len(x.shape))
        return emit.to(formula(emit, x, axes, node.flag("keepdims")), x.dtype)

    return convert


def _arg_reduction(op: str) -> Converter:
    """Make the converter for ArgMax or ArgMin."""

    def convert(emit: Emitter, node: Node) -> Tensor:
        x, axis, keep = node[0], node.axis(), node.flag("keepdims")
        if not node.flag("select_last_index"):
            return emit.apply(op, x, axis=axis, keepdims=keep)
        # The IR finds the first extreme, so search the reversed axis for the last.
        from_end = emit.apply(op, emit.slice_axis(x, axis, (None, None, -1)), axis=axis, keepdims=keep)
        return emit.sub(x.shape[axis] - 1, from_end)

    return convert


def _global(formula: _Formula) -> Converter:
    """Make the converter for a global pool, which reduces all the spatial axes."""
    return lambda emit, node: formula(emit, node[0], list(range(2, len(node[0].shape))), True)


def lp_norm(emit: Emitter, node: Node, x: Tensor, total: Callable[[Tensor], Tensor]) -> Tensor:
    """Emit sum(|x| ** p) ** (1 / p) for the node's `p`, with `total` as the function that sums."""
    p = node.attribute("p")
    if p <= 0:
        raise GraphError(f"p must be positive, not {p}")
    if p == 2:
        return emit.sqrt(total(emit.mul(x, x)))
    return total(emit.abs(x)) if p == 1 else emit.pow(total(emit.pow(emit.abs(x), p)), 1 / p)


def _global_lp(emit: Emitter, node: Node, x: Tensor) -> Tensor:
    return lp_norm(emit, node, x, lambda terms: _sum(emit, terms, list(range(2, len(x.shape))), True))


CONVERTERS: Mapping[str, Converter] = {
    **{f"Reduce{name}": _reduce(formula) for name, formula in _FORMULAS.items()},
    "ArgMax": _arg_reduction("argmax"),
    "ArgMin": _arg_reduction("argmin"),
    "GlobalAveragePool": _global(_plain("mean")),
    "GlobalMaxPool": _global(_plain("max")),
    "GlobalLpPool": float_converter(_global_lp),
}
