"""A chip: the limits that generated code must keep to, and what its instructions cost."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kernels.ir.errors import KernelsError, suggestion
from kernels.ir.ops import OPS


def _figure(meaning: str, least: int = 1, most: int = 1 << 30) -> Any:
    return field(metadata={"meaning": meaning, "least": least, "most": most})


@dataclass(frozen=True, kw_only=True)
class Chip:
    """The figures of one chip file. The upper bounds are those of the tables in `device.h`."""

    name: str
    simulated: bool = True
    cores: int = _figure("cores", most=4000)
    ub_bytes: int = _figure("bytes of UB in each core")
    alignment: int = _figure("every UB address is a multiple of this many bytes", least=8, most=4096)
    packed_rows: bool
    copy_axes: int = _figure("axes in one copy: the run, the rows, and loop mode's", least=2, most=8)
    copy_rows: int = _figure("the largest count on a copy's outer axes")
    nddma_axes: int = _figure("axes in one NDDMA load, or 0 if there is none", least=0, most=8)
    in_queues: int = _figure("queues that the load and matrix pipes fill", most=32)
    out_queues: int = _figure("queues that the vector pipe fills", most=32)
    queue_depth: int = _figure("buffers in each queue", most=2)
    vector_ops: int = _figure("ops in one vector instruction")
    vector_operands: int = _figure("operands of one vector instruction, results included", least=4, most=32)
    bf16_ops: tuple[str, ...]

    launch_cycles: int = _figure("cycles between the start of one core and the next", least=0)
    copy_startup_cycles: int = _figure("cycles to start a copy", least=0)
    copy_bytes_per_cycle: int = _figure("the rate of one core's load or store pipe")
    gm_bytes_per_cycle: int = _figure("the rate that all running cores share")
    burst_bytes: int = _figure("a run is charged in whole bursts of this size; storing part of one costs two")
    nddma_element_bytes: int = _figure("what an element is charged when NDDMA fetches it alone")
    vector_startup_cycles: int = _figure("cycles to start a vector instruction", least=0)
    vector_bytes: int = _figure("bytes in one beat of the vector unit", least=8)
    operand_cycles: int = _figure("cycles a beat for each UB operand", least=0)
    basic_cycles: int = _figure("cycles a beat for each basic op", least=0)
    divide_cycles: int = _figure("cycles a beat for each division or root", least=0)
    special_cycles: int = _figure("cycles a beat for each transcendental op", least=0)
    shuffle_cycles: int = _figure("cycles a beat to move elements with a stride", least=0)
    matrix_startup_cycles: int = _figure("cycles to start a matrix instruction", least=0)
    matrix_side: int = _figure("the matrix unit multiplies square blocks of this side, one a cycle")

    @staticmethod
    def from_figures(figures: Mapping[str, Any], where: str) -> "Chip":
        """A chip from figures that have each been checked."""
        if missing := [key for key in _FIGURES if key not in figures]:
            advice = "Give them, or take them from a built-in chip with 'extends: base'."
            raise KernelsError(f"{where}: these figures are missing: {', '.join(missing)}. {advice}")
        return Chip(**{**figures, "bf16_ops": tuple(figures["bf16_ops"])})


_FIGURES = {entry.name: entry for entry in dataclasses.fields(Chip) if entry.name != "simulated"}


def check_figure(key: str, value: object, where: str) -> None:
    if key not in _FIGURES:
        raise KernelsError(f"{where}: unknown figure '{key}'.{suggestion(key, [*_FIGURES, 'extends'])}")
    if wanted := _fault(_FIGURES[key], value):
        raise KernelsError(f"{where}: '{key}' must be {wanted}, not {value!r}")


def _fault(entry: dataclasses.Field[Any], value: object) -> str | None:
    """What the figure should have been, if it is wrong."""
    if entry.type is bool:
        return None if isinstance(value, bool) else "true or false"
    if entry.name == "bf16_ops":
        known = isinstance(value, list | tuple) and all(isinstance(op, str) and op in OPS for op in value)
        return None if known else "a list of ops"
    if not entry.metadata:
        return None if isinstance(value, str) else "text"
    least, most = entry.metadata["least"], entry.metadata["most"]
    if type(value) is not int or not least <= value <= most:
        return f"a whole number from {least} to {most}"
    return "a power of two" if entry.name == "alignment" and value & value - 1 else None
