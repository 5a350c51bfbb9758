"""The tasks that `doit ignore` has marked to be skipped."""

from harness import storage
from harness.layout import STATE

_VERSION = "1"


def load_ignored(root: str) -> frozenset[str]:
    return frozenset(storage.load(f"{root}/{STATE}/ignored", _VERSION) or ())


def save_ignored(root: str, ids: frozenset[str]) -> None:
    if ids != load_ignored(root):
        storage.save(f"{root}/{STATE}/ignored", _VERSION, sorted(ids))
