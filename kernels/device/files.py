"""Finds and reads chip files: the built-in ones by name, and a user's by path."""

import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from kernels.device.chip import Chip, check_figure
from kernels.device.plugins import installed_plugins, is_chip_file
from kernels.ir.errors import KernelsError, suggestion
from kernels.ir.text import encoding_of

_FOLDER = Path(__file__).parent / "chips"
_VERSION = 1
_LARGEST_FILE = 1 << 16
_WORDS = {"true": True, "false": False}


@functools.cache
def built_in_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in _FOLDER.glob("*.yaml")))


def load_chip(chip: str | os.PathLike[str], root: Path = Path(), /, **changes: Any) -> Chip:
    """A built-in chip, or the one in a `.yaml` or `.yml` file under `root`, with some figures changed."""
    name = os.fspath(chip)
    if is_chip_file(name):
        figures = _read(root / name, name)
    elif name in built_in_names():
        figures = _built_in(name)
    else:
        if name in installed_plugins():
            raise KernelsError(f"the target '{name}' is a plug-in, so it has no figures or stages")
        names = [*built_in_names(), *sorted(installed_plugins())]
        known = f" The targets are {', '.join(names)}; or give the path of a .yaml file."
        raise KernelsError(f"unknown target '{name}'.{suggestion(name, names) or known}")
    for key, value in changes.items():
        check_figure(key, value, f"target '{name}'")
    return Chip.from_figures(figures | changes, name)


@functools.cache
def _built_in(name: str) -> dict[str, Any]:
    figures = _read(_FOLDER / f"{name}.yaml", name)
    return figures | {"simulated": False, "cores": _processors()} if name == "host" else figures


def _processors() -> int:
    """Those that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _read(path: Path, label: str) -> dict[str, Any]:
    inherited: dict[str, Any] = {}
    figures: dict[str, Any] = {"name": path.stem}
    for key, value, where in _entries(path, label):
        if key == "version":
            if value != _VERSION:
                raise KernelsError(
                    f"{where}: this release reads version {_VERSION} of chip files, not {value}"
                )
        elif key == "extends":
            simulated = [name for name in built_in_names() if name not in ("host", label)]
            if value not in simulated:
                raise KernelsError(f"{where}: 'extends' must be one of {', '.join(simulated)}, not {value!r}")
            inherited = _built_in(value)
        else:
            figures[key] = str(value) if key == "name" else value
            check_figure(key, figures[key], where)
    return inherited | figures


def _entries(path: Path, label: str) -> Iterator[tuple[str, Any, str]]:
    """Each key with its value and its place."""
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise KernelsError(f"{label}: a chip file may hold at most {_LARGEST_FILE} bytes")
        documents = list(yaml.compose_all(_text(path.read_bytes(), label), yaml.SafeLoader))
    except OSError as error:
        raise KernelsError(f"cannot read the chip file {label}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        advice = ". Use spaces, not tabs" * ("'\\t'" in str(error.problem))
        raise KernelsError(f"{label}:{line}: {error.problem}{advice}") from None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        raise KernelsError(f"{label}:1: it is not YAML text in UTF-8 or UTF-16") from None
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
    seen = set()
    for key_node, node in document.value:
        key, where = str(_scalar(key_node)), f"{label}:{key_node.start_mark.line + 1}"
        if key in seen:
            raise KernelsError(f"{where}: '{key}' is given twice")
        seen.add(key)
        yield (
            key,
            [*map(_scalar, node.value)] if isinstance(node, yaml.SequenceNode) else _scalar(node),
            where,
        )


def _text(content: bytes, label: str) -> str:
    """Without what editors leave at the end of a line or of the file, which YAML does not always take."""
    text = content.decode(encoding_of(content), "replace")
    lines = [line.rstrip(" \t") for line in re.split("\r\n?|\n", text.rstrip("\x1a\r\n"))]
    for number, line in enumerate(lines, 1):
        if re.search("[\0-\x08\x0b-\x1f\ufffd]", line):
            raise KernelsError(f"{label}:{number}: it is not YAML text in UTF-8 or UTF-16. Save it as UTF-8")
        if "\xa0" in line.partition("#")[0]:
            raise KernelsError(f"{label}:{number}: replace the no-break space with a plain one")
    return "\n".join(lines)


def _scalar(node: yaml.Node) -> Any:
    """Digits are decimal, where YAML 1.1 would read 010 as eight."""
    if not isinstance(node, yaml.ScalarNode):
        return "a nested list or mapping"
    if re.fullmatch(r"[-+]?[0-9][0-9_]{0,30}", node.value):
        return int(node.value.replace("_", ""))
    return _WORDS.get(node.value.lower(), node.value)
