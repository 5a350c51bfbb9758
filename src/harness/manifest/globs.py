"""Match the globs of matrices."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from harness.deps.globs import Search, could_match
from harness.layout import relative


class Glob(NamedTuple):
    """The `glob` and `exclude` patterns of a matrix key."""

    patterns: tuple[str, ...]
    excluded: tuple[str, ...]


GlobMatches = Mapping[Glob, tuple[str, ...]]


class GlobMatcher:
    """A matcher of matrix globs, which records what each one matched.

    A cached expansion is valid only while its globs match the same paths. Every run checks that, so a new
    file becomes a new case at once.
    """

    def __init__(self, root: str) -> None:
        self._root = root
        self.matches: dict[Glob, tuple[str, ...]] = {}

    def paths(self, glob: Glob) -> tuple[str, ...]:
        """Return the matching files, sorted. A pattern that ends in a slash matches directories instead."""
        if glob not in self.matches:
            excluded = [relative(self._root, each) for each in glob.excluded]
            paths = {path for pattern in glob.patterns for path in self._match(pattern)}
            self.matches[glob] = tuple(
                sorted(p for p in paths if not any(could_match(each, p) for each in excluded))
            )
        return self.matches[glob]

    def still_match(self, earlier: GlobMatches) -> bool:
        """Return whether each glob still matches the paths that it matched earlier.

        A glob that matched nothing always counts as changed. That is an error unless its case is skipped, and
        the case may no longer be.
        """
        return all(paths and self.paths(glob) == paths for glob, paths in earlier.items())

    def _match(self, written: str) -> list[str]:
        pattern = relative(self._root, written)
        # A bare `**` would match only the top level, since the search does not enter the directories that it
        # matches.
        if written.endswith("**"):
            pattern += "/*"
        paths = Search(self._root, pattern, enters_matches=False).paths
        return [
            path for path in paths if os.path.isdir(os.path.join(self._root, path)) == written.endswith("/")
        ]
