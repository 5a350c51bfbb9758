"""Applies our ops to a converter's tensors: at once if they are known, and otherwise as instructions."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from kernels.frontend.onnx.agreement import broadcastable
from kernels.frontend.onnx.folding import fold
from kernels.frontend.onnx.known import Known, Tensor
from kernels.frontend.onnx.ledger import Ledger
from kernels.frontend.onnx.refusals import NeedsShapes
from kernels.ir import attributes
from kernels.ir.draft import Draft
from kernels.ir.dtypes import I64, DType
from kernels.ir.errors import GraphError, UnsupportedError
from kernels.ir.graph import MAX_RANK, Instruction, Literal, Number, Operand, Value
from kernels.ir.ops import OPS
from kernels.ir.sizes import Size

WHOLE = (None, None, 1)

_LONGEST_SIZE = 2000


class Emitter:
    """Every op is a method, with its operands by position and its attributes by name.

    A bare number or `Size` takes the dtype of the other operands. An op that changes nothing is left out.
    """

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._spelt: dict[Known, Value] = {}

    def __getattr__(self, op: str) -> Callable[..., Tensor]:
        if op not in OPS:
            raise AttributeError(op)
        return functools.partial(self.apply, op)

    def apply(self, op: str, *terms: Tensor | Size | Number, **given: Any) -> Tensor:
        tensors = self._typed(op, terms)
        is_elementwise = OPS[op].family == "elementwise"
        if is_elementwise:
            shapes = broadcastable([tensor.shape for tensor in tensors])
            tensors = list(map(self.having_shape, tensors, shapes))
        instruction = _checked(op, tensors, given)
        _require_simple(instruction.result.shape)
        if _changes_nothing(instruction):
            return tensors[0]
        known = [tensor for tensor in tensors if isinstance(tensor, Known)]
        if len(known) == len(tensors) and (folded := fold(instruction, known)):
            _require_simple(folded.sizes if folded.is_symbolic else ())
            return folded
        # A lone number needs its axes only if no other operand gives the result as many.
        ranks = [len(tensor.shape) for tensor in tensors if _literal(tensor) is None]
        spare = len(instruction.result.shape) if op == "broadcast" else max(ranks, default=0) * is_elementwise
        operands = [(len(each.shape) <= spare and _literal(each)) or self.value(each) for each in tensors]
        return self.ledger.add(instruction, operands)

    def value(self, tensor: Tensor) -> Value:
        if isinstance(tensor, Value):
            return tensor
        if not tensor.is_symbolic:
            return self.ledger.constant(tensor)
        if tensor not in self._spelt:
            pieces = [self.arange(length=1, start=size) for size in tensor.sizes]
            self._spelt[tensor] = self.value(
                self.to(self.reshape(self.concat(*pieces), shape=tensor.shape), tensor.dtype)
            )
        return self._spelt[tensor]

    def having_shape(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        return x if x.shape == tuple(shape) else self.as_shape(x, shape=shape)

    def having_size(self, x: Tensor, axis: int, size: Size) -> Tensor:
        return self.having_shape(x, [size if n == axis % len(x.shape) else s for n, s in enumerate(x.shape)])

    def to(self, x: Tensor, dtype: DType) -> Tensor:
        return self.cast(x, dtype=dtype)

    def wide(self, x: Tensor) -> Tensor:
        """In the dtype that its arithmetic is done in, so that a chain of ops rounds once."""
        return self.to(x, x.dtype.wide)

    def along(self, x: Tensor, axis: int, entry: object) -> Tensor:
        """One subscript, on one axis."""
        return self.slice(x, index=[*[WHOLE] * axis, entry])

    def placed(self, x: Tensor, axis: int, rank: int) -> Tensor:
        """With axes of 1 after it, so that against a tensor of `rank` its first axis lies along `axis`."""
        return self.slice(x, index=[..., *[None] * (rank - axis - len(x.shape))])

    def _typed(self, op: str, terms: Sequence[Tensor | Size | Number]) -> list[Tensor]:
        roles = OPS[op].roles(len(terms))
        data = [term for term, role in zip(terms, roles, strict=True) if role == "data"]
        dtype = next((term.dtype for term in data if isinstance(term, Tensor)), I64)
        if data and dtype.kind not in OPS[op].takes:
            raise UnsupportedError(f"the dtype {dtype} ({dtype.numpy_name}) is not supported here")

        def typed(term: Tensor | Size | Number) -> Tensor:
            if isinstance(term, Size):
                return self.to(Known.of(term, I64), dtype)
            if isinstance(term, Tensor):
                return term
            return Known.scalar(attributes.literal(term, dtype).number, dtype)

        return list(map(typed, terms))


def _checked(op: str, tensors: Sequence[Tensor], given: dict[str, Any]) -> Instruction:
    """The instruction with its result's type and its attributes in normal form, on stand-in operands."""
    operands: list[Operand] = [
        each if isinstance(each, Value) else Value("constant", each.dtype, each.shape) for each in tensors
    ]
    draft = Draft()
    try:
        draft.apply(op, operands, given, "result")
    except GraphError as error:
        if f"past the limit of {MAX_RANK}" in error.message:
            raise UnsupportedError(error.message) from None
        raise
    return draft.finish(())[0]


def _require_simple(sizes: Sequence[Size]) -> None:
    """Each op on a size of unknown sign repeats its text, so a chain of them grows exponentially."""
    if any(len(str(size)) > _LONGEST_SIZE for size in sizes if size.constant is None):
        raise NeedsShapes(f"a size depends on the inputs' in too intricate a way. {NeedsShapes.ADVICE}")


def _literal(tensor: Tensor) -> Literal | None:
    number = tensor.number if isinstance(tensor, Known) else None
    return None if number is None else Literal(number, tensor.dtype)


def _changes_nothing(instruction: Instruction) -> bool:
    result, given = instruction.result, instruction.attributes
    if not any((each.dtype, each.shape) == (result.dtype, result.shape) for each in instruction.operands[:1]):
        return False
    match instruction.op:
        case "transpose":
            return list(given["axes"]) == sorted(given["axes"])
        case "slice":
            return all(isinstance(entry, tuple) and entry[2] == 1 for entry in given["index"])
        case "concat":
            return len(instruction.operands) == 1
    return instruction.op in ("cast", "reshape", "broadcast", "pad")
