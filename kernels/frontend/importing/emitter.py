"""Applies IR ops for the converters, folding them if their operands are known and emitting them if not.

The emitter also bridges a difference between the languages. A model lets an `[n]` meet an `[m]`, and trusts
that they are equal at run time, whereas the IR needs the same size on both sides. `unify_shapes` takes the
two to be equal, and that becomes an `as_shape` instruction, which every run checks. So where one of them is
really a 1 that is broadcast, there is an error, and never a wrong result.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from kernels.frontend.importing.errors import NeedsShapes
from kernels.frontend.importing.folding import fold
from kernels.frontend.importing.graph_builder import GraphBuilder
from kernels.frontend.importing.tensors import KnownTensor, Tensor
from kernels.ir import attributes
from kernels.ir.builder import IRBuilder
from kernels.ir.dtypes import I64, DType, Number
from kernels.ir.errors import GraphError, UnsupportedError
from kernels.ir.graph import MAX_RANK, Instruction, Literal, Operand, Value
from kernels.ir.ops import OPS
from kernels.ir.sizes import ONE, Shape, Size, maximum, minimum

# The subscript entry `:`.
FULL_SLICE = (None, None, 1)

_MAX_SIZE_TEXT_LENGTH = 2000

# No axis is nearly this long, so no bound of a slice tells it from a longer one.
_LONG = 1 << 40


class Emitter:
    """The `emit` argument of a converter, with a method for every IR op.

    A method takes operands by position and attributes by keyword. A bare number or `Size` takes the dtype of
    the other operands. An op that would change nothing, such as a cast to the same dtype, is left out.
    """

    def __init__(self, builder: GraphBuilder) -> None:
        self.builder = builder
        self._materialised: dict[KnownTensor, Value] = {}

    def __getattr__(self, op: str) -> Callable[..., Tensor]:
        if op not in OPS:
            raise AttributeError(op)
        return functools.partial(self.apply, op)

    def apply(self, op: str, *terms: Tensor | Size | Number, **given: Any) -> Tensor:
        """Apply an op, and return a `KnownTensor` if it could be folded, or else the new `Value`."""
        tensors = self._to_tensors(op, terms)
        is_elementwise = OPS[op].family == "elementwise"
        if is_elementwise:
            shapes = unify_shapes([tensor.shape for tensor in tensors])
            tensors = list(map(self.ensure_shape, tensors, shapes))
        instruction = _type_check(op, tensors, given)
        _require_simple(instruction.result.shape)
        if _is_identity(instruction):
            return tensors[0]
        known = [tensor for tensor in tensors if isinstance(tensor, KnownTensor)]
        if len(known) == len(tensors) and (folded := fold(instruction, known)):
            _require_simple(folded.sizes if folded.is_symbolic else ())
            return folded
        # A known tensor of one element becomes a literal, which has no axes. That is allowed only if
        # another operand, or the shape of a `broadcast`, still gives the result that many axes.
        ranks = [len(tensor.shape) for tensor in tensors if _literal(tensor) is None]
        if op == "broadcast":
            max_literal_rank = len(instruction.result.shape)
        else:
            max_literal_rank = max(ranks, default=0) if is_elementwise else 0
        operands: list[Operand] = []
        for tensor in tensors:
            literal = _literal(tensor) if len(tensor.shape) <= max_literal_rank else None
            operands.append(literal or self.materialise(tensor))
        return self.builder.add(instruction, operands)

    def materialise(self, tensor: Tensor) -> Value:
        """Return a tensor as a value of the graph.

        Known numbers become a constant. Symbolic sizes become instructions that compute them in each run.
        """
        if isinstance(tensor, Value):
            return tensor
        if not tensor.is_symbolic:
            return self.builder.constant(tensor)
        if tensor not in self._materialised:
            # An `arange` of length 1 is how the IR turns a size into an element.
            elements = [self.arange(length=1, start=size) for size in tensor.sizes]
            joined = self.reshape(self.concat(*elements), shape=tensor.shape)
            self._materialised[tensor] = self.materialise(self.to(joined, tensor.dtype))
        return self._materialised[tensor]

    def name(self, tensor: Tensor, name: str, start: int | None = None) -> Tensor:
        """Give a tensor one of the model's names, and return the tensor that later nodes should read.

        The instructions from index `start` on have only generated names, so their results may be renamed.
        """
        if isinstance(tensor, KnownTensor) and not tensor.is_symbolic:
            self.builder.name_constant(tensor, name)
        elif isinstance(tensor, KnownTensor):
            # Later nodes go on reading the symbolic elements. This value exists only to be fetched.
            self.builder.name_value(self.materialise(tensor), name)
        elif tensor.name == name:
            # Only a run input arrives with the model's name, since generated names avoid those.
            self.builder.run_inputs.append(tensor)
        else:
            tensor = self.builder.name_value(tensor, name, start)
        return tensor

    def ensure_shape(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        """Return `x` with the given shape, adding a run-time check if its own is not known to be equal."""
        return x if x.shape == tuple(shape) else self.as_shape(x, shape=shape)

    def ensure_size(self, x: Tensor, axis: int, size: Size) -> Tensor:
        """Return `x` with the given size on one axis, as `ensure_shape` does for all axes."""
        return self.ensure_shape(x, [size if n == axis % len(x.shape) else s for n, s in enumerate(x.shape)])

    def to(self, x: Tensor, dtype: DType) -> Tensor:
        """Cast `x` to `dtype`."""
        return self.cast(x, dtype=dtype)

    def widen(self, x: Tensor) -> Tensor:
        """Cast a 16-bit float to f32, so that a chain of ops on it is rounded to 16 bits only once."""
        return self.to(x, x.dtype.wide)

    def slice_axis(self, x: Tensor, axis: int, entry: object) -> Tensor:
        """Apply one subscript at `axis`: an int, a (start, stop, step) triple, or None for a new axis."""
        return self.slice(x, index=[*[FULL_SLICE] * axis, entry])

    def align_to_axis(self, x: Tensor, axis: int, rank: int) -> Tensor:
        """Append axes of length 1, so that `x` starts at `axis` when it is broadcast to `rank` axes."""
        return self.slice(x, index=[..., *[None] * (rank - axis - len(x.shape))])

    def _to_tensors(self, op: str, terms: Sequence[Tensor | Size | Number]) -> list[Tensor]:
        """Convert bare numbers and sizes to known tensors, and check that the op supports the dtype."""
        roles = OPS[op].roles(len(terms))
        data = [term for term, role in zip(terms, roles, strict=True) if role == "data"]
        dtype = next((term.dtype for term in data if isinstance(term, Tensor)), I64)
        if data and not OPS[op].accepts(dtype):
            raise UnsupportedError(f"the dtype {dtype} ({dtype.numpy_name}) is not supported here")

        def to_tensor(term: Tensor | Size | Number) -> Tensor:
            if isinstance(term, Size):
                return self.to(KnownTensor.of(term, I64), dtype)
            if isinstance(term, Tensor):
                return term
            return KnownTensor.scalar(attributes.to_literal(term, dtype).number, dtype)

        return list(map(to_tensor, terms))


def _type_check(op: str, tensors: Sequence[Tensor], given: dict[str, Any]) -> Instruction:
    """Type-check an op, and return its instruction with normalised attributes and the result's type.

    The instruction is only a template: its result and its known operands are placeholders.
    """
    operands: list[Operand] = [
        each if isinstance(each, Value) else Value("constant", each.dtype, each.shape) for each in tensors
    ]
    scratch = IRBuilder()
    try:
        scratch.apply(op, operands, given, "result")
    except GraphError as error:
        # Such a rank is valid in a model, so it is our limitation rather than a mistake in the model.
        if f"past the limit of {MAX_RANK}" in error.message:
            raise UnsupportedError(error.message) from None
        raise
    return scratch.finish(())[0]


def _require_simple(sizes: Sequence[Size]) -> None:
    """Raise `NeedsShapes` if the expression of a size has grown too long.

    Each op on a size of unknown sign repeats that expression, so a chain of such ops grows exponentially.
    """
    if any(len(str(size)) > _MAX_SIZE_TEXT_LENGTH for size in sizes if size.constant is None):
        raise NeedsShapes("a size depends on the inputs' in too intricate a way")


def _literal(tensor: Tensor) -> Literal | None:
    """Return a tensor as a literal if it is a single known number, and otherwise None."""
    number = tensor.number if isinstance(tensor, KnownTensor) else None
    return None if number is None else Literal(number, tensor.dtype)


def _is_identity(instruction: Instruction) -> bool:
    """Return whether an instruction's result is always the same as its first operand."""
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
    return instruction.op in ("cast", "bitcast", "reshape", "broadcast", "pad")


