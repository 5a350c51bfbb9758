"""Stores the ids of the tasks that `doit ignore` has marked to be skipped.

They are a sorted list in `build/harness/ignored`, written by `storage.save`. If that file is lost or damaged,
no task is ignored.
"""

from harness import storage
from harness.layout import STATE

_VERSION = "1"


def load_ignored(root: str) -> frozenset[str]:
    """Return the ids of the ignored tasks."""
    return frozenset(storage.load(f"{root}/{STATE}/ignored", _VERSION) or ())


def save_ignored(root: str, ids: frozenset[str]) -> None:
    """Replace the set of ignored tasks. Nothing is written if it is unchanged."""
    if ids != load_ignored(root):
        storage.save(f"{root}/{STATE}/ignored", _VERSION, sorted(ids))
