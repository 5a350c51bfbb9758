"""Which files a coverage report is about."""

import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache

from harness.deps.globs import could_match, is_glob, join
from harness.layout import COVERAGE, STATE
from harness.model import CoverageSettings

SOURCE_SUFFIXES = (".py", ".c", ".cc", ".cpp", ".cxx")
_NOT_OURS = re.compile(r"(^|/)(\.[^/]+|site-packages|dist-packages|CMakeFiles|node_modules|__pycache__)(/|$)")


class Scope:
    """Paths are from the project's root, or absolute outside it."""

    def __init__(self, root: str, settings: CoverageSettings, build_folders: Iterable[str]) -> None:
        self.root = root
        self._include = settings.include or (".",)
        self._exclude = settings.exclude
        self._made = (os.path.dirname(STATE), COVERAGE, *build_folders)
        self.holds = cache(self._holds)

    @property
    def bases(self) -> list[str]:
        """The files and folders in which all that is included lies."""
        return list(dict.fromkeys(map(_base, self._include)))

    def sources(self) -> list[str]:
        """Headers are not among them: only the compiler can tell whether one holds code."""
        found = {path for base in self.bases for path in self._walk(base) if path.endswith(SOURCE_SUFFIXES)}
        return sorted(filter(self.holds, found))

    def _walk(self, base: str) -> Iterator[str]:
        if os.path.isfile(os.path.join(self.root, base)):
            yield base
        for folder, folders, files in os.walk(os.path.join(self.root, base)):
            own = os.path.normpath(join(base, os.path.relpath(folder, os.path.join(self.root, base))))
            if own != base and (self._is_passed_over(own, base) or "pyvenv.cfg" in files):
                folders.clear()
            else:
                yield from (join(own, name) for name in files)

    def _holds(self, path: str) -> bool:
        is_included = any(
            (not path.startswith(("/", "../")) if pattern == "." else could_match(pattern, path))
            and not self._is_passed_over(path, _base(pattern))
            for pattern in self._include
        )
        names = (path, os.path.join("/", path))
        return is_included and not any(
            could_match(pattern, path) or any(fnmatchcase(name, pattern) for name in names)
            for pattern in self._exclude
        )

    def _is_passed_over(self, path: str, base: str) -> bool:
        """Hidden, installed and built files count only where `include` leads into their own folder."""
        is_made = any(_lies_in(path, folder) and not _lies_in(base, folder) for folder in self._made)
        return is_made or bool(_NOT_OURS.search(path if base == "." else path.removeprefix(base)))


def _lies_in(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder + "/")


def _base(pattern: str) -> str:
    while is_glob(pattern):
        pattern = os.path.dirname(pattern)
    return pattern or "."
