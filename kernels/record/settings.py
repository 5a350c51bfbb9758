"""Decides which calls are recorded, how and where.

The settings come from the `KERNELS_GEN_CASE*` environment variables, which a `with recording(...)` block
overrides. They are read again for each call. docs/kernels/recording.md lists their values. The modes are:

    0   record nothing
    1   record shapes, with a recipe in place of each input's data
    2   record real inputs, as far as `dump_data` asks for them
    3   print a line on stderr for each call, and write no file
"""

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
# The largest value of each numeric setting. The other settings are strings.
_MAX_VALUES = {"mode": 3, "dump_data": 2, "dump_data_file": 1, "dump_data_output": 1, "dump_internal": 1}

# For a missing name, `os.environ.get` raises and catches an exception, which takes a third as long as a small
# kernel. So `may_be_on` reads the dictionary behind it.
_ENVIRONMENT: dict[bytes, bytes] = vars(os.environ)["_data"]
_SWITCH = _PREFIX.encode()

# The settings of each open `recording` block, by thread id, with the innermost block last.
_OVERRIDES: dict[int | None, list[dict[str, Any]]] = {}


class RecordingWarning(RuntimeWarning):
    """A warning that a call was not recorded as requested. The call itself still ran."""


@dataclass(frozen=True)
class Settings:
    """The recording settings for one call.

    `mode` comes from `KERNELS_GEN_CASE`, and a field such as `dump_data` from `KERNELS_GEN_CASE_DUMP_DATA`.
    """

    mode: int = 0
    dump_data: int = 0
    dump_data_file: int = 0
    dump_data_output: int = 0
    dump_internal: int = 0
    op_name: str = "all"
    dir: str = "."

    def mode_for(self, name: str, caller: int | None = None) -> int:
        """Return the mode in which to record the program or the operator `name`, by the `op_name` filter.

        In the filter, `-name` is never recorded and `+name` is recorded in mode 2. For a kernel, `caller` is
        the mode of its program, which applies if the filter does not list the kernel.
        """
        names = {each.strip() for each in self.op_name.split(";")} - {""}
        if not self.mode or f"-{name}" in names:
            return 0
        if f"+{name}" in names:
            return 2
        if name in names:
            return self.mode
        if caller is not None:
            return caller
        takes_all = "all" in names or all(each[0] in "+-" for each in names)
        return self.mode if takes_all else 0


def may_be_on() -> bool:
    """Return False if recording is certainly off. This is all that a call pays for in that case."""
    return _ENVIRONMENT.get(_SWITCH, b"0") != b"0" or bool(_OVERRIDES)


def current() -> Settings:
    """Return the settings for this thread: the environment, overridden by its open `recording` blocks.

    A thread with no blocks of its own follows those of the main thread. An environment variable with an
    invalid number gives a warning, and counts as 0.
    """
    chosen: dict[str, Any] = {}
    for block in list(
        _OVERRIDES.get(threading.get_ident()) or _OVERRIDES.get(threading.main_thread().ident) or ()
    ):
        chosen |= block
    for key in (field.name for field in dataclasses.fields(Settings) if field.name not in chosen):
        variable = _PREFIX if key == "mode" else f"{_PREFIX}_{key.upper()}"
        if not (text := os.environ.get(variable, "")):
            continue
        if key not in _MAX_VALUES:
            chosen[key] = text
        elif text.strip() in map(str, range(_MAX_VALUES[key] + 1)):
            chosen[key] = int(text)
        else:
            warn(
                f"{variable} is {text!r}, and is taken as 0; set it to a number from 0 to {_MAX_VALUES[key]}"
            )
    return Settings(**chosen)


@contextlib.contextmanager
def recording(
    mode: int = 1, dir: str | os.PathLike[str] | None = None, **others: int | str
) -> Iterator[None]:
    """Record the calls that are made inside a `with` block.

    The keywords are the fields of `Settings`, as in `dump_data=2`. Those that are left out come from an
    enclosing block or from the environment.
    """
    chosen: dict[str, Any] = {"mode": mode, **others} | ({} if dir is None else {"dir": os.fspath(dir)})
    known = [field.name for field in dataclasses.fields(Settings)]
    for key, value in chosen.items():
        if key not in known:
            raise KernelsError(
                f"recording has no setting '{key}'.{suggestion_or_list(key, known, 'settings')}"
            )
        if not (value in range(_MAX_VALUES[key] + 1) if key in _MAX_VALUES else isinstance(value, str)):
            wanted = f"a number from 0 to {_MAX_VALUES[key]}" if key in _MAX_VALUES else "text"
            raise KernelsError(f"recording's {key} must be {wanted}, not {value!r}")
    thread = threading.get_ident()
    blocks = _OVERRIDES.setdefault(thread, [])
    blocks.append(chosen)
    try:
        yield
    finally:
        blocks[:] = [block for block in blocks if block is not chosen]
        if not blocks:
            del _OVERRIDES[thread]


def warn(message: str) -> None:
    """Issue a `RecordingWarning`."""
    warnings.warn(message, RecordingWarning, stacklevel=2)
