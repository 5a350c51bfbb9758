"""Decides which files a coverage report is about, from the manifest's `include` and `exclude`."""

import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache, cached_property

from harness.deps.globs import could_match, is_glob, join
from harness.layout import COVERAGE, STATE, relative
from harness.model import CoverageSettings

SOURCE_SUFFIXES = (".py", ".c", ".cc", ".cpp", ".cxx")
_THIRD_PARTY_OR_HIDDEN = re.compile(
    r"(^|/)(\.[^/]+|site-packages|dist-packages|CMakeFiles|node_modules|__pycache__)(/|$)"
)


class CoverageScope:
    """The set of files that are measured. `includes(path)` says whether a file is one of them.

    Paths are from the project's root, or absolute outside it.
    """

    def __init__(self, root: str, settings: CoverageSettings, build_dirs: Iterable[str]) -> None:
        self.root = root
        self._include = settings.include or (".",)
        self._exclude = settings.exclude
        self._generated_dirs = (os.path.dirname(STATE), COVERAGE, *build_dirs)
        self.includes = cache(self._includes)
        self.included_name = cache(self._included_name)

    @property
    def bases(self) -> list[str]:
        """The files and directories below which all included files lie."""
        return list(dict.fromkeys(map(_glob_base, self._include)))

    def _included_name(self, path: str) -> str | None:
        """Return the name of an included file that an absolute path leads to, through any links, or None."""
        real = os.path.realpath(path)
        names = [os.path.normpath(path)] if os.path.realpath(os.path.normpath(path)) == real else []
        names.append(real)
        names += [
            base + real.removeprefix(target) for base, target in self._real_bases if _is_under(real, target)
        ]
        return next(filter(self.includes, (relative(self.root, name) for name in names)), None)

    @cached_property
    def _real_bases(self) -> list[tuple[str, str]]:
        return [(base, os.path.realpath(os.path.join(self.root, base))) for base in self.bases]

    def sources(self) -> list[str]:
        """Return the included source files that exist, whether or not they ran.

        Headers are not among them: only the compiler can tell whether one holds code.
        """
        found = {path for base in self.bases for path in self._walk(base) if path.endswith(SOURCE_SUFFIXES)}
        return sorted(filter(self.includes, found))

    def _walk(self, base: str) -> Iterator[str]:
        """Yield the files below a base, without entering skipped directories or virtual environments."""
        if os.path.isfile(os.path.join(self.root, base)):
            yield base
        for directory, subdirectories, files in os.walk(os.path.join(self.root, base)):
            path = os.path.normpath(join(base, os.path.relpath(directory, os.path.join(self.root, base))))
            if path != base and (self._is_skipped(path, base) or "pyvenv.cfg" in files):
                subdirectories.clear()
            else:
                yield from (join(path, name) for name in files)

    def _includes(self, path: str) -> bool:
        is_included = any(
            (not path.startswith(("/", "../")) if pattern == "." else could_match(pattern, path))
            and not self._is_skipped(path, _glob_base(pattern))
            for pattern in self._include
        )
        # With a slash in front, `*/third_party/*` also matches at the top of the project.
        names = (path, os.path.join("/", path))
        return is_included and not any(
            could_match(pattern, path) or any(fnmatchcase(name, pattern) for name in names)
            for pattern in self._exclude
        )

    def _is_skipped(self, path: str, base: str) -> bool:
        """Say whether a path is hidden, installed or built, and `base` does not lead into that directory."""
        is_generated = any(
            _is_under(path, directory) and not _is_under(base, directory)
            for directory in self._generated_dirs
        )
        return is_generated or bool(
            _THIRD_PARTY_OR_HIDDEN.search(path if base == "." else path.removeprefix(base))
        )


def _is_under(path: str, directory: str) -> bool:
    return (path + "/").startswith(directory + "/")


def _glob_base(pattern: str) -> str:
    """Return the part of a pattern before its first component with a wildcard."""
    while is_glob(pattern):
        pattern = os.path.dirname(pattern)
    return pattern or "."
