"""Turns a word of the command line, a graph file, an ONNX file or a case's id, into a case's keys."""

import contextlib
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.engine.workspace import Workspace
from harness.errors import HarnessError
from harness.layout import SUITES
from kernels.cases.settings import Written
from kernels.ir.errors import KernelsError
from kernels.ir.text import encoding_of
from kernels.record.reader import SUFFIX

_MOST_LISTED = 5


@dataclass(frozen=True)
class Unlisted:
    """A case that is in no manifest. Its `id` is its file's path, if it has one."""

    id: str
    settings: Mapping[str, Any]

    def locate(self, *path: str | int, line: int | None = None) -> str:
        if path and path[0] in ("target", "fusion", "tiling"):
            return f"--{path[0]}"
        return f"{self.id}:{line}" if line else self.id


def find_case(word: str) -> tuple[Written, Path]:
    cases, root = find_cases(word)
    if len(cases) > 1:
        ids = ", ".join(case.id for case in cases[:_MOST_LISTED]) + ", ..." * (len(cases) > _MOST_LISTED)
        raise KernelsError(f"'{word}' matches {len(cases)} cases. Name one of them: {ids}")
    return cases[0], root


def find_cases(word: str) -> tuple[list[Written], Path]:
    """The kernel cases, and the folder that their paths start from."""
    if os.path.exists(word) and not os.path.isdir(word):
        path = Path(word)
        if path.suffix.lower() == SUFFIX:
            raise KernelsError(f"{word} is a recording, not a graph. {_conversion([word])}")
        keys = {"model": path.name} if path.suffix.lower() == ".onnx" else {"graph": _text_of(word)}
        return [Unlisted(word, keys)], path.parent
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / SUITES).is_dir()), None)
    if root is None:
        raise KernelsError(
            f"there is no file {word}, and no {SUITES}/ folder to look for a case of that name in"
        )
    try:
        with contextlib.closing(Workspace(str(root), str(here))) as workspace:
            selected = workspace.load({}).selectors.select(word)
    except HarnessError as error:
        raise KernelsError(
            str(error) if word not in str(error) else f"there is no file {word}, and {error}"
        ) from None
    cases = [case for case in selected if case.id.endswith(f":{word}")] or selected
    if all(case.kind != "kernel" for case in cases):
        first, advice = cases[0], "Run it with doit."
        if first.kind == "replay":
            target = ["--target", first.settings["target"]] if "target" in first.settings else []
            advice = _conversion([os.path.relpath(root / first.settings["files"][0]), *target])
        raise KernelsError(f"{first.id} is a {first.kind} case, not a kernel case. {advice}")
    return list({case.id: case for case in cases if case.kind == "kernel"}.values()), root


def _conversion(arguments: list[str]) -> str:
    return f"To make a kernel case of it, run: kernels replay {shlex.join(arguments)} --to-yaml"


def _text_of(path: str) -> str:
    try:
        content = Path(path).read_bytes()
        return content.decode(encoding_of(content))
    except OSError as error:
        raise KernelsError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise KernelsError(f"{path} is not text in UTF-8 or UTF-16. Save it as UTF-8.") from None
