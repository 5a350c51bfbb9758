"""Finds and reads chip files: the built-in ones by name, and a user's by path.

The built-in files are in `chips/`. A user's may be anywhere, and its name ends in `.yaml` or `.yml`. It holds
one flat YAML mapping, in UTF-8 or in UTF-16 with a BOM, of at most 64 KiB:

    version: 1      # optional; 1 is the only version so far
    extends: v35    # optional; a built-in chip, which supplies the figures that are left out
    name: mine      # optional; by default the file's name without its suffix
    cores: 16       # and any other field of `Chip`

A figure is a decimal integer, `true` or `false`, or for `bf16_ops` a list of ops. Without `extends`, every
figure must be given. docs/compiler/chips.md lists them with their ranges.

Nothing in a damaged file is skipped or guessed. Bad YAML, another version, an unknown or repeated key and a
value out of range each raise `KernelsError` with the file and the line. Users keep these files, so every
later release must still read version 1.
"""

import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from kernels.device.hardware import Chip, Device, Host, check_figure
from kernels.device.plugins import command_of, find_plugin, is_chip_file, plugin_names
from kernels.ir.errors import KernelsError, suggestion

_CHIPS_DIRECTORY = Path(__file__).parent / "chips"
_VERSION = 1
_MAX_FILE_BYTES = 1 << 16
_BOOLEANS = {"true": True, "false": False}
# What to add to a syntax error if one of these characters is on its line or the one before.
_ADVICE = {b"\t": ". Use spaces, not tabs", "\xa0".encode(): ". Replace the no-break space with a plain one"}


class _Loader(yaml.composer.Composer, yaml.CSafeLoader):
    """Parses with libyaml, which allows trailing tabs, and composes in Python, where deep nesting is safe."""

    def __init__(self, content: bytes) -> None:
        yaml.CSafeLoader.__init__(self, content)
        yaml.composer.Composer.__init__(self)


def built_in_names() -> tuple[str, ...]:
    """Return the names of the targets that ship with the package."""
    return tuple(sorted([*_built_in_chips(), Host.name]))


def load_device(target: str | os.PathLike[str], root: Path = Path(), /, **changes: Any) -> Device:
    """Return a built-in device, or the chip in a `.yaml` or `.yml` file under `root`, with figures changed.

    The host ignores the figures that only a chip has, so that one set of changes can serve every target.
    """
    name = os.fspath(target)
    if not is_chip_file(name) and name not in built_in_names():
        if find_plugin(name) or command_of(name):
            raise KernelsError(f"the target '{name}' is a plug-in, so it has no figures or stages")
        if name.endswith(".py"):
            raise KernelsError(f"the target '{name}' names no class. Write it as {name}:MyTarget")
        names = [*built_in_names(), *plugin_names()]
        known = f" The targets are {', '.join(names)}; or give FILE.yaml, FILE.py:CLASS or run:COMMAND."
        raise KernelsError(f"unknown target '{name}'.{suggestion(name, names) or known}")
    for key, value in changes.items():
        check_figure(key, value, f"target '{name}'")
    if name == Host.name:
        return Host(**{key: value for key, value in changes.items() if hasattr(Host(), key)})
    figures = _read_figures(root / name, name) if is_chip_file(name) else _built_in_figures(name)
    return Chip.from_figures(figures | changes, name)


@functools.cache
def _built_in_chips() -> list[str]:
    return sorted(path.stem for path in _CHIPS_DIRECTORY.glob("*.yaml"))


@functools.cache
def _built_in_figures(name: str) -> dict[str, Any]:
    return _read_figures(_CHIPS_DIRECTORY / f"{name}.yaml", name)


def _read_figures(path: Path, label: str) -> dict[str, Any]:
    """Return a file's checked figures, with those that it inherits. `label` names the file in errors."""
    inherited: dict[str, Any] = {}
    figures: dict[str, Any] = {"name": path.stem}
    for key, value, where in _entries(path, label):
        if key == "version":
            if value != _VERSION:
                raise KernelsError(
                    f"{where}: this release reads version {_VERSION} of chip files, not {value}"
                )
        elif key == "extends":
            parents = [name for name in _built_in_chips() if name != label]
            if value not in parents:
                raise KernelsError(f"{where}: 'extends' must be one of {', '.join(parents)}, not {value!r}")
            inherited = _built_in_figures(value)
        else:
            figures[key] = str(value) if key == "name" else value
            check_figure(key, figures[key], where)
    return inherited | figures


def _entries(path: Path, label: str) -> Iterator[tuple[str, Any, str]]:
    """Yield each key of a chip file with its value and its location, as `file:line`."""
    seen = set()
    for key_node, node in _parse(path, label).value:
        key, where = str(_scalar(key_node)), f"{label}:{key_node.start_mark.line + 1}"
        if key in seen:
            raise KernelsError(f"{where}: '{key}' is given twice")
        seen.add(key)
        value = [*map(_scalar, node.value)] if isinstance(node, yaml.SequenceNode) else _scalar(node)
        yield key, value, where


def _parse(path: Path, label: str) -> yaml.MappingNode:
    """Return the one YAML mapping in a chip file, as nodes, which know their lines."""
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise KernelsError(f"{label}: a chip file may hold at most {_MAX_FILE_BYTES} bytes")
        content = path.read_bytes()
        documents = list(yaml.compose_all(content, _Loader))
    except OSError as error:
        raise KernelsError(f"cannot read the chip file {label}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        shown = b"".join(content.splitlines()[max(line - 2, 0) : line])
        advice = next((text for character, text in _ADVICE.items() if character in shown), "")
        raise KernelsError(f"{label}:{line}: {error.problem}{advice}") from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise KernelsError(
            f"{label}:{line}: it is not YAML text ({error.reason}). Save it as UTF-8"
        ) from None
    except (RecursionError, ValueError):
        raise KernelsError(f"{label}:1: it is not a list of figures in YAML") from None
    documents = [each for each in documents if each.value != ""]
    document, others = next(iter(documents), None), documents[1:]
    if others:
        raise KernelsError(
            f"{label}:{others[0].start_mark.line + 1}: a second YAML document; a file holds one chip"
        )
    if not isinstance(document, yaml.MappingNode):
        raise KernelsError(
            f"{label}:1: a chip file holds figures by name, such as 'extends: base' and 'cores: 8'"
        )
    return document


def _scalar(node: yaml.Node) -> Any:
    """Return a node as an integer, a boolean or a string.

    Digits are always decimal, where YAML 1.1 would read 010 as eight.
    """
    if not isinstance(node, yaml.ScalarNode):
        # The caller rejects this text as a value, and quotes it in its error.
        return "a nested list or mapping"
    if re.fullmatch(r"[-+]?[0-9][0-9_]{0,30}", node.value):
        return int(node.value.replace("_", ""))
    return _BOOLEANS.get(node.value.lower(), node.value)
