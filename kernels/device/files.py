"""Finds and reads chip files."""

import functools
from pathlib import Path
from typing import Any

import yaml

from kernels.device.chip import Chip
from kernels.ir.errors import KernelsError

_FOLDER = Path(__file__).parent / "chips"


@functools.cache
def built_in_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in _FOLDER.glob("*.yaml")))


@functools.cache
def _built_in_figures(name: str) -> dict[str, Any]:
    return {"name": name, **yaml.safe_load((_FOLDER / f"{name}.yaml").read_bytes())}


def load_chip(name: str, **changes: Any) -> Chip:
    """A built-in chip, with some of its figures changed."""
    if name not in built_in_names():
        raise KernelsError(f"unknown chip '{name}'. The chips are {', '.join(built_in_names())}.")
    return Chip.from_figures({**_built_in_figures(name), **changes}, f"chip '{name}'")