def simplest_size(sizes: Iterable[Size]) -> Size:
    """Choose the size to keep among some that must be equal: a constant, else a symbol, else the shortest."""
    return min(sizes, key=lambda size: (size.constant is None, size.name is None, len(str(size))))


def unify_shapes(shapes: Sequence[Shape]) -> list[Shape]:
    """Return the shapes with their symbolic sizes rewritten so that they broadcast in the IR.

    On each axis, a symbolic size becomes 1 or the simplest size on that axis. Constants never change, so a
    real mismatch is still an error. The caller applies each new shape with `Emitter.ensure_shape`.
    """
    columns = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        sizes = [shape[axis] if len(shape) >= -axis else ONE for shape in shapes]
        if len({*sizes, ONE}) > 2:
            sizes = [ONE if _is_one_when_long(size) else size for size in sizes]
            common = simplest_size([size for size in sizes if size != ONE] or [ONE])
            sizes = [common if size.constant is None else size for size in sizes]
        columns.append(sizes)
    return [
        tuple(sizes[number] for sizes in columns[len(columns) - len(shape) :])
        for number, shape in enumerate(shapes)
    ]


def _is_one_when_long(size: Size) -> bool:
    """Return whether a size is provably 1 for all long enough inputs, as the length of `x[-1:]` is."""

    def floor_divide(dividend: Size | int, divisor: Size | int) -> Size:
        # Taking the constant out of the quotient shows how large that is.
        dividend, number = Size.of(dividend), Size.of(divisor).constant
        whole = dict(dividend.terms).get((), 0) // number if number else 0
        return (dividend - whole * divisor) // divisor + whole

    longer = {name: Size.symbol(name) + _LONG for name in size.symbols}
    return Size.of(size.evaluate(longer, {"//": floor_divide, "min": minimum, "max": maximum})) == ONE
