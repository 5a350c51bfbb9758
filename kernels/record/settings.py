"""What is recorded, and where: from the environment, or from a `recording` block."""

import contextlib
import dataclasses
import os
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kernels.ir.errors import KernelsError, suggestion_or_list

_PREFIX = "KERNELS_GEN_CASE"
_HIGHEST = {"mode": 3, "dump_data": 2, "dump_data_file": 1, "dump_data_output": 1, "dump_internal": 1}

# `os.environ` raises and catches an error for a missing name, which takes a third as long as a small kernel.
# The dictionary behind it does not.
_ENVIRONMENT: dict[bytes, bytes] = vars(os.environ)["_data"]
_SWITCH = _PREFIX.encode()

# The open blocks of each thread that has any, the innermost last.
_BLOCKS: dict[int | None, list[dict[str, Any]]] = {}


class RecordingWarning(RuntimeWarning):
    """A call was not recorded as asked. It ran all the same."""


@dataclass(frozen=True)
class Settings:
    """A field is named as its variable is, after the prefix."""

    mode: int = 0
    dump_data: int = 0
    dump_data_file: int = 0
    dump_data_output: int = 0
    dump_internal: int = 0
    op_name: str = "all"
    dir: str = "."

    def mode_of(self, name: str, caller: int | None = None) -> int:
        """A kernel that is not listed takes the mode of its `caller`."""
        names = {each.strip() for each in self.op_name.split(";")} - {""}
        if not self.mode or f"-{name}" in names:
            return 0
        if f"+{name}" in names:
            return 2
        if name in names:
            return self.mode
        takes_all = "all" in names or all(each[0] in "+-" for each in names)
        return self.mode * takes_all if caller is None else caller


def may_be_on() -> bool:
    """All that a call pays while recording is off."""
    return _ENVIRONMENT.get(_SWITCH, b"0") != b"0" or bool(_BLOCKS)


def current() -> Settings:
    """A thread follows its own blocks, or else the main thread's. They are laid over the environment."""
    chosen: dict[str, Any] = {}
    for block in list(_BLOCKS.get(threading.get_ident()) or _BLOCKS.get(threading.main_thread().ident) or ()):
        chosen |= block
    for key in (field.name for field in dataclasses.fields(Settings) if field.name not in chosen):
        variable = _PREFIX if key == "mode" else f"{_PREFIX}_{key.upper()}"
        if not (text := os.environ.get(variable, "")):
            continue
        if key not in _HIGHEST:
            chosen[key] = text
        elif text.strip() in map(str, range(_HIGHEST[key] + 1)):
            chosen[key] = int(text)
        else:
            warn(f"{variable} is {text!r}, and is taken as 0; set it to a number from 0 to {_HIGHEST[key]}")
    return Settings(**chosen)


@contextlib.contextmanager
def recording(
    mode: int = 1, dir: str | os.PathLike[str] | None = None, **others: int | str
) -> Iterator[None]:
    """Records the calls in a block. `others` stand for the remaining variables, as in `dump_data=2`."""
    chosen: dict[str, Any] = {"mode": mode, **others} | ({} if dir is None else {"dir": os.fspath(dir)})
    known = [field.name for field in dataclasses.fields(Settings)]
    for key, value in chosen.items():
        if key not in known:
            raise KernelsError(
                f"recording has no setting '{key}'.{suggestion_or_list(key, known, 'settings')}"
            )
        if not (value in range(_HIGHEST[key] + 1) if key in _HIGHEST else isinstance(value, str)):
            wanted = f"a number from 0 to {_HIGHEST[key]}" if key in _HIGHEST else "text"
            raise KernelsError(f"recording's {key} must be {wanted}, not {value!r}")
    thread = threading.get_ident()
    blocks = _BLOCKS.setdefault(thread, [])
    blocks.append(chosen)
    try:
        yield
    finally:
        blocks[:] = [block for block in blocks if block is not chosen]
        if not blocks:
            del _BLOCKS[thread]


def warn(message: str) -> None:
    warnings.warn(message, RecordingWarning, stacklevel=2)
