"""What the PyTorch and JAX targets share: a graph as a Python function that calls a table of ops."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from kernels.ir.binding import Sizes
from kernels.ir.constants import Array, scalar_array
from kernels.ir.dtypes import DType
from kernels.ir.errors import UnsupportedError
from kernels.ir.graph import Graph, Value
from kernels.ir.sizes import Size

# Each takes the op's operands by position, and its attributes by name.
OpTable = Mapping[str, Callable[..., Any]]
Tensors = dict[str, Any]


def require_ops(graph: Graph, ops: OpTable) -> None:
    """Raise `UnsupportedError` if the table lacks an op of the graph."""
    if lacking := sorted({each.op for each in graph} - ops.keys()):
        raise UnsupportedError(f"it has no {', '.join(lacking)}")


def as_function(
    graph: Graph, sizes: Sizes, ops: OpTable, dtypes: Mapping[DType, Any], literal: Callable[[Array], Any]
) -> Callable[[Tensors], Tensors]:
    """Return a function from the inputs to the outputs, by name. `dtypes` and `literal` convert ours."""

    def plain(attribute: Any) -> Any:
        if isinstance(attribute, tuple):
            return tuple(map(plain, attribute))
        if isinstance(attribute, Size):
            return attribute.evaluate(sizes)
        return dtypes[attribute] if isinstance(attribute, DType) else attribute

    steps = [
        (
            each.result.name,
            ops[each.op],
            [
                x.name if isinstance(x, Value) else literal(scalar_array(x.number, x.dtype))
                for x in each.operands
            ],
            {name: plain(value) for name, value in each.attributes.items()},
        )
        for each in graph
    ]
    outputs = [value.name for value in graph.outputs]

    def function(inputs: Tensors) -> Tensors:
        values = dict(inputs)
        for name, op, operands, attributes in steps:
            values[name] = op(*[values[x] if isinstance(x, str) else x for x in operands], **attributes)
        return {name: values[name] for name in outputs}

    return function


def along_last_axis(reduce: Callable[[Any], Any], transpose: Callable[..., Any]) -> Callable[..., Any]:
    """Return a reduction over any axes, given one over the last."""

    def reduction(x: Any, axis: tuple[int, ...], keepdims: bool) -> Any:
        kept = [number for number in range(x.ndim) if number not in axis]
        length = math.prod([x.shape[number] for number in axis])
        result = reduce(transpose(x, [*kept, *axis]).reshape([*[x.shape[number] for number in kept], length]))
        shape = [1 if number in axis else size for number, size in enumerate(x.shape)]
        return result.reshape(shape) if keepdims else result

    return reduction
