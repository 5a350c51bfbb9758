"""Define what the steps of loading share: project-wide declarations, glob matches and the known kinds.

Every run unpickles a `Shared` and matches the globs again, so this module must stay quick to import.
`declarations.py` has the code that makes a `Shared`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from harness.manifest.globs import GlobMatches
from harness.manifest.nodes import Node
from harness.model import Case, CoverageSettings

# For each build that has a matrix: the name of each build that it expands to, with that build's labels.
MatrixBuilds = Mapping[str, Mapping[str, Mapping[str, str]]]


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
    coverage: CoverageSettings
    # Where `coverage.gate` was written.
    gate_place: str
    # The C compiler's flags for coverage. Empty without --cov.
    coverage_flags: tuple[str, ...]
    # A digest of the fields that the expansion of cases reads. A change invalidates all cached cases.
    fingerprint: str
