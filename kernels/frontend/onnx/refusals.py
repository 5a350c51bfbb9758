"""The refusals that loading the model again, with more of it fixed, can overcome."""

import contextlib
from collections.abc import Iterator, Sequence

from kernels.ir.errors import GraphError, KernelsError, UnsupportedError


class NeedsValues(UnsupportedError):
    """The elements of these `inputs` decide a shape."""

    def __init__(self, subject: str, inputs: Sequence[str]) -> None:
        listed = ", ".join(f"{name!r}: ..." for name in inputs)
        self._advice = f". Fix them with load_onnx(model, values={{{listed}}}), or use kernels.onnx_backend"
        super().__init__(subject + self._advice)
        self.inputs = tuple(inputs)

    @property
    def reason(self) -> str:
        return str(self).removesuffix(self._advice)


class NeedsShapes(UnsupportedError):
    """Sizes that are only known at run time cannot be carried through some op."""

    ADVICE = "Fix the inputs' sizes with load_onnx(model, shapes={NAME: [...]}), or use kernels.onnx_backend"


@contextlib.contextmanager
def blaming(place: str) -> Iterator[None]:
    """Puts `place` before the message of an error, and keeps its class."""
    try:
        yield
    except KernelsError as error:
        error.args = (f"{place}: {error}",)
        if isinstance(error, GraphError):
            error.message = str(error)
        raise
