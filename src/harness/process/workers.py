"""Counts the `-j` workers that are in use. A task holds one, and may borrow idle ones for its inner tests."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Workers:
    def __init__(self, count: int) -> None:
        self._idle = threading.Semaphore(count)

    def __enter__(self) -> None:
        """Wait for one."""
        self._idle.acquire()

    def __exit__(self, *exception: object) -> None:
        self._idle.release()

    def borrow(self, limit: int) -> int:
        taken = 0
        while taken < limit and self._idle.acquire(blocking=False):
            taken += 1
        return taken

    def give_back(self, count: int) -> None:
        if count:
            self._idle.release(count)

    @contextmanager
    def borrowed(self, limit: int) -> Iterator[int]:
        count = self.borrow(limit)
        try:
            yield count
        finally:
            self.give_back(count)
