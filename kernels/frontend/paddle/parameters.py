"""Reads a `.pdiparams` file.

It holds a model's parameters one after another, in the order of their names, and without those. Each is:

    u32  a version, which is 0
    u64  a count of levels of sequence offsets, each a u64 count of bytes and then those bytes
    u32  a version, which is 0
    i32  a count of bytes, and then a `Tensor` message of that length, with the dtype and the shape
         the elements, in row-major order

All numbers are little-endian.
"""

import io
import math
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from kernels.frontend.importing.errors import error_context
from kernels.frontend.importing.tensors import KnownTensor
from kernels.frontend.paddle.files import read_file
from kernels.frontend.paddle.messages import dtype_name, message_class
from kernels.frontend.paddle.program import Variable, dtype_from_paddle
from kernels.ir.constants import numpy_dtype
from kernels.ir.errors import GraphError

_ADVICE = "It is cut short, or belongs to another model. Save or download the model again"


def read_parameters(path: Path, declared: Sequence[Variable]) -> dict[str, KnownTensor]:
    """Return the parameters by name, and check that the file holds just those that the program declares."""
    if not declared:
        return {}
    file, tensors = io.BytesIO(read_file(path)), {}
    for variable in sorted(declared, key=lambda each: each.name):
        with error_context(f"parameter '{variable.name}'"):
            try:
                tensors[variable.name] = _read_tensor(file, variable)
            except (struct.error, DecodeError, ValueError, OverflowError):
                wanted = f"{variable.dtype}{list(variable.shape)}"
                raise GraphError(f"{path.name} has no {wanted} in its place. {_ADVICE}") from None
    if file.read(1):
        raise GraphError(
            f"{path.name} holds more than the model's {len(declared)} parameters. Save the two together"
        )
    return tensors


def _read_tensor(file: io.BytesIO, variable: Variable) -> KnownTensor:
    def number(code: str) -> int:
        return int(struct.unpack(f"<{code}", file.read(struct.calcsize(f"<{code}")))[0])

    dtype, versions = dtype_from_paddle(variable.dtype), [number("I")]
    for _ in range(number("Q")):
        file.read(number("Q"))
    versions.append(number("I"))
    stored = message_class("Tensor").FromString(file.read(number("i")))
    # A scalar is stored with the shape [1] by some versions.
    has_shape = (tuple(stored.shape) or (1,)) == (variable.shape or (1,))
    if any(versions) or dtype_name(stored.dtype) != variable.dtype or not has_shape:
        raise ValueError
    elements = np.frombuffer(file.read(math.prod(variable.shape) * dtype.bytes), numpy_dtype(dtype))
    return KnownTensor(elements.reshape(variable.shape), dtype)
