"""Keeps a fork from another thread from leaving the child with a lock held, or with work half done."""

# These two take a lock before a fork and release it afterwards. Were one first imported while a fork waits
# here, only its second hook would run, and would release a lock that another thread holds.
import concurrent.futures.thread  # noqa: F401
import contextlib
import logging  # noqa: F401
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, Generic, Self, TypeVar, overload

_T = TypeVar("_T")

# Other libraries take their own locks before a fork, and a block may need one of those. So the wait must end.
_MAX_WAIT_SECONDS = 10

_lock = threading.RLock()


@contextlib.contextmanager
def delaying_forks() -> Iterator[None]:
    """Make a fork from another thread wait for the end of the block. Blocks take turns."""
    with _lock:
        yield


def _release() -> None:
    with contextlib.suppress(RuntimeError):
        _lock.release()


def _renew() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(
    before=lambda: _lock.acquire(timeout=_MAX_WAIT_SECONDS), after_in_parent=_release, after_in_child=_renew
)


class cached_property(Generic[_T]):
    """Like `functools.cached_property`, without the lock that all instances share in Python 3.11."""

    def __init__(self, compute: Callable[[Any], _T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> _T: ...
    def __get__(self, instance: object, owner: type) -> Self | _T:
        if instance is None:
            return self
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
