"""Matches the globs of matrices. Every run does, so that a new file is a new case at once."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from harness.deps.globs import Search, could_match
from harness.layout import relative


class Glob(NamedTuple):
    """The patterns of a matrix key, and those that it leaves out."""

    patterns: tuple[str, ...]
    excluded: tuple[str, ...]


GlobMatches = Mapping[Glob, tuple[str, ...]]


class GlobMatcher:
    """Keeps what each glob came to. An expansion holds only while they come to the same."""

    def __init__(self, root: str) -> None:
        self._root = root
        self.matches: dict[Glob, tuple[str, ...]] = {}

    def paths(self, glob: Glob) -> tuple[str, ...]:
        """Return the files that match. A pattern that ends in a slash matches directories instead."""
        if glob not in self.matches:
            excluded = [relative(self._root, each) for each in glob.excluded]
            paths = {path for pattern in glob.patterns for path in self._match(pattern)}
            self.matches[glob] = tuple(
                sorted(p for p in paths if not any(could_match(each, p) for each in excluded))
            )
        return self.matches[glob]

    def still_match(self, earlier: GlobMatches) -> bool:
        """A glob that matched nothing is judged anew, since that is an error unless its case is skipped."""
        return all(paths and self.paths(glob) == paths for glob, paths in earlier.items())

    def _match(self, written: str) -> list[str]:
        pattern = relative(self._root, written)
        if written.endswith("**"):
            pattern += "/*"
        paths = Search(self._root, pattern, enters_matches=False).paths
        return [
            path for path in paths if os.path.isdir(os.path.join(self._root, path)) == written.endswith("/")
        ]
