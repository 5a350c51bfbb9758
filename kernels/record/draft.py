"""Collects and saves the case of one call."""

import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from kernels.ir.constants import Array
from kernels.record.elements import listed
from kernels.record.files import new_stem, write_whole
from kernels.record.reader import HEADER, SUFFIX
from kernels.record.recipes import Recipe
from kernels.record.settings import Settings
from kernels.record.tensors import ABSENT, strided
from kernels.record.words import quoted
from kernels.record.writer import Layout, field_lines


class Draft:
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
        self._inputs: list[tuple[Layout | None, Recipe | None]] = []
        self._input_text: list[bytes] = []
        self._outputs: list[Layout] = []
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
            self._input_text.append(f'input {{\n  id: "{ABSENT}"\n}}\n'.encode())
            return
        layout, number, recipe = Layout.of(name, array), len(self._inputs), None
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
            source = list(listed(layout.span(array), layout.element, as_hex))
        self._inputs.append((layout, recipe))
        self._input_text += (text.encode() for text in (layout.opening("input"), *source, "}\n"))

    def as_replayed(self, number: int, array: Array) -> Array:
        """Return the data that a replay will have for input `number`: its recipe's draws, or else `array`."""
        layout, recipe = self._inputs[number]
        if layout is None or recipe is None:
            return array
        return strided(recipe.draw(layout.count, layout.element.dtype), layout.shape, layout.strides)

    def add_output(self, layout: Layout) -> None:
        """Add an output, without its data."""
        self._outputs.append(layout)

    def announce(self) -> None:
        """Print the call's signature on stderr, which is all that mode 3 does."""
        sides = ([layout for layout, _ in self._inputs], self._outputs)
        inputs, outputs = (
            ", ".join(
                f"{each.id}: {each.element.name}{list(each.shape)}" if each else ABSENT for each in side
            )
            for side in sides
        )
        line = f"[gen_case] {self.op_name}({inputs}) -> {outputs}"
        sys.stderr.write("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) + "\n")

    def save(self) -> None:
        """Write the case file with everything collected so far, replacing any earlier version."""
        opening = f"{HEADER}op_name: {quoted(self.op_name)}\n".encode()
        ending = "".join(self._ending()).encode()
        write_whole(Path(f"{self.stem}{SUFFIX}"), [opening, *self._input_text, ending])

    def save_outputs(self, arrays: Sequence[Array]) -> None:
        """Write the outputs as side files, and only then rewrite the case file to name them."""
        self._output_paths = {
            number: self._side_file(number, "output", layout, array)
            for number, (layout, array) in enumerate(zip(self._outputs, arrays, strict=True))
        }
        self.save()

    def _side_file(self, number: int, role: str, layout: Layout, array: Array) -> str:
        """Write a tensor's side file, and return the `path` line that names it."""
        path = Path(f"{self.stem}_data{number}_{role}")
        write_whole(path, [layout.span(array).view("u1").data])
        return f"  path: {quoted(path.name)}\n"

    def _ending(self) -> Iterator[str]:
        """Yield the text after the inputs. `test_param` must be last: the reader detects truncation by it."""
        for number, layout in enumerate(self._outputs):
            yield layout.opening("output") + self._output_paths.get(number, "")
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
