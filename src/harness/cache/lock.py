"""The project's lock, which lets one run at a time write to `build/harness/`."""

import fcntl
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from harness.errors import HarnessError
from harness.layout import STATE


@contextmanager
def project_lock(root: str, gives_up: Callable[[], bool] | None = None) -> Iterator[None]:
    """Hold the project's lock, waiting for it if another run has it.

    While waiting, poll `gives_up` if it is given, and raise `HarnessError` once that returns true.

    Both the root directory and `build/harness/lock` are locked. The root's lock survives a task that deletes
    `build/`, but over NFS only a file's lock reaches other machines.
    """
    with ExitStack() as stack:

        def lock(path: str, flags: int) -> int:
            stack.callback(os.close, descriptor := os.open(path, flags, 0o666))
            _wait_for(descriptor, root, gives_up)
            return descriptor

        lock(root, os.O_RDONLY)
        while True:
            os.makedirs(f"{root}/{STATE}", exist_ok=True)
            # The run before may have been `clean`, and a lock on a deleted file excludes nobody.
            if os.fstat(lock(f"{root}/{STATE}/lock", os.O_WRONLY | os.O_CREAT)).st_nlink:
                break
        yield


def _wait_for(descriptor: int, root: str, gives_up: Callable[[], bool] | None) -> None:
    if not _try_lock(descriptor):
        print(f"Another run is using {STATE}. Waiting for it to end.", file=sys.stderr, flush=True)
        while gives_up and not _try_lock(descriptor):
            if gives_up():
                raise HarnessError(f"another run is using {root}")
            time.sleep(0.1)
        fcntl.flock(descriptor, fcntl.LOCK_EX)


def _try_lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
