"""Reads and edits a kernel case's keys as plain mappings. The harness's main process imports this."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

Keys = Mapping[str, Any]

# These hold only for the target that a case was written for.
_TIED_TO_TARGET = ("implementation", "schedule", "tiling", "expect")


def listed_entries(keys: Keys) -> Sequence[Keys]:
    """Return the entries of `sizes`. There are none if it is absent, or `auto`."""
    sizes = keys.get("sizes", "auto")
    return () if sizes == "auto" else sizes


def without_keys(keys: Keys, names: Collection[str]) -> dict[str, Any]:
    """Return a case's keys without `names`, which are removed from each entry of its `sizes` too."""
    kept = {name: own for name, own in keys.items() if name not in names}
    entries = [without_keys(entry, names) for entry in listed_entries(kept)]
    return kept | ({"sizes": entries} if entries else {})


def portable_keys(keys: Keys) -> dict[str, Any] | None:
    """Return a case's keys without what holds only on its own target, or None if that is all it has.

    An expected error may be one target's alone, so the entries of `sizes` that expect one are left out.
    """
    listed = listed_entries(keys)
    entries = [_portable(entry) for entry in listed if "error" not in entry.get("expect", {})]
    if "error" in keys.get("expect", {}) or (listed and not entries):
        return None
    return _portable(keys) | {"portable": True} | ({"sizes": entries} if entries else {})


def _portable(keys: Keys) -> dict[str, Any]:
    values = keys.get("expect", {}).get("values")
    return without_keys(keys, _TIED_TO_TARGET) | ({"expect": {"values": values}} if values else {})
