"""Checks the files and directories that a command's `expect.files` names."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from harness.deps.observer.trace import lstat_stamp
from harness.expect.goldens import Goldens, list_files
from harness.expect.text import check_bytes
from harness.layout import IN_TMPDIR
from harness.model import Context


class ExpectedFiles:
    """The checks of `expect.files`. Create it before the command runs, and call `problems` afterwards.

    It notes the stamps of the files in each expected directory. A file that the command leaves untouched is
    stale, and cannot count as its output. An `incremental` command is exempt, since it leaves up-to-date
    files alone.
    """

    def __init__(
        self, expected: Mapping[str, Mapping[str, Any]], context: Context, is_incremental: bool
    ) -> None:
        self._expected, self._context = expected, context
        self._tmpdir = context.environment.get("TMPDIR", "")
        names = () if is_incremental else expected
        existing = (path for name in names for path in list_files(self._path(name)).values())
        self._stamps = {path: lstat_stamp(str(path)) for path in existing}

    def problems(self) -> Iterator[str]:
        """Yield a message for each check that fails."""
        root, tmpdir, update = self._context.root, self._tmpdir, self._context.update
        stale = {path for path, stamp in self._stamps.items() if lstat_stamp(str(path)) == stamp}
        for name, checks in self._expected.items():
            path, golden = self._path(name), checks.get("golden")
            if golden is not None and path.is_file() and path.resolve() == (root / golden).resolve():
                yield f"{name} is its own golden, so nothing is checked. Keep the golden in another file"
            elif path.is_file():
                yield from check_bytes(path.read_bytes(), checks, name, root, update, tmpdir)
            elif not path.is_dir():
                yield f"{name} is no plain file" if path.exists() else f"it did not make {name}"
            elif checks.keys() != {"golden"}:
                yield f"{name} is a directory, so `golden` is the only check that it can have"
            else:
                goldens = Goldens(root, tmpdir, update)
                yield from goldens.check_directory(
                    path, checks["golden"].rstrip("/"), name.rstrip("/"), stale
                )

    def _path(self, name: str) -> Path:
        if name.startswith(IN_TMPDIR):
            return Path(self._tmpdir, name.removeprefix(IN_TMPDIR))
        return self._context.root / name
