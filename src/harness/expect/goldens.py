"""Compares text, files and directories with golden ones, or under --update proposes new goldens.

A proposal waits in the job's scratch directory, as a pickled `Proposal` in the envelope of `storage.save`,
under a random name. That way it can come from a warm worker too. It lasts for only one attempt, and one that
is damaged is dropped with a warning.
"""

import codecs
import os
import re
import stat
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from harness import storage
from harness.cache.set_aside import SetAside
from harness.expect import context
from harness.layout import SUITES

_MAX_FILES_SHOWN = 10
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_UPDATE_HINT = "If the change is right, accept it with --update"
# Matches a path to mask. It may follow an option such as -I, or a colour code, but not be part of a longer
# name.
_PATH_PATTERN = rb"(?:(?<![\w.])|(?<=-[A-Za-z])|(?<=[\d\[]m))%s(?![\w-]|\.\w)"
_PROPOSAL_VERSION = "1"

_CONTEXT_LINES = 2
_MAX_SHOWN_LINES = 30
_MAX_SHOWN_WIDTH = 200
# difflib can take cubic time, so it gets only this much of each side.
_MAX_COMPARED_LINES = 200
_MAX_COMPARED_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 16


class Proposal(NamedTuple):
    """The content that a case would give a golden file or directory under --update."""

    # With links resolved, so that a link to the golden stays a link.
    path: str
    # For a directory, the names of its files, joined by NUL.
    content: bytes
    is_directory: bool = False
    # There is nothing to write, but another case that shares the golden must still agree with it.
    is_unchanged: bool = False

    def apply(self, set_aside: SetAside) -> None:
        """Write the golden. A file is replaced atomically, and keeps its mode.

        For a directory, only the surplus files are dealt with: each of its other files has a proposal of its
        own. They are set aside and not deleted, so that a mistaken `golden` key loses nothing.
        """
        if self.is_directory:
            names = set(os.fsdecode(self.content).split("\0"))
            for path in (path for name, path in list_files(Path(self.path)).items() if name not in names):
                set_aside.take(str(path))
                storage.remove_empty_parents(str(path), self.path)
            os.makedirs(self.path, exist_ok=True)
        elif not self.is_unchanged:
            mode = None
            with suppress(FileNotFoundError):
                mode = stat.S_IMODE(os.stat(self.path).st_mode)
            storage.write_atomically(self.path, self.content, exact_mode=mode)


def load_proposals(directory: str) -> list[Proposal]:
    """Return the proposals that a case left in a directory, with directories first to make room for files."""
    names = os.listdir(directory) if os.path.isdir(directory) else ()
    found = filter(None, (storage.load(f"{directory}/{name}", _PROPOSAL_VERSION) for name in names))
    return sorted(found, key=lambda each: (not each.is_directory, each.path))


class Goldens:
    """The comparisons of one case with its goldens, whose names are paths from `root`.

    On both sides `root`, `tmpdir` and secrets are masked, so that a golden holds in any checkout and any run.
    With `update`, a difference gives a proposal and no message.
    """

    def __init__(self, root: Path, tmpdir: str, update: bool) -> None:
        self._root, self._tmpdir, self._update = root, tmpdir, update
        self._context = context.current()

    @cached_property
    def _masks(self) -> list[tuple[bytes, bytes]]:
        """Each spelling of a path with its mask, the longest first, since one may lie inside the other."""
        named = ((self._tmpdir, b"<tmpdir>"), (str(self._root), b"<root>"))
        masks = {
            spelling: mask
            for path, mask in named
            if path
            for spelling in (os.path.realpath(path), path.rstrip("/"))
        }
        paths = sorted(filter(os.path.isabs, masks.keys() - {"/"}), key=len, reverse=True)
        return [(os.fsencode(path), masks[path]) for path in paths]

    def _mask(self, content: bytes) -> bytes:
        for path, mask in self._masks:
            if path in content:
                content = re.sub(_PATH_PATTERN % re.escape(path), mask, content)
        return self._context.secrets.masked_bytes(content)

    def check_bytes(self, content: bytes, name: str, label: str) -> Iterator[str]:
        """Yield a message if `content`, which messages call `label`, differs from the golden file `name`."""
        path, actual = self._root / name, self._mask(content)
        golden = self._mask(path.read_bytes()) if path.is_file() else None
        if golden is None and path.exists():
            what = "a directory" if path.is_dir() else "no plain file"
            yield f"the golden {name} is {what}, and {label} is not"
        elif self._update:
            self._propose(Proposal(os.path.realpath(path), actual, is_unchanged=actual == golden))
        elif actual == golden:
            return
        elif golden is None:
            yield f"the golden file {name} does not exist. Write it with --update"
        elif golden.startswith(_BYTE_ORDER_MARKS) and not actual.startswith(_BYTE_ORDER_MARKS):
            yield f"the golden file {name} starts with a byte-order mark. Save it as UTF-8 without one"
        else:
            diff = _describe_difference(golden, actual, name, label)
            yield f"{label} differs from {name}. {_UPDATE_HINT}\n{diff}"

    def check_directory(
        self, directory: Path, name: str, label: str, stale: Container[Path]
    ) -> Iterator[str]:
        """Yield a message for each difference between the files below `directory` and the golden `name`.

        Git's own files are ignored, and so are the `stale` ones, which the case did not write.
        """
        golden = self._root / name
        real, output, suites = golden.resolve(), directory.resolve(), (self._root / SUITES).resolve()
        if real.is_relative_to(output) or output.is_relative_to(real) or suites.is_relative_to(real):
            yield f"the golden {name} overlaps {label} or holds the manifests. Give it a directory of its own"
        elif golden.is_file():
            yield f"{label} is a directory, and the golden {name} is not"
        elif not golden.exists() and not self._update:
            yield f"the golden directory {name} does not exist. Write it with --update"
        else:
            actual = {each: path for each, path in sorted(list_files(directory).items()) if path not in stale}
            if self._update:
                self._propose(Proposal(str(real), os.fsencode("\0".join(actual)), is_directory=True))
            problems = list(self._check_files(actual, golden, name, label))
            yield from problems[:_MAX_FILES_SHOWN]
            if len(problems) > _MAX_FILES_SHOWN:
                yield f"{len(problems) - _MAX_FILES_SHOWN} more files differ"

    def _check_files(self, actual: Mapping[str, Path], golden: Path, name: str, label: str) -> Iterator[str]:
        expected = list_files(golden)
        for each in () if self._update else sorted(expected.keys() - actual.keys()):
            yield f"{label} lacks {each}, which {name} has. {_UPDATE_HINT}"
        for each, path in actual.items():
            content = path.read_bytes() if path.is_file() else b"link to " + os.fsencode(path.readlink())
            if self._update and not (each in expected and expected[each].is_file()):
                self._propose(Proposal(str(golden.resolve() / each), self._mask(content)))
            elif each in expected:
                yield from self.check_bytes(content, f"{name}/{each}", f"{label}/{each}")
            else:
                yield f"{label} has {each}, which {name} lacks. {_UPDATE_HINT}"

    def _propose(self, proposal: Proposal) -> None:
        if directory := self._context.proposals_directory:
            storage.save(f"{directory}/{os.urandom(8).hex()}", _PROPOSAL_VERSION, proposal)
        else:
            proposal.apply(SetAside(str(self._root)))


