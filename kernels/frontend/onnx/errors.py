"""The importer's exceptions, and the context that is added to their messages.

A caller can recover from both exceptions by importing the model again with more of its inputs fixed, as
`kernels.onnx_backend` does. This module must load without onnx.
"""

import contextlib
from collections.abc import Iterator, Sequence

from kernels.ir.errors import GraphError, KernelsError, UnsupportedError


class NeedsValues(UnsupportedError):
    """An import that failed because a shape depends on the elements of the model's `inputs`."""

    def __init__(self, subject: str, inputs: Sequence[str]) -> None:
        listed = ", ".join(f"{name!r}: ..." for name in inputs)
        self._advice = f". Fix them with load_onnx(model, values={{{listed}}}), or use kernels.onnx_backend"
        super().__init__(subject + self._advice)
        self.inputs = tuple(inputs)

    @property
    def reason(self) -> str:
        """The message without its advice, for a caller that gives different advice."""
        return str(self).removesuffix(self._advice)


class NeedsShapes(UnsupportedError):
    """An import that failed because an op cannot be translated while the inputs' sizes are symbolic."""

    ADVICE = "Fix the inputs' sizes with load_onnx(model, shapes={NAME: [...]}), or use kernels.onnx_backend"


@contextlib.contextmanager
def error_context(place: str) -> Iterator[None]:
    """Prefix the message of any `KernelsError` from the block with `place`.

    The exception is changed in place, so it keeps its class and its fields.
    """
    try:
        yield
    except KernelsError as error:
        error.args = (f"{place}: {error}",)
        if isinstance(error, GraphError):
            error.message = str(error)
        raise
