"""Defines the devices, a simulated `Chip` and this machine's `Host`, and validates their figures.

docs/compiler/chips.md explains each figure.
"""

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kernels.ir.errors import KernelsError, suggestion
from kernels.ir.ops import OPS


def processor_count() -> int:
    """Return the number of processors that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _figure(minimum: int = 1, maximum: int = 1 << 30) -> Any:
    """Declare an integer figure, with the range that `check_figure` allows."""
    return field(metadata={"minimum": minimum, "maximum": maximum})


@dataclass(frozen=True, kw_only=True)
class Device:
    """The figures that every device has."""

    name: str
    # The simulator's race detector keeps a core's number in 12 bits.
    cores: int = _figure(maximum=4000)
    # The size of the unified buffer (UB): the fast memory in which one core keeps its tiles.
    ub_bytes: int = _figure()
    alignment: int = _figure(minimum=8, maximum=4096)
    vector_ops: int = _figure()
    vector_operands: int = _figure(minimum=4, maximum=32)

    @property
    def fixed_figures(self) -> dict[str, Any]:
        """The figures that are the same on every machine, by name."""
        return dict(vars(self))


@dataclass(frozen=True, kw_only=True)
class Host(Device):
    """This machine's processor. Its cores are threads, and its UB is the part of the cache that tiles use."""

    name: str = "host"
    cores: int = field(default_factory=processor_count)
    ub_bytes: int = 512 << 10
    alignment: int = 64
    vector_ops: int = 256
    vector_operands: int = 32

    @property
    def fixed_figures(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "cores"}


@dataclass(frozen=True, kw_only=True)
class Chip(Device):
    """A simulated accelerator, as a chip file describes it.

    The upper bounds on axes, operands, queues and queue depth are the sizes of the arrays in `device.h`.
    """

    # What its instructions and queues can do.
    packed_rows: bool
    copy_axes: int = _figure(minimum=2, maximum=8)
    copy_rows: int = _figure()
    nddma_axes: int = _figure(minimum=0, maximum=8)
    in_queues: int = _figure(maximum=32)
    out_queues: int = _figure(maximum=32)
    queue_depth: int = _figure(maximum=2)
    bf16_ops: tuple[str, ...]

    # What its instructions cost.
    launch_cycles: int = _figure(minimum=0)
    copy_startup_cycles: int = _figure(minimum=0)
    copy_bytes_per_cycle: int = _figure()
    gm_bytes_per_cycle: int = _figure()
    burst_bytes: int = _figure()
    nddma_element_bytes: int = _figure()
    vector_startup_cycles: int = _figure(minimum=0)
    vector_bytes: int = _figure(minimum=8)
    operand_cycles: int = _figure(minimum=0)
    basic_cycles: int = _figure(minimum=0)
    divide_cycles: int = _figure(minimum=0)
    special_cycles: int = _figure(minimum=0)
    shuffle_cycles: int = _figure(minimum=0)
    matrix_startup_cycles: int = _figure(minimum=0)
    matrix_side: int = _figure()

    @staticmethod
    def from_figures(figures: Mapping[str, Any], where: str) -> "Chip":
        """Return a chip from figures that have each passed `check_figure`. Raise if any is missing."""
        if missing := [key for key in _FIGURES if key not in figures]:
            advice = "Give them, or take them from a built-in chip with 'extends: base'."
            raise KernelsError(f"{where}: these figures are missing: {', '.join(missing)}. {advice}")
        return Chip(**{**figures, "bf16_ops": tuple(figures["bf16_ops"])})


_FIGURES = {entry.name: entry for entry in dataclasses.fields(Chip)}


def check_figure(key: str, value: object, where: str) -> None:
    """Raise `KernelsError` unless `key` is a chip's figure and `value` suits it.

    `where` starts the message.
    """
    if key not in _FIGURES:
        raise KernelsError(f"{where}: unknown figure '{key}'.{suggestion(key, [*_FIGURES, 'extends'])}")
    if requirement := _unmet_requirement(_FIGURES[key], value):
        raise KernelsError(f"{where}: '{key}' must be {requirement}, not {value!r}")


def _unmet_requirement(entry: dataclasses.Field[Any], value: object) -> str | None:
    """Return what a figure must be, in words, or None if the value is valid."""
    if entry.type is bool:
        return None if isinstance(value, bool) else "true or false"
    if entry.name == "bf16_ops":
        known = isinstance(value, list | tuple) and all(isinstance(op, str) and op in OPS for op in value)
        return None if known else "a list of ops"
    if not entry.metadata:
        return None if isinstance(value, str) and value else "some text"
    minimum, maximum = entry.metadata["minimum"], entry.metadata["maximum"]
    if type(value) is not int or not minimum <= value <= maximum:
        return f"a whole number from {minimum} to {maximum}"
    return "a power of two" if entry.name == "alignment" and value & (value - 1) else None