def list_files(directory: Path) -> dict[str, Path]:
    """Return the files and links below a directory, by their paths from it. Git's own are left out."""
    found = {}
    for parent, directories, names in os.walk(directory):
        directories[:] = [name for name in directories if name != ".git"]
        for path in (Path(parent, name) for name in (*names, *directories) if not name.startswith(".git")):
            if path.is_file() or path.is_symlink():
                found[str(path.relative_to(directory))] = path
    return found


def _describe_difference(old: bytes, new: bytes, old_name: str, new_name: str) -> str:
    """Describe where two contents first differ, in linear time and a bounded number of lines.

    The result is the start of a unified diff. For binary contents it is an offset, and for a difference far
    into a long line it is an excerpt of that line.
    """
    import difflib

    offset = _first_difference(old, new)
    if b"\0" in old or b"\0" in new:
        return f"they have {len(old)} and {len(new)} bytes, and first differ at offset {offset}"
    start = line_start = old.rfind(b"\n", 0, offset) + 1
    if offset - line_start > _MAX_SHOWN_WIDTH // 2:
        number = old.count(b"\n", 0, offset) + 1
        ends = (_decode(each[offset - 40 : offset + 60]).partition("\n")[0] for each in (old, new))
        where = f"in line {number}, at byte {offset - line_start + 1}"
        return f"they first differ {where}:\n-...{next(ends)}\n+...{next(ends)}"
    # Start a few lines earlier, for context, unless those lines are huge.
    for _ in range(_CONTEXT_LINES):
        start = old.rfind(b"\n", 0, max(0, start - 1)) + 1
    start = start if line_start - start < _BLOCK_BYTES else line_start
    sides = [
        _decode(each[start : start + _MAX_COMPARED_BYTES]).splitlines()[:_MAX_COMPARED_LINES]
        for each in (old, new)
    ]
    lines = difflib.unified_diff(sides[0], sides[1], old_name, new_name, n=_CONTEXT_LINES, lineterm="")
    skipped = old.count(b"\n", 0, start)
    shown = (_shift_hunk_header(line, skipped) if line[:2] == "@@" else _truncate(line) for line in lines)
    return "\n".join(islice(shown, _MAX_SHOWN_LINES)) or "only the line endings differ"


def _first_difference(old: bytes, new: bytes) -> int:
    """Return the offset of the first byte that differs, or else the length of the shorter content."""
    end = min(len(old), len(new))
    # Comparing whole blocks is fast. Only the block that differs is gone through byte by byte.
    blocks = (
        at for at in range(0, end, _BLOCK_BYTES) if old[at : at + _BLOCK_BYTES] != new[at : at + _BLOCK_BYTES]
    )
    return next((at for at in range(next(blocks, end), end) if old[at] != new[at]), end)


def _decode(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _shift_hunk_header(header: str, skipped: int) -> str:
    """Add the lines that were skipped before the diff to the line numbers of a `@@` header."""
    return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + skipped), header)


def _truncate(line: str) -> str:
    return line if len(line) <= _MAX_SHOWN_WIDTH else f"{line[:_MAX_SHOWN_WIDTH]}..."
