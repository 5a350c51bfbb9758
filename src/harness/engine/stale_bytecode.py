"""Deletes the `.pyc` files among a task's inputs that Python would wrongly trust."""

import os
from collections.abc import Iterable
from contextlib import suppress

from harness.deps.file_digests import stamp_of


def drop_stale_bytecode(root: str, inputs: Iterable[str]) -> None:
    """Delete each `.pyc` of these inputs that is no newer than the last change to its source.

    Python trusts size and mtime, so it would run the old code after an edit that kept both.
    """
    for path in inputs:
        if path.endswith(".py") and (stamp := stamp_of(os.path.join(root, path))):
            folder, name = os.path.split(os.path.join(root, path))
            with suppress(OSError), os.scandir(f"{folder}/__pycache__") as entries:
                for entry in entries:
                    if (
                        entry.name.startswith(name.removesuffix("py"))
                        and entry.name.endswith(".pyc")
                        and entry.stat().st_mtime_ns <= stamp[0]
                    ):
                        os.unlink(entry.path)
