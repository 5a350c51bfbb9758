"""Lists a directory in the one form that the observer and the dependency check both use."""

from os import DirEntry, scandir


def names_in(directory: str) -> tuple[str, ...]:
    """Return the sorted names. That of a directory ends in a slash. A missing directory has none."""
    try:
        with scandir(directory) as entries:
            return tuple(sorted(entry.name + "/" * _is_directory(entry) for entry in entries))
    except (OSError, ValueError):
        return ()


def _is_directory(entry: DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A loop of links.
        return False
