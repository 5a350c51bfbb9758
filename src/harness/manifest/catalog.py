"""What loading needs to know of the kinds."""

from collections.abc import Iterable
from typing import Protocol

from harness.model import Case, Kind, Schema


class KindCatalog(Protocol):
    def names(self) -> list[str]: ...
    def schema(self, name: str) -> Schema: ...
    def build_systems(self) -> dict[str, Schema]:
        """Return the schema of each build system's own keys, by the key that chooses it in a build."""

    def loadable(self) -> dict[str, Kind]: ...

    def per_file(self, name: str) -> tuple[str, str] | None:
        """The key whose globs make a case of each file, and those files' suffix, if the kind has one."""

    def builds(self, cases: Iterable[Case]) -> dict[str, Case]:
        """The builds that kinds contribute for these cases, by id."""
