"""The importers' exceptions, the context that is added to their messages, and the list of what is missing.

A caller can recover from `NeedsValues` and `NeedsShapes` by importing the model again with more of its inputs
fixed, as `kernels.onnx_backend` does.
"""

import contextlib
from collections.abc import Iterator, Sequence

from kernels.ir.errors import GraphError, KernelsError, UnsupportedError
from kernels.ir.sizes import Size, shape_text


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


def static_sizes(subject: str, sizes: Sequence[Size]) -> list[int]:
    """Return sizes as plain ints, or raise `NeedsShapes` about `subject` if one is symbolic."""
    numbers = [size.constant for size in sizes if size.constant is not None]
    if len(numbers) < len(sizes):
        raise NeedsShapes(f"{subject} must be fixed, but is {shape_text(sizes)}")
    return numbers


@contextlib.contextmanager
def advising_shapes(call: str) -> Iterator[None]:
    """Add to a `NeedsShapes` from the block that `call` is how to fix the sizes."""
    try:
        yield
    except NeedsShapes as error:
        error.args = (f"{error}. Fix the inputs' sizes with {call}",)
        raise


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


class Refusals:
    """What a model needs and we lack. An import goes on without it, so that one error can list it all."""

    def __init__(self) -> None:
        # The first refusal of each kind, by its message without its place.
        self._errors: dict[str, UnsupportedError] = {}

    @contextlib.contextmanager
    def noting(self, matters: bool = True) -> Iterator[None]:
        """Note an `UnsupportedError` from the block, or drop it if no output needs what the block makes."""
        try:
            yield
        except UnsupportedError as error:
            if matters:
                self._errors.setdefault(str(error).rpartition("': ")[2], error)

    def raise_any(self) -> None:
        """Raise one error for all that is not supported, or else the first need of shapes or values."""
        errors = list(self._errors.values())
        lacking = [each for each in errors if not isinstance(each, NeedsShapes | NeedsValues)]
        if len(lacking) > 1:
            raise UnsupportedError(
                "\n  ".join([f"{len(lacking)} things are not supported:", *map(str, lacking)])
            )
        if errors:
            raise (lacking or errors)[0]
