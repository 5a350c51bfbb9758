"""Converts Einsum, by multiplying its operands from left to right, each pair with one `matmul`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kernels.frontend.importing.emitter import Emitter, unify_shapes
from kernels.frontend.importing.tensors import Tensor
from kernels.frontend.onnx.node import Converter, Node
from kernels.ir.errors import GraphError
from kernels.ir.sizes import ONE, Size, product


class _Labelled(NamedTuple):
    """A tensor with a character for each axis. The axes of an ellipsis get digits, counted from its end."""

    tensor: Tensor
    labels: str

    def size(self, label: str) -> Size:
        return self.tensor.shape[self.labels.index(label)]

    def ordered(self, emit: Emitter, labels: Sequence[str]) -> Tensor:
        return emit.transpose(self.tensor, axes=list(map(self.labels.index, labels)))


def _einsum(emit: Emitter, node: Node) -> Tensor:
    equation = node.attribute("equation").replace(" ", "")
    left, arrow, right = equation.partition("->")
    terms = left.split(",")
    if len(terms) != len(node.inputs) or not all(
        re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", x) for x in (*terms, right)
    ):
        raise GraphError(f"the equation '{equation}' does not describe {len(node.inputs)} input(s)")
    operands = [_labelled(emit, emit.widen(x), term) for x, term in zip(node.inputs, terms, strict=True)]
    batch = "".join(
        sorted({label for each in operands for label in each.labels if label.isdigit()}, reverse=True)
    )
    once = sorted(label for label, count in Counter(left).items() if count == 1 and label.isalpha())
    wanted = right.replace("...", batch) if arrow else batch + "".join(once)
    if len(set(wanted)) != len(wanted) or not set(wanted) <= {*left, *batch}:
        raise GraphError(f"the result of '{equation}' has an axis twice, or one that no input has")
    result = operands[0]
    for number, other in enumerate(operands[1:], 2):
        result = _contract(emit, result, other, wanted + "".join(each.labels for each in operands[number:]))
    return emit.to(_summed(emit, result, wanted).ordered(emit, wanted), node[0].dtype)


def _labelled(emit: Emitter, x: Tensor, term: str) -> _Labelled:
    """Label an operand's axes, and take the diagonal of any two that have one label."""
    spare = len(x.shape) - len(term.replace("...", ""))
    labels = term.replace("...", "".join(map(str, reversed(range(spare)))))
    if len(labels) != len(x.shape):
        raise GraphError(f"'{term}' does not fit an input of {len(x.shape)} axes")
    while twice := next((label for label in labels if labels.count(label) > 1), None):
        first, last = labels.index(twice), labels.rindex(twice)
        others, size = [axis for axis in range(len(labels)) if axis not in (first, last)], x.shape[first]
        square = emit.transpose(emit.ensure_size(x, last, size), axes=[*others, first, last])
        flat = emit.reshape(square, shape=[*square.shape[:-2], size * size])
        x = emit.gather(flat, emit.arange(length=size, step=size + 1), axis=-1)
        labels = "".join(labels[axis] for axis in others) + twice
    return _Labelled(x, labels)


def _summed(emit: Emitter, x: _Labelled, kept: str) -> _Labelled:
    """Sum away the axes whose labels are not in `kept`."""
    axes = [axis for axis, label in enumerate(x.labels) if label not in kept]
    return (
        _Labelled(emit.sum(x.tensor, axis=axes), "".join(filter(kept.__contains__, x.labels))) if axes else x
    )


def _contract(emit: Emitter, a: _Labelled, b: _Labelled, later: str) -> _Labelled:
    """Multiply two operands, and sum the axes whose labels are not needed `later`."""
    a, b = _summed(emit, a, later + b.labels), _summed(emit, b, later + a.labels)
    shared = [label for label in a.labels if label in b.labels]
    batch, depth = ([label for label in shared if (label in later) == is_kept] for is_kept in (True, False))
    rows, columns = ([label for label in x.labels if label not in shared] for x in (a, b))
    unified = unify_shapes([tuple(map(x.size, shared)) for x in (a, b)])
    sizes = {label: x.size(label) for x, own in ((a, rows), (b, columns)) for label in own}
    sizes |= {
        label: second if first == ONE else first
        for label, first, second in zip(shared, *unified, strict=True)
    }
    factors = []
    for x, own, groups in zip((a, b), unified, ((batch, rows, depth), (batch, depth, columns)), strict=True):
        labels = [label for group in groups for label in group]
        known = sizes | dict(zip(shared, own, strict=True))
        tensor = emit.ensure_shape(x.ordered(emit, labels), [known[label] for label in labels])
        tensor = emit.broadcast(tensor, shape=[sizes[label] for label in labels])
        factors.append(
            emit.reshape(tensor, shape=[product(sizes[label] for label in group) for group in groups])
        )
    labels = [*batch, *rows, *columns]
    return _Labelled(
        emit.reshape(emit.matmul(*factors), shape=[sizes[label] for label in labels]), "".join(labels)
    )


CONVERTERS: Mapping[str, Converter] = {"Einsum": _einsum}
