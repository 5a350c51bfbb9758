"""Writes a case file and its side files, in the format that `reader.py` describes.

With NAME for the operator's name, the files go in `gen_case/NAME/` under the `dir` setting:

    STEM.prototxt                           the case; STEM is NAME_DATE_TIME_MICROSECONDS_tidTHREAD
    STEM_dataI_input, STEM_dataI_output     the raw data of input or output number I

The case is saved before the call runs, so that a crash leaves a case that reproduces it. Every file is
written atomically, and a side file before the case that names it.
"""

import os
import re
import sys
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

import numpy as np

from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.forking import cached_property
from kernels.ir.sizes import storage_size
from kernels.record.elements import ElementType, element_type_for, format_values
from kernels.record.prototxt import quote
from kernels.record.reader import HEADER, SUFFIX
from kernels.record.recipes import Recipe
from kernels.record.settings import Settings
from kernels.record.tensors import ABSENT_ID, dense_strides, strided_view

# A sparse view of a large array is written dense, since its gaps would be nearly all of the file.
_MAX_SPARSITY, _SMALL_STORAGE_SIZE = 16, 4096
# Without quotes, INF, INFINITY and NAN would be read back as floats.
_ENUM = re.compile(r"(?!(?:INF|INFINITY|NAN)$)[A-Z][A-Z0-9_]*")

_MAX_NAME_LENGTH = 100

# Each thread's last timestamp. The clock may be coarse or be set back, but these always increase.
_latest = threading.local()


@dataclass(frozen=True)
class TensorLayout:
    """A tensor as a case describes it: its name, element type, shape, and strides in elements."""

    id: str
    element: ElementType
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, name: str, array: Array) -> Self:
        """Return the layout for an array.

        Its strides are kept, unless they are negative, not whole elements, or very sparse. Then it is dense.
        """
        strides = tuple(step // array.itemsize for step in array.strides)
        is_odd = any(step < 0 or step % array.itemsize for step in array.strides)
        is_sparse = storage_size(array.shape, strides) > max(_MAX_SPARSITY * array.size, _SMALL_STORAGE_SIZE)
        if array.flags.c_contiguous or is_odd or is_sparse:
            strides = dense_strides(array.shape)
        # A real tensor must not have the id that marks an absent one.
        return cls(f"{name}_" if name == ABSENT_ID else name, element_type_for(array), array.shape, strides)

    @property
    def count(self) -> int:
        """How many numbers the tensor stores, including gaps and both parts of complex elements."""
        return storage_size(self.shape, self.strides) * self.element.parts

    def to_storage(self, array: Array) -> Array:
        """Return the flat storage for an array in this layout.

        Gaps are filled with zeros: what really lies in them is not the call's data, and may be private.
        """
        flat = np.zeros(storage_size(self.shape, self.strides), array.dtype)
        strided_view(flat, self.shape, self.strides)[...] = array
        return flat.view(numpy_dtype(self.element.dtype))

    def header(self, role: str) -> str:
        """Return the text of the tensor's block up to its data. `role` is "input" or "output"."""
        lines = [f"dims: {extent}" for extent in self.shape]
        if self.strides != dense_strides(self.shape):
            lines += [f"dim_stride: {stride}" for stride in self.strides]
        shape = "".join(f"    {line}\n" for line in lines)
        labels = f"  layout: LAYOUT_ARRAY\n  dtype: {self.element.name}\n"
        return f"{role} {{\n  id: {quote(self.id)}\n  shape {{\n{shape}  }}\n{labels}"


def field_lines(key: str, value: Any, indent: str = "") -> Iterator[str]:
    """Yield the lines of protobuf text for one key and its value.

    A sequence repeats the key, and a mapping is a nested block. A string in capitals is an enum's value, and
    is not quoted.
    """
    if not re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII):
        raise ValueError(f"{key!r} cannot be a key; use letters, digits and '_'")
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        yield f"{indent}{key} {{\n"
        for inner, each in value.items():
            yield from field_lines(inner, each, f"{indent}  ")
        yield f"{indent}}}\n"
    elif isinstance(value, str):
        yield f"{indent}{key}: {value if _ENUM.fullmatch(value) else quote(value)}\n"
    elif isinstance(value, Sequence):
        for each in value:
            yield from field_lines(key, each, indent)
    elif isinstance(value, int | float):
        yield f"{indent}{key}: {str(value).lower()}\n"
    else:
        raise ValueError(f"'{key}' is a {type(value).__name__}; give numbers, text, lists or mappings")


