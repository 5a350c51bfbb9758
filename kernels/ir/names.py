"""Generates unique names."""

from collections.abc import Container


def unused(name: str, *taken: Container[str]) -> str:
    """Return `name`, with as many underscores appended as it needs to be in none of `taken`."""
    while any(name in names for names in taken):
        name += "_"
    return name
