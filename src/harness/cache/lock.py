"""Lets one run at a time write to a project's state."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from harness.layout import STATE


@contextmanager
def project_lock(root: str) -> Iterator[None]:
    path = f"{root}/{STATE}/lock"
    while True:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print(f"Another run is using {STATE}. Waiting for it to end.", file=sys.stderr, flush=True)
                fcntl.flock(file, fcntl.LOCK_EX)
            # The run before may have been `clean`, and a lock on a deleted file excludes nobody.
            if os.fstat(file.fileno()).st_nlink:
                yield
                return