class CaseWriter:
    """The case of one call, which is collected step by step and may be saved after any step.

    The caller fills in `params`, which are written as the block `<block>_param`, and `criteria`, each of
    which is a name, a threshold and an optional imaginary threshold.
    """

    def __init__(self, op_name: str, block: str, mode: int, settings: Settings) -> None:
        self.op_name, self.mode, self._settings = op_name, mode, settings
        self.params: dict[str, Any] = {}
        self.criteria: list[tuple[str, float, float | None]] = []
        # The thresholds of the outputs that have their own, by position.
        self.thresholds: dict[int, Sequence[float]] = {}
        # Make the name a valid key, and keep it from clashing with `test_param` and `handle_param`.
        block = re.sub(r"\W|^(?=[0-9]|$|test$|handle$)", "_", block, flags=re.ASCII)
        self._block = f"{block}_param"
        self._inputs: list[tuple[TensorLayout | None, Recipe | None]] = []
        self._input_text: list[bytes] = []
        self._outputs: list[TensorLayout] = []
        self._output_paths: dict[int, str] = {}

    @cached_property
    def stem(self) -> Path:
        """The path of the case file without its suffix. The first use creates its directory."""
        return new_stem(self._settings.dir, self.op_name)

    @property
    def keeps_outputs(self) -> bool:
        """Whether the outputs are to be saved after the call.

        They never are if an input is a recipe, since a replay would then compute from other data.
        """
        has_recipe = any(layout and recipe and layout.count for layout, recipe in self._inputs)
        return self.mode == 2 and bool(self._settings.dump_data_output) and not has_recipe

    def add_input(self, name: str, array: Array | None, matters: bool) -> None:
        """Add an input, with its real data or a recipe as the settings say. None is an absent input.

        The data is captured now, before the call can change it. Mode 2 always keeps the real data of an input
        that `matters`.
        """
        if array is None:
            self._inputs.append((None, None))
            self._input_text.append(f'input {{\n  id: "{ABSENT_ID}"\n}}\n'.encode())
            return
        layout, number, recipe = TensorLayout.of(name, array), len(self._inputs), None
        keeps_data = self.mode == 2 and (matters or self._settings.dump_data) and array.size
        if self.mode == 3:
            source: list[str] = []
        elif not keeps_data:
            numbers = array.ravel().view(array.real.dtype) if layout.element.is_complex else array
            # Consecutive seeds would give streams that start alike, so hash the input's number.
            seed = zlib.crc32(f"input {number}".encode()) >> 1
            recipe = Recipe.like(numbers, layout.element.dtype, seed)
            source = [recipe.text()]
        elif self._settings.dump_data_file:
            source = [self._side_file(number, "input", layout, array)]
        else:
            as_hex = self._settings.dump_data == 2
            source = list(format_values(layout.to_storage(array), layout.element, as_hex))
        self._inputs.append((layout, recipe))
        self._input_text += (text.encode() for text in (layout.header("input"), *source, "}\n"))

    def replayed_input(self, number: int, array: Array) -> Array:
        """Return the data that a replay will have for input `number`: its recipe's draws, or else `array`."""
        layout, recipe = self._inputs[number]
        if layout is None or recipe is None:
            return array
        return strided_view(recipe.draw(layout.count, layout.element.dtype), layout.shape, layout.strides)

    def add_output(self, layout: TensorLayout) -> None:
        """Add an output, without its data."""
        self._outputs.append(layout)

    def print_signature(self) -> None:
        """Print the call's signature on stderr, which is all that mode 3 does."""
        sides = ([layout for layout, _ in self._inputs], self._outputs)
        inputs, outputs = (
            ", ".join(
                f"{each.id}: {each.element.name}{list(each.shape)}" if each else ABSENT_ID for each in side
            )
            for side in sides
        )
        line = f"[gen_case] {self.op_name}({inputs}) -> {outputs}"
        sys.stderr.write("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) + "\n")

    def save(self) -> None:
        """Write the case file with everything collected so far, replacing any earlier version."""
        header = f"{HEADER}op_name: {quote(self.op_name)}\n".encode()
        trailer = "".join(self._trailer()).encode()
        write_atomically(Path(f"{self.stem}{SUFFIX}"), [header, *self._input_text, trailer])

    def save_outputs(self, arrays: Sequence[Array]) -> None:
        """Write the outputs as side files, and only then rewrite the case file to name them."""
        self._output_paths = {
            number: self._side_file(number, "output", layout, array)
            for number, (layout, array) in enumerate(zip(self._outputs, arrays, strict=True))
        }
        self.save()

    def _side_file(self, number: int, role: str, layout: TensorLayout, array: Array) -> str:
        """Write a tensor's side file, and return the `path` line that names it."""
        path = Path(f"{self.stem}_data{number}_{role}")
        write_atomically(path, [layout.to_storage(array).view("u1").data])
        return f"  path: {quote(path.name)}\n"

    def _trailer(self) -> Iterator[str]:
        """Yield the text after the inputs. `test_param` must be last: the reader detects truncation by it."""
        for number, layout in enumerate(self._outputs):
            yield layout.header("output") + self._output_paths.get(number, "")
            if number in self.thresholds:
                yield from field_lines("thresholds", {"evaluation_threshold": self.thresholds[number]}, "  ")
            yield "}\n"
        if self.params:
            yield from field_lines(self._block, self.params)
        yield from field_lines("handle_param", {"round_mode": "ROUND_TO_EVEN"})
        test: dict[str, Any] = {
            "error_func": [name for name, _, _ in self.criteria],
            "error_threshold": [real for _, real, _ in self.criteria],
        }
        if any(imag is not None for _, _, imag in self.criteria):
            test["error_threshold_imag"] = [real if imag is None else imag for _, real, imag in self.criteria]
        yield from field_lines("test_param", test | {"baseline_device": "CPU"})


def new_stem(root: str, op_name: str) -> Path:
    """Return a path, without its suffix, that no other case has, and create its directory."""
    # The name is arbitrary text, so replace whatever could leave the directory, such as "/" and "..".
    name = re.sub(r"[^\w.+-]|^\.", "_", op_name).encode()[:_MAX_NAME_LENGTH].decode(errors="ignore") or "_"
    folder = Path(root.replace("{pid}", str(os.getpid())), "gen_case", name).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    while True:
        earliest = getattr(_latest, "time", datetime.min) + timedelta(microseconds=1)
        _latest.time = max(datetime.now(), earliest)
        stem = folder / f"{name}_{_latest.time:%Y%m%d_%H_%M_%S_%f}_tid{threading.get_native_id()}"
        if not os.path.lexists(f"{stem}{SUFFIX}"):
            return stem


def write_atomically(path: Path, chunks: Iterable[bytes | memoryview]) -> None:
    """Write a file under a temporary name and rename it into place, so that it is never seen incomplete."""
    partial = path.with_name(f".{os.getpid()}-{threading.get_native_id()}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(chunks)
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
