"""Lets one run at a time write to a project's state."""

import fcntl
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from harness.errors import HarnessError
from harness.layout import STATE


@contextmanager
def project_lock(root: str, gives_up: Callable[[], bool] | None = None) -> Iterator[None]:
    """Waits for as long as it takes, or until `gives_up` says so."""
    path = f"{root}/{STATE}/lock"
    while True:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "ab") as file:
            if not _take(file):
                print(f"Another run is using {STATE}. Waiting for it to end.", file=sys.stderr, flush=True)
                while gives_up and not _take(file):
                    if gives_up():
                        raise HarnessError(f"another run is using {root}")
                    time.sleep(0.1)
                fcntl.flock(file, fcntl.LOCK_EX)
            # The run before may have been `clean`, and a lock on a deleted file excludes nobody.
            if os.fstat(file.fileno()).st_nlink:
                yield
                return


def _take(file: BinaryIO) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
