"""Converters for the ops that go along rows in order: CumSum, CumProd and TopK."""

from collections.abc import Mapping, Sequence

from kernels.frontend.importing.emitter import Emitter
from kernels.frontend.importing.tensors import Tensor
from kernels.frontend.onnx.node import Converter, Node
from kernels.ir.attributes import normalise_axis
from kernels.ir.errors import GraphError
from kernels.ir.sizes import Size


def _scan(op: str, identity: int) -> Converter:
    def convert(emit: Emitter, node: Node) -> Tensor:
        x, given = node[0], node.integers("axis") or []
        if len(given) != 1:
            raise GraphError("it takes one axis")
        axis, direction = (
            normalise_axis(given[0], len(x.shape)),
            (None, None, -1 if node.flag("reverse") else 1),
        )
        x = emit.slice_axis(x, axis, direction)
        if node.flag("exclusive"):
            widths = [(int(each == axis), 0) for each in range(len(x.shape))]
            x = emit.slice_axis(emit.pad(x, widths=widths, value=identity), axis, (None, -1, 1))
        return emit.ensure_shape(
            emit.slice_axis(emit.apply(op, x, axis=axis), axis, direction), node[0].shape
        )

    return convert


def _top_k(emit: Emitter, node: Node) -> Sequence[Tensor]:
    x, axis = node[0], node.axis()
    given = [Size.of(node.attribute("k"))] if node.version < 10 else node.sizes("K") or []
    if len(given) != 1:
        raise GraphError("K must be one number")
    # The results are always sorted, which is allowed.
    node.ignore("sorted")
    if node.choice("largest", 1, 0):
        axes = list(range(len(x.shape)))
        axes[axis], axes[-1] = axes[-1], axis
        order = emit.transpose(emit.top_indices(emit.transpose(x, axes=axes), k=given[0]), axes=axes)
    else:
        order = emit.ensure_size(
            emit.slice_axis(emit.argsort(x, axis=axis), axis, (None, given[0], 1)), axis, given[0]
        )
    return emit.take_along_axis(x, order, axis=axis), order


CONVERTERS: Mapping[str, Converter] = {
    "CumSum": _scan("cumsum", 0),
    "CumProd": _scan("cumprod", 1),
    "TopK": _top_k,
}
