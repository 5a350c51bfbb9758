"""Limits how much runs at once to `-j`, across tasks and the inner tests of their cases."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class WorkerLimit:
    """A count of the idle `-j` workers.

    A task holds one for as long as it runs, in a `with` block. It may borrow idle ones for its inner tests.
    """

    def __init__(self, count: int) -> None:
        self._idle = threading.Semaphore(count)

    def __enter__(self) -> None:
        """Wait until a worker is idle, and take it."""
        self._idle.acquire()

    def __exit__(self, *exception: object) -> None:
        self._idle.release()

    def borrow(self, limit: int) -> int:
        """Take up to `limit` idle workers without waiting, and return how many were taken."""
        taken = 0
        while taken < limit and self._idle.acquire(blocking=False):
            taken += 1
        return taken

    def give_back(self, count: int) -> None:
        """Return workers that `borrow` took."""
        if count:
            self._idle.release(count)

    @contextmanager
    def borrowed(self, limit: int) -> Iterator[int]:
        """Borrow up to `limit` workers for a `with` block, which is given their number."""
        count = self.borrow(limit)
        try:
            yield count
        finally:
            self.give_back(count)
