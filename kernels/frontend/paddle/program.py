"""A Paddle program, in the one form that both of its file formats are read into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kernels.ir import dtypes
from kernels.ir.dtypes import DType
from kernels.ir.errors import UnsupportedError

_DTYPES = {each.numpy_name: each for each in dtypes.DTYPES.values()}


@dataclass(frozen=True)
class Variable:
    """An input or a parameter. `dtype` is Paddle's name for it, and a size of -1 is left open."""

    name: str
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Operation:
    """One op, with the type, the order of inputs and the attributes' names that Paddle 3 gives it.

    Each input is a list of names: none if it is omitted, and several for an op such as `concat`. `outputs`
    are the names of its first result. Its `other_outputs` serve training, and are not computed. An op that
    the reader could not translate says why in `refusal`.
    """

    type: str
    inputs: Sequence[Sequence[str]]
    attributes: Mapping[str, Any]
    outputs: Sequence[str]
    other_outputs: Sequence[str] = ()
    refusal: str = ""

    @property
    def reads(self) -> list[str]:
        return [name for names in self.inputs for name in names]


@dataclass(frozen=True)
class Program:
    """A model without its parameters' elements. Operations are in order, and each name is assigned once."""

    inputs: Sequence[Variable]
    parameters: Sequence[Variable]
    operations: Sequence[Operation]
    outputs: Sequence[str]


def dtype_from_paddle(name: str) -> DType:
    """Return our dtype for one of Paddle's, such as `float32`, or raise `UnsupportedError`."""
    if name not in _DTYPES:
        raise UnsupportedError(f"the dtype {name} is not supported")
    return _DTYPES[name]
