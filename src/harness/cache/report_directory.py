"""Writes and removes reports, without losing any file of the user's that lies among them."""

import os
from collections.abc import Iterable

from harness.cache.ownership import Ownership
from harness.cache.set_aside import SetAside
from harness.deps.file_digests import FileDigests
from harness.storage import remove_empty_parents, write_atomically

_RECORD = ".written"
_OWNER = "harness"


class ReportDirectory:
    """A directory of reports, such as `build/reports/`. Use it as a context manager.

    Its record of what the harness wrote is kept in the directory itself, so that it survives the deletion of
    `build/harness/`. Paths are relative to the project's root.
    """

    def __init__(self, root: str, folder: str) -> None:
        self._root, self._folder = root, folder
        self._ownership = Ownership(FileDigests(root, folder), f"{folder}/{_RECORD}")
        self._set_aside = SetAside(root)

    def write(self, path: str, content: bytes | Iterable[bytes]) -> None:
        """Write a report. A file already at that path is set aside, unless it is as the harness wrote it."""
        self.vacate([path])
        write_atomically(f"{self._root}/{path}", content)
        self._ownership.claim(_OWNER, [self._ownership.canonical_path(path)])

    def vacate(self, paths: Iterable[str]) -> None:
        """Free these paths: delete the files that are as the harness wrote them, and set any other aside."""
        present = [
            self._ownership.canonical_path(path) for path in paths if os.path.lexists(f"{self._root}/{path}")
        ]
        self._ownership.remove(present)
        for path in present:
            self._set_aside.take(path)

    def clear(self) -> None:
        """Delete every unaltered file that the harness wrote, and the subdirectories left empty."""
        paths, top = self._ownership.claimed_paths(), os.path.realpath(f"{self._root}/{self._folder}")
        self._ownership.remove(paths)
        self._ownership.release(paths)
        for path in paths:
            remove_empty_parents(os.path.join(self._root, path), top)

    def __enter__(self) -> "ReportDirectory":
        return self

    def __exit__(self, *exception: object) -> None:
        self._ownership.close()
        self._set_aside.close()
