"""Writes and removes reports without losing a file of anyone else's that lies among them."""

import os
from collections.abc import Iterable

from harness.cache.ownership import Ownership
from harness.cache.set_aside import SetAside
from harness.deps.file_digests import FileDigests
from harness.storage import remove_empty_parents, write_atomically

_RECORD = ".written"
_OWNER = "harness"


class ReportFolder:
    """Its record of what the harness wrote is kept in `folder`, so that it outlives `build/harness/`.

    Paths are from the project's root. Use it as a context manager.
    """

    def __init__(self, root: str, folder: str) -> None:
        self._root, self._folder = root, folder
        self._ownership = Ownership(FileDigests(root, folder), f"{folder}/{_RECORD}")
        self._set_aside = SetAside(root)

    def write(self, path: str, content: bytes) -> None:
        self.vacate([path])
        write_atomically(f"{self._root}/{path}", content)
        self._ownership.claim(_OWNER, [self._ownership.name_of(path)])

    def vacate(self, paths: Iterable[str]) -> None:
        """Remove these files, or set aside those that are not as the harness wrote them."""
        present = [self._ownership.name_of(path) for path in paths if os.path.lexists(f"{self._root}/{path}")]
        self._ownership.remove(present)
        for path in present:
            self._set_aside.take(path)

    def clear(self) -> None:
        """Remove all that the harness wrote, and the subdirectories which that leaves empty."""
        paths, top = self._ownership.paths_of(), os.path.realpath(f"{self._root}/{self._folder}")
        self._ownership.remove(paths)
        self._ownership.release(paths)
        for path in paths:
            remove_empty_parents(os.path.join(self._root, path), top)

    def __enter__(self) -> "ReportFolder":
        return self

    def __exit__(self, *exception: object) -> None:
        self._ownership.close()
        self._set_aside.close()
