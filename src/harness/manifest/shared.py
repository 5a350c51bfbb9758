"""Define what the steps of loading share: project-wide declarations, glob matches and the known kinds.

Every run unpickles a `Shared` and matches the globs again, so this module must stay quick to import.
`declarations.py` has the code that makes a `Shared`.
"""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from harness.deps.globs import GlobSearch, could_match
from harness.layout import relative
from harness.manifest.nodes import Node
from harness.model import Case, CoverageSettings, Kind, Schema

# For each build that has a matrix: the name of each build that it expands to, with that build's labels.
MatrixBuilds = Mapping[str, Mapping[str, Mapping[str, str]]]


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
        paths = GlobSearch(self._root, pattern, expands_directories=False).paths
        return [
            path for path in paths if os.path.isdir(os.path.join(self._root, path)) == written.endswith("/")
        ]


class Variant(NamedTuple):
    """An entry of the top-level `variants`: a way to run a case again with other keys."""

    suffix: str
    # `when` and `with` stay nodes, because their references may use the names of each case.
    when: Node | None
    overlay: Node | None
    # The suite that its cases move to, or "" to leave them in their own.
    suite: str = ""


class Group(NamedTuple):
    """An entry of `groups`: a list of selectors, and where it was written."""

    members: tuple[str, ...]
    place: str


class Shared(NamedTuple):
    """Everything that the manifests declare for the whole project."""

    # The environment variables that params were read from, with their values at the time.
    variables: Mapping[str, str | None]
    # The value of each param that has one.
    params: Mapping[str, str]
    # What `${{ }}` can name in any manifest. A param that has no value maps to None.
    names: Mapping[str, Node | None]
    # The top-level `env`, which applies to every task.
    env: Mapping[str, Any]
    variants: Mapping[str, Variant]
    # How many cases may use each resource at once.
    resources: Mapping[str, int]
    builds: tuple[Case, ...]
    matrix_builds: MatrixBuilds
    # The files that the globs in the builds' matrices matched.
    matches: GlobMatches
    groups: Mapping[str, Group]
    # The value of --target, or "".
    target: str
    # For each target: why the cases that a glob matches are expected to fail on it.
    known_faults: Mapping[str, Mapping[str, str]]
    coverage: CoverageSettings
    # Where `coverage.gate` was written.
    gate_place: str
    # The C compiler's flags for coverage. Empty without --cov.
    coverage_flags: tuple[str, ...]
    # A digest of the fields that the expansion of cases reads. A change invalidates all cached cases.
    fingerprint: str


class KindCatalog(Protocol):
    """What loading needs to know about the kinds. `kinds/registry.py`, a layer above, provides it."""

    def __getitem__(self, name: str) -> Kind:
        """Return the kind of that name."""

    def names(self) -> list[str]:
        """Return the names of the installed kinds."""

    def schema(self, name: str) -> Schema:
        """Return the JSON Schema of a kind's own keys."""

    def build_systems(self) -> dict[str, Schema]:
        """Return the schema of each build system's own keys, by the key that selects it in a build."""

    def loadable(self) -> dict[str, Kind]:
        """Return every kind that can be imported, by name."""

    def per_file(self, name: str) -> tuple[str, str] | None:
        """Return a kind's key of globs and a file suffix, if the kind makes a case of each such file."""

    def builds(self, cases: Iterable[Case]) -> dict[str, Case]:
        """Return the builds that the kinds of these cases contribute, by id."""
