"""Finds the source file that a name in an object's notes stands for.

The name is often no usable path. clang does not record the directory that a relative one starts from, and
`-ffile-prefix-map` replaces its start with any text. So the project's files of the same base name are ranked:
first by whether the object's functions stand at their lines there, then by how much of the name matches, and
then by how much of their path the notes share.
"""

import os
import re
from collections import defaultdict
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path, PurePath

from harness.coverage.model import FileCoverage
from harness.layout import OWN_PATHS

# The last word before a function's parameters or template arguments.
_FUNCTION_NAME = re.compile(r"(\w+)(?:[(<]|$)")


class SourceFinder:
    """Finds sources in the project at `root`. It lists the project's files once, and only if it must."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._lines = cache(lambda path: Path(path).read_text(errors="replace").split("\n"))

    def find(self, notes: str, directory: str, name: str, file: FileCoverage) -> str | None:
        """Return the absolute path that `name` stands for, or None if no file or more than one fits.

        `notes` is the absolute path of the .gcno file, `directory` the compiler's working directory if it is
        known, and `file` what the object has of that source.
        """
        recorded = os.path.join(directory, name)
        is_there = os.path.isabs(recorded) and os.path.isfile(recorded)
        if is_there and (os.path.isabs(name) or not file.functions or self._count_functions(recorded, file)):
            return recorded
        parts = [part for part in PurePath(os.path.normpath(name)).parts if part != ".."]
        # The compiler most likely ran in a directory above its notes, or in the root.
        near = (os.path.join(start, name) for start in (*PurePath(notes).parents, PurePath(self._root)))
        candidates = filter(os.path.isfile, (recorded, *near, *self._by_name[os.path.basename(name)]))
        ranks: dict[tuple[int, int, bool, int], list[str]] = defaultdict(list)
        for path in {os.path.realpath(each) for each in candidates}:
            own, functions = PurePath(path).parts, self._count_functions(path, file)
            matched = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(own[::-1], parts[::-1]))))  # noqa: B905
            if (functions or matched == len(parts)) and max(file.lines, default=0) <= len(self._lines(path)):
                is_recorded = is_there and path == os.path.realpath(recorded)
                shared = len(set(own).intersection(PurePath(notes).parts)) * 2 - len(set(own))
                ranks[functions, matched, is_recorded, shared].append(path)
        best = ranks[max(ranks)] if ranks else []
        return best[0] if len(best) == 1 else None

    def _count_functions(self, path: str, file: FileCoverage) -> int:
        """Return how many of the functions have their name at their first line in the file at `path`."""
        lines = self._lines(path)
        return sum(
            any(
                word in "".join(lines[each.line - 1 : each.line + 1])
                for word in _FUNCTION_NAME.findall(each.name)
            )
            for each in file.functions.values()
        )

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        own = {f"{self._root}/{path}" for path in OWN_PATHS}
        for directory, subdirectories, names in os.walk(self._root):
            subdirectories[:] = [
                name
                for name in subdirectories
                if not name.startswith(".") and name != "node_modules" and f"{directory}/{name}" not in own
            ]
            for name in names:
                found[name].append(f"{directory}/{name}")
        return found
