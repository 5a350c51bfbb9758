"""Runs a kernel that is a command: any compiler, emulator or board that a script can drive.

docs/kernels/own.md gives the protocol. The command runs once for each data set, with two directories:

    $KERNELS_IN/NAME.npy     each input. A dtype that `.npy` lacks is stored as raw bytes, `V1` or `V2`
    $KERNELS_IN/sizes.json   the value of each named size
    $KERNELS_IN/graph.txt    the graph's text
    $KERNELS_IN/graph.onnx   the graph as ONNX, or the file of a case's `model`, with its external data
    $KERNELS_OUT/NAME.npy    each output, which the command writes

In NAME, a slash, a percent sign and a null character are percent-encoded.
"""

import json
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kernels.backends.external.interface import Arrays, CompileRequest, ExternalProgram, ExternalTarget
from kernels.frontend.onnx.load import require_onnx
from kernels.ir.binding import Sizes
from kernels.ir.constants import Array, dtype_of_array, npy_dtype, numpy_dtype
from kernels.ir.errors import KernelRunError, KernelsError, UnsupportedError
from kernels.ir.graph import Value

# The exit status for a graph that the command does not support. Automake and Meson skip a test on it.
_UNSUPPORTED = 77
# With these the shell says that it could not start a program.
_NOT_STARTED = (126, 127)
_MAX_OUTPUT_LINES = 6


class Command(ExternalTarget):
    """A shell script, or a list of a program and its arguments. It runs in the current directory."""

    name = "the command"

    def __init__(self, command: str | Sequence[str]) -> None:
        self._arguments = ["sh", "-ec", command] if isinstance(command, str) else list(command)

    def compile(self, request: CompileRequest) -> ExternalProgram:
        graph, model = request.graph, request.model
        incoming, outgoing = (request.directory.absolute() / name for name in ("in", "out"))
        _make_empty(incoming)
        (incoming / "graph.txt").write_text(str(graph), encoding="utf-8")
        why_no_model = _write_model(request, incoming)

        def run(inputs: Arrays, sizes: Sizes) -> list[Mapping[str, Any]]:
            given = {name: array for name, array in inputs.items() if name not in graph.constants}
            for name, array in (given | dict(model.fixed_inputs if model else {})).items():
                np.save(incoming / _file_name(name), _as_saved(array))
            (incoming / "sizes.json").write_text(json.dumps(dict(sizes)))
            _make_empty(outgoing)
            self._execute(incoming, outgoing, why_no_model)
            for value in (each for each in graph.inputs if each.name in given):
                after, before = _read(incoming, value, "input"), given[value.name]
                if (after.dtype, after.shape) != (before.dtype, before.shape):
                    raise KernelRunError(
                        f"the command changed the shape or the dtype of its input '{value.name}'"
                    )
                if after.tobytes() != before.tobytes():
                    before[...] = after
            return [{value.name: _read(outgoing, value, "output") for value in graph.roots}]

        return ExternalProgram(run)

    def _execute(self, incoming: Path, outgoing: Path, why_no_model: KernelsError | None) -> None:
        """Run the command, and raise unless it succeeds."""
        variables = {**os.environ, "KERNELS_IN": str(incoming), "KERNELS_OUT": str(outgoing)}
        # A file, since a pipe would stay open for as long as a server that the command leaves running.
        with (incoming.parent / "command.log").open("w+", errors="replace") as log:
            try:
                status = subprocess.call(self._arguments, env=variables, stdout=log, stderr=log)
            except OSError as error:
                raise KernelsError(f"cannot start {self._arguments[0]}: {error.strerror}") from None
            log.seek(0)
            output = log.read()
        if not status:
            return
        tail = [line for line in output.splitlines() if line.strip()][-_MAX_OUTPUT_LINES:]
        if why_no_model and "graph.onnx" in output:
            raise type(why_no_model)(
                f"the command needs graph.onnx, which could not be written: {why_no_model}"
            )
        if status == _UNSUPPORTED:
            raise UnsupportedError(": ".join(["the command does not support this graph", *tail[-1:]]))
        if status in _NOT_STARTED:
            raise KernelsError("\n".join(["the command could not be started:", *tail]))
        # The shell reports a program that died of signal N as the status 128 + N.
        killer = next((each.name for each in signal.Signals if status in (-each, 128 + each)), "")
        ending = f"crashed with {killer}" if killer else f"failed with exit status {status}"
        lines = [f"the command {ending}", *tail]
        if why_no_model:
            lines.append(f"there was no graph.onnx: {why_no_model}")
        raise KernelRunError("\n".join(lines), "crash" if killer else f"exit status {status}", output)


def _as_saved(array: Array) -> Array:
    """Return an array as it is, or as raw bytes if `.npy` lacks its dtype."""
    array = np.array(array, order="C")
    return array if npy_dtype(dtype_of_array(array)) == array.dtype else array.view(f"V{array.itemsize}")


def _make_empty(directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()


def _file_name(name: str) -> str:
    return name.translate({ord(each): f"%{ord(each):02X}" for each in "/%\0"}) + ".npy"


def _write_model(request: CompileRequest, directory: Path) -> KernelsError | None:
    """Write `graph.onnx`, or return why that cannot be done. Only a command that reads it will mind."""
    if model := request.model:
        shutil.copyfile(model.path, directory / "graph.onnx")
        for path in model.external_data:
            copy = directory / os.path.relpath(path, model.path.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
        return None
    try:
        require_onnx()
        from kernels.frontend.onnx.export.model import export_model

        (directory / "graph.onnx").write_bytes(export_model(request.graph).SerializeToString())
    except KernelsError as error:
        return error
    return None


def _read(directory: Path, value: Value, role: str) -> Array:
    """Return the array in a value's file. The checker judges its dtype and its shape."""
    name = _file_name(value.name)
    try:
        with (directory / name).open("rb") as file:
            array: Array = np.lib.format.read_array(file)
    except FileNotFoundError:
        if role == "input":
            raise KernelRunError(f"the command removed its input '{value.name}'") from None
        found = ", ".join(sorted(os.listdir(directory))) or "nothing"
        message = f"the command left '{value.name}' unwritten: $KERNELS_OUT lacks {name}, and holds {found}"
        raise KernelRunError(message, "unwritten output") from None
    except Exception as error:  # NumPy reads the header as Python, so a damaged one can raise anything.
        raise KernelRunError(f"the {role} {name} is not a whole .npy file: {error}") from None
    own = numpy_dtype(value.dtype)
    if npy_dtype(value.dtype) != own and array.itemsize == own.itemsize and array.dtype.kind in "Vui":
        # A negative i4 that comes as an i8 has high bits, which are not part of it.
        return (array.view(np.uint8) & 15 if value.dtype.bits == 4 else array).view(own)
    return array.astype(array.dtype.newbyteorder("="), copy=False)
