"""What all manifests share, once gathered and typed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from harness.manifest.globs import GlobMatches
from harness.manifest.nodes import Node
from harness.model import Case, CoverageSettings

# For each build that has a matrix: the name of each build that it expands to, with that build's labels.
MatrixBuilds = Mapping[str, Mapping[str, Mapping[str, str]]]


class Variant(NamedTuple):
    suffix: str
    when: Node | None
    overlay: Node | None
    suite: str = ""


class Group(NamedTuple):
    members: tuple[str, ...]
    place: str


class Shared(NamedTuple):
    # The variables that params were read from, with their values then.
    variables: Mapping[str, str | None]
    # The value of each param that has one.
    params: Mapping[str, str]
    names: Mapping[str, Node | None]
    env: Mapping[str, Any]
    variants: Mapping[str, Variant]
    resources: Mapping[str, int]
    builds: tuple[Case, ...]
    matrix_builds: MatrixBuilds
    # What the globs in the builds' matrices came to.
    matches: GlobMatches
    groups: Mapping[str, Group]
    coverage: CoverageSettings
    gate_place: str
    coverage_flags: tuple[str, ...]
    # Changes whenever something does that the expansion of cases reads.
    fingerprint: str
