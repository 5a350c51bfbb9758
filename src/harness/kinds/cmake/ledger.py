"""What the harness knows of a CMake build folder. It is kept there, so the two come and go together."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from harness.cache import storage
from harness.cache.files import FileState

# The target that stands for a build with no `targets`.
ALL = "all"

_NOTHING: Mapping[str, Any] = {}


class Target(NamedTuple):
    """The files of a target and of all that it depends on, from the project's root."""

    # Those that it is made from, but for the system's, as they were when it was last built.
    sources: Mapping[str, FileState]
    # Programs, libraries and generated files.
    artifacts: tuple[str, ...]
    objects: tuple[str, ...]


class Ledger(NamedTuple):
    # A digest of all that CMake's cache was filled from.
    setup: str = ""
    # The files that CMake read as it configured, but for its own.
    scripts: Mapping[str, FileState] = _NOTHING
    # For each product, a digest of it and its inputs when it was last known to be up to date.
    signatures: Mapping[str, str] = _NOTHING
    # Those whose last build succeeded.
    targets: Mapping[str, Target] = _NOTHING
    # For each product, from the project's root: its digest, and one that is the same in every checkout.
    origins: Mapping[str, tuple[str, str]] = _NOTHING

    def of(self, names: Iterable[str]) -> list[Target]:
        return [self.targets[name] for name in names if name in self.targets]


def _path(folder: str) -> str:
    return f"{folder}/CMakeFiles/harness.ledger"


def load_ledger(folder: str) -> Ledger:
    return storage.load(_path(folder), "2") or Ledger()


def save_ledger(folder: str, ledger: Ledger) -> None:
    storage.save(_path(folder), "2", ledger)
