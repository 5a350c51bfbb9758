"""Compares text, files and directories with golden ones, or under --update rewrites those."""

import codecs
import operator
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path

from harness.layout import SET_ASIDE, SUITES

_DIFFERENCE_LINES = 30
_MAX_FILES_SHOWN = 10
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ACCEPT = "If the change is right, accept it with --update"
# A path may follow an option such as -I, or a colour's code, but is no part of a longer one.
_PATH = rb"(?:(?<![\w.])|(?<=-[A-Za-z])|(?<=[\d\[]m))%s(?![\w-]|\.\w)"


class Goldens:
    """Golden paths are from `root`. That and `tmpdir` differ between runs, so both sides are masked."""

    def __init__(self, root: Path, tmpdir: str, update: bool) -> None:
        self._root, self._tmpdir, self._update = root, tmpdir, update
        self._aside = root / SET_ASIDE / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        # What it has done that a person should hear of.
        self.notes: list[str] = []

    @cached_property
    def _masks(self) -> list[tuple[re.Pattern[bytes], bytes]]:
        named = ((self._tmpdir, b"<tmpdir>"), (str(self._root), b"<root>"))
        masks = {
            own: mask for path, mask in named if path for own in (os.path.realpath(path), path.rstrip("/"))
        }
        paths = sorted(filter(os.path.isabs, masks.keys() - {"/"}), key=len, reverse=True)
        return [(re.compile(_PATH % re.escape(os.fsencode(path))), masks[path]) for path in paths]

    def _masked(self, content: bytes) -> bytes:
        for pattern, mask in self._masks:
            content = pattern.sub(mask, content)
        return content

    def check_bytes(self, content: bytes, name: str, label: str) -> Iterator[str]:
        """Yield a message if `content`, which is called `label`, differs from the golden file."""
        path, actual = self._root / name, self._masked(content)
        golden = self._masked(path.read_bytes()) if path.is_file() else None
        if actual == golden:
            return
        if path.is_dir():
            yield f"the golden {name} is a directory, and {label} is not"
        elif self._update:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(actual)
        elif golden is None:
            yield f"the golden file {name} does not exist. Write it with --update"
        elif golden.startswith(_MARKS) and not actual.startswith(_MARKS):
            yield f"the golden file {name} starts with a byte-order mark. Save it as UTF-8 without one"
        else:
            yield f"{label} differs from {name}. {_ACCEPT}\n{_difference(golden, actual, name, label)}"

    def check_directory(self, directory: Path, name: str, label: str) -> Iterator[str]:
        """Compare the names and contents of the files below, but for Git's own."""
        golden = self._root / name
        real, others = golden.resolve(), ((self._root / SUITES).resolve(), directory.resolve())
        if real.is_relative_to(others[1]) or any(other.is_relative_to(real) for other in others):
            yield f"the golden {name} overlaps {label} or holds the manifests. Give it a directory of its own"
        elif golden.is_file():
            yield f"{label} is a directory, and the golden {name} is not"
        elif not golden.exists() and not self._update:
            yield f"the golden directory {name} does not exist. Write it with --update"
        else:
            problems = list(self._check_files(_files_in(directory), golden, name, label))
            yield from problems[:_MAX_FILES_SHOWN]
            if len(problems) > _MAX_FILES_SHOWN:
                yield f"{len(problems) - _MAX_FILES_SHOWN} more files differ"

    def _check_files(self, actual: Mapping[str, Path], golden: Path, name: str, label: str) -> Iterator[str]:
        expected = _files_in(golden)
        for each in sorted(expected.keys() - actual.keys()):
            if self._update:
                self._set_aside(expected[each], golden)
            else:
                yield f"{label} lacks {each}, which {name} has. {_ACCEPT}"
        for each, path in sorted(actual.items()):
            if each in expected or self._update:
                content = path.read_bytes() if path.is_file() else b"link to " + os.fsencode(path.readlink())
                yield from self.check_bytes(content, f"{name}/{each}", f"{label}/{each}")
            else:
                yield f"{label} has {each}, which {name} lacks. {_ACCEPT}"
        if self._update:
            golden.mkdir(parents=True, exist_ok=True)

    def _set_aside(self, path: Path, golden: Path) -> None:
        """Move a file away, since a mistaken `golden` must lose nothing. Remove directories left empty."""
        import shutil

        kept = self._aside / golden.name / path.relative_to(golden)
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, kept)
        self.notes.append(f"moved {os.path.relpath(path, self._root)} to {kept.relative_to(self._root)}")
        with suppress(OSError):
            while (path := path.parent) != golden:
                path.rmdir()


def _files_in(directory: Path) -> dict[str, Path]:
    found = {}
    for parent, directories, names in os.walk(directory):
        directories[:] = [name for name in directories if name != ".git"]
        for path in (Path(parent, name) for name in (*names, *directories) if not name.startswith(".git")):
            if path.is_file() or path.is_symlink():
                found[str(path.relative_to(directory))] = path
    return found


def _difference(golden: bytes, actual: bytes, name: str, label: str) -> str:
    import difflib

    if b"\0" in golden or b"\0" in actual:
        first = sum(1 for _ in takewhile(bool, map(operator.eq, golden, actual)))
        return f"they have {len(golden)} and {len(actual)} bytes, and first differ at offset {first}"
    sides = (each.decode(errors="surrogateescape").splitlines() for each in (golden, actual))
    lines = difflib.unified_diff(next(sides), next(sides), name, label, n=2, lineterm="")
    return "\n".join(islice(lines, _DIFFERENCE_LINES)) or "only the line endings differ"
