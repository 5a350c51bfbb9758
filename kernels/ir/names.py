"""Makes names that nothing has yet."""

from collections.abc import Container


def unused(name: str, *taken: Container[str]) -> str:
    while any(name in names for names in taken):
        name += "_"
    return name
