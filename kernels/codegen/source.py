"""Assembles a kernel's C file. The same kernel always gives the same bytes.

The file has, in order: a comment with the graph that it computes, the back end's header, an enum that numbers
the tensors, the `tiling` struct, the functions that the printer defined, one function for each phase of each
form, and the entry point:

    void kernel(device *dev, const void *data);

The runtime calls that once for each core of each phase. `data` is the tiling data, an array of int64: the
number of the form to run, and then the value of each of `Source.symbols`.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from kernels.codegen.literals import c_symbol
from kernels.device.hardware import Device
from kernels.ir.printer import instruction_text, type_text
from kernels.schedule.group import Group
from kernels.schedule.kernel import Tensor
from kernels.schedule.kernel_builder import kernel_tensors
from kernels.schedule.nest import Form, Nest
from kernels.schedule.schedule import DEPTH, SHARES, tile_symbol


@dataclass(frozen=True)
class Source:
    """A kernel's C, and what a launch must pass to it."""

    text: str
    # The kernel refers to a tensor by its position here.
    tensors: tuple[Tensor, ...]
    # The sizes and tiling symbols in the tiling data, after the form's number.
    symbols: tuple[str, ...]


class Printer(Protocol):
    """Prints one kernel's loop nests in a back end's C."""

    # The header that the kernel includes, and the attributes of each of its functions.
    header: str
    attributes: str

    def body(self, nest: Nest) -> str:
        """Return the statements of the function that runs a loop nest."""

    @property
    def definitions(self) -> list[str]:
        """The C functions that the bodies printed so far call."""


def kernel_source(
    group: Group,
    forms: Sequence[Form],
    sizes: Sequence[str],
    device: Device,
    printer: Printer,
    known: Mapping[str, int],
) -> Source:
    """Return the C file that holds all of a kernel's forms.

    `sizes` are the graph's symbols. A symbol with a value in `known` becomes a constant in the C.
    """
    bodies = {
        (number, phase): printer.body(nest)
        for number, form in enumerate(forms)
        for phase, nest in enumerate(form.phases)
    }
    # Only the symbols that some body mentions are passed in.
    words = {key: set(re.findall(r"\w+", body)) for key, body in bodies.items()}
    tiles = dict.fromkeys(tile_symbol(name) for form in forms for name in form.schedule.tiled)
    mentioned = set().union(*words.values())
    symbols = [symbol for symbol in (*sizes, *tiles, DEPTH, SHARES) if c_symbol(symbol) in mentioned]
    tensors = tuple(
        dict.fromkeys([*kernel_tensors(group).values(), *(t for form in forms for t in form.tensors)])
    )

    parts = [_header_comment(group, device), f'#include "{printer.header}"']
    parts.append(f"enum {{ {', '.join(tensor.name for tensor in tensors)} }};")
    parts.append(
        f"typedef struct {{\n    int64_t {', '.join(['form', *map(c_symbol, symbols)])};\n}} tiling;"
    )
    parts += printer.definitions
    calls = []
    for (number, phase), body in bodies.items():
        name = f"run_{forms[number].name}" + (f"_phase{phase}" if len(forms[number].phases) > 1 else "")
        used = {c_symbol(s): known.get(s) for s in symbols if c_symbol(s) in words[number, phase]}
        unpack = "".join(f"    const int64_t {word} = {n or f'given->{word}'};\n" for word, n in used.items())
        parts.append(
            f"{printer.attributes}static void {name}(device *dev, const tiling *given) {{\n{unpack}{body}\n}}"
        )
        calls.append(f"    if (given->form == {number} && dev->phase == {phase}) {name}(dev, given);\n")
    parts.append(
        f"void kernel(device *dev, const void *data) {{\n    const tiling *given = data;\n{''.join(calls)}}}"
    )
    return Source("\n\n".join(filter(None, parts)) + "\n", tensors, tuple(symbols))


def _header_comment(group: Group, device: Device) -> str:
    """Return a C comment with the graph that the kernel computes, under local names.

    No text of a user's can end the comment early.
    """
    names = {value.name: tensor.name for value, tensor in kernel_tensors(group).items()}
    inner = [member for member in group.members if member not in names]
    names |= {member: f"t{number}" for number, member in enumerate(inner)}
    lines = [f"{names[value.name]}: {type_text(value)}" for value in group.operands]
    lines += [instruction_text(instruction, names.__getitem__) for instruction in group.instructions]
    title = re.sub(r"[^\w .-]", "_", f"Generated for {device.name}.")
    return "\n".join([f"/* {title}", " *", *(f" *   {line}" for line in lines), " */"])
