"""Define what loading needs to know about the kinds."""

from collections.abc import Iterable
from typing import Protocol

from harness.model import Case, Kind, Schema


class KindCatalog(Protocol):
    """What loading needs to know about the kinds. `kinds/registry.py`, a layer above, provides it."""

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
