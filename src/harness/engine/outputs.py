"""Clears the way for a task's outputs, and keeps track of which files the task made."""

import os
from collections.abc import Container, Iterable
from contextlib import suppress
from itertools import takewhile

from harness.cache.files import Stamp, stamp_of
from harness.cache.patterns import Search, is_glob
from harness.cache.storage import remove_tree
from harness.layout import relative
from harness.model import Case


def remove_made(root: str, made: Iterable[str]) -> None:
    """A folder goes only if it is empty by then, unless its name ends in a slash."""
    for path in sorted(made, reverse=True):
        absolute = os.path.join(root, path)
        with suppress(OSError):
            if path.endswith("/"):
                remove_tree(absolute[:-1])
            elif os.path.isdir(absolute) and not os.path.islink(absolute):
                os.rmdir(absolute)
            else:
                os.unlink(absolute)


def make_parents(root: str, patterns: Iterable[str]) -> list[str]:
    """Returns the folders that it made."""
    made = []
    for pattern in patterns:
        parents = list(takewhile(lambda part: not is_glob(part), pattern.split("/")[:-1]))
        for length in range(1, len(parents) + 1):
            folder = "/".join(parents[:length]) or "/"
            with suppress(OSError):
                os.mkdir(os.path.join(root, folder))
                made.append(folder)
    return made


class Outputs:
    """Around one run of a task. What is among its `inputs` is never counted as made.

    `kept` are the products of an incremental build, which removes those that are out of date by itself.
    """

    def __init__(
        self,
        root: str,
        case: Case,
        inputs: Container[str],
        made_before: Iterable[str],
        kept: Container[str] = (),
    ) -> None:
        self._root = root
        self._patterns = case.outputs
        self._build_folder: str | None = case.settings["build"] if case.is_configured else None
        self._inputs, self._kept = inputs, kept
        self._made = {path for path in made_before if path not in inputs}
        self._before: dict[str, Stamp] = {}

    def prepare(self) -> None:
        """Removes what the last run made: a leftover could pass for fresh, to us or to Make."""
        if self._build_folder:
            # CMake's products are kept fresh in another way. A folder that was there before is not ours.
            if not os.path.lexists(os.path.join(self._root, self._build_folder)):
                self._made.add(f"{self._build_folder}/")
            return
        if not self._patterns:
            return
        present = self._present()
        # Folders stay, since a task that is running now may count on them.
        remove_made(
            self._root,
            [
                path
                for path in self._made & present.keys()
                if path not in self._kept and not self._is_folder(path)
            ],
        )
        self._made.update(make_parents(self._root, self._patterns))
        self._before = self._present()

    def note_changes(self) -> None:
        for path, stamp in () if self._build_folder else self._present().items():
            # A file that was there before may be a person's, edited meanwhile, unless it is named outright.
            rewritten = (
                self._before.get(path) != stamp and path in self._patterns and not self._is_folder(path)
            )
            if (path not in self._before or rewritten) and path not in self._inputs:
                self._made.add(path)

    def disown(self, paths: Iterable[str]) -> None:
        """These were there before, and the task read them before it changed them. They are a person's."""
        self._made -= {path for path in paths if path in self._before and path not in self._kept}

    def made(self) -> list[str]:
        return sorted(path for path in self._made if os.path.lexists(os.path.join(self._root, path)))

    def complaint(self, written: Container[str], has_blind_spot: bool) -> str:
        """Say which outputs the task did not write. With a blind spot, any that changed count as written."""
        missing, old = [], []
        for pattern in self._patterns:
            paths = Search(self._root, pattern).paths
            if not paths:
                missing.append(pattern)
            elif not any(self._was_written(path, written, has_blind_spot) for path in paths):
                old.append(pattern)
        if old and not missing:
            return f"(did not write {', '.join(old)}: what is there was there before, and does not count)"
        return f"(did not make {', '.join(missing)})" if missing else ""

    def _was_written(self, path: str, written: Container[str], has_blind_spot: bool) -> bool:
        absolute = os.path.join(self._root, path)
        directory, name = os.path.split(absolute)
        if relative(self._root, os.path.join(os.path.realpath(directory), name)) in written:
            return True
        if relative(self._root, os.path.realpath(absolute)) in written:
            return True
        # A folder that it made before stays, and may be all that it makes.
        is_own_folder = path in self._made and self._is_folder(path) and not os.listdir(absolute)
        return is_own_folder or (has_blind_spot and self._before.get(path) != stamp_of(absolute))

    def _is_folder(self, path: str) -> bool:
        return os.path.isdir(os.path.join(self._root, path)) and not os.path.islink(
            os.path.join(self._root, path)
        )

    def _present(self) -> dict[str, Stamp]:
        """What lies behind a link to a folder is someone else's, so only the link counts."""
        present = {}
        for pattern in self._patterns:
            behind_link = "\0"
            for path in Search(self._root, pattern).paths:
                if not path.startswith(behind_link):
                    absolute = os.path.join(self._root, path)
                    present[path] = stamp_of(absolute)
                    behind_link = path + "/" if os.path.islink(absolute) else behind_link
        return present


def drop_stale_bytecode(root: str, inputs: Iterable[str]) -> None:
    """Python would run a `.pyc` of the old source after an edit that kept the size and mtime."""
    for path in inputs:
        if path.endswith(".py") and (stamp := stamp_of(os.path.join(root, path))):
            folder, name = os.path.split(os.path.join(root, path))
            with suppress(OSError), os.scandir(f"{folder}/__pycache__") as entries:
                for entry in entries:
                    if (
                        entry.name.startswith(name.removesuffix("py"))
                        and entry.stat().st_mtime_ns <= stamp[0]
                    ):
                        os.unlink(entry.path)
