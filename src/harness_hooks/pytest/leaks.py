"""Finds what a file's tests leave changed in their process, where it could affect the files after them.

It follows environment variables, the current directory, `sys.path`, the functions of installed modules, and
the variables of the project's modules and the shared fixtures, with their items and attributes.
"""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, NamedTuple
from weakref import ReferenceType

from harness_hooks.channel import label_of
from harness_hooks.pytest.imports import namespace_of
from harness_hooks.pytest.state import BOOKKEEPERS

_MAX_DEPTH, _MAX_CONTAINERS = 3, 2000
_PLAIN = frozenset({str, bytes, int, float, bool, type(None)})
_RUNNERS = (*BOOKKEEPERS, "__main__", "coverage", "execnet", "harness_hooks", "logging", "xdist")
_INSTALLED = "installed modules"
_GONE = object()


class Leak(NamedTuple):
    # As in `module settings.DEBUG`.
    place: str
    # A digest of the place and of what it holds now. Where that is an object, only its type counts.
    digest: str
    # It replaces or removes something public. Filling a cache only adds, or sets something private.
    overwrites: bool
    # As for `Leaks.watch`. It is empty if any file may be affected.
    holder: str = ""


class _Baseline:
    """Dictionaries, lists and sets by their places, each with a copy."""

    def __init__(self, containers: Iterable[tuple[str, Any]]) -> None:
        self._copies = [(place, each, _entries(each)) for place, each in containers]
        self._containers = [each for _, each, _ in self._copies]
        self._referents = gc.get_referents(*self._containers)

    def differences(self) -> Iterator[tuple[str, object, object]]:
        """Yield each place with its old and its new value."""
        with suppress(Exception):  # Lists compare by identity first, and only then call any `__eq__`.
            if gc.get_referents(*self._containers) == self._referents:
                return
        for place, container, old in self._copies:
            new = _entries(container)
            for key in [*old, *(key for key in new if key not in old)]:
                before, after = old.get(key, _GONE), new.get(key, _GONE)
                is_equal = type(before) is type(after) and type(after) in _PLAIN and before == after
                # When a weak reference goes is the garbage collector's affair.
                is_weak = issubclass(type(before), ReferenceType) or issubclass(type(after), ReferenceType)
                if before is not after and not is_equal and not is_weak:
                    yield f"{place}.{key if _is_stable(key) else '*'}", before, after


class Leaks:
    """A holder is `module NAME` or `fixture NAME`. `mask` removes what differs between runs from a text."""

    def __init__(self, own_variables: Collection[str], mask: Callable[[str], str]) -> None:
        self._own_variables, self._mask = {*own_variables, "PYTEST_CURRENT_TEST"}, mask
        self._values: dict[str, object] = {}
        self._baselines: dict[str, _Baseline] = {}
        self._process: dict[str, str] = {}
        self._module_count = 0
        # What shared fixtures did. It goes with them, whichever file they are set up for.
        self._excused: set[Leak] = set()

    def watch(self, holder: str, value: object) -> None:
        self._values[holder] = value
        self._baselines[holder] = _Baseline(_containers_in(value, holder))

    def forget(self, holder: str) -> set[Leak]:
        """Return what has been left in it."""
        found = {each for each in self.find([holder]) if each.holder == holder}
        self._values.pop(holder, None)
        self._baselines.pop(holder, None)
        return found

    def excuse(self, leaks: Iterable[Leak]) -> None:
        self._excused.update(leaks)

    def begin_file(self) -> None:
        self._process = self._process_now()
        if self._module_count != len(sys.modules) or _INSTALLED not in self._baselines:
            self._module_count = len(sys.modules)
            self._baselines[_INSTALLED] = _Baseline(
                (f"module {name}", namespace_of(module))
                for name, module in list(sys.modules.items())
                if f"module {name}" not in self._values and name.partition(".")[0] not in _RUNNERS
            )

    def find(self, holders: Iterable[str] | None = None, *, ends_file: bool = False) -> set[Leak]:
        """Return what has changed since the file began, in the process and in these holders or all."""
        old, new = self._process, self._process_now()
        found = {
            self._leak(place, new.get(place, _GONE), place in old or not place.startswith("sys.path"))
            for place, _ in old.items() ^ new.items()
        }
        for holder in self._baselines.keys() & {_INSTALLED, *(self._values if holders is None else holders)}:
            differences = list(self._baselines[holder].differences())
            for place, before, after in differences:
                # An installed module's other variables are its own affair. pytest sets `sys.last_type`.
                is_patched = callable(before) and not place.startswith("module sys.last_")
                if (holder != _INSTALLED or is_patched) and not issubclass(type(after), ModuleType):
                    is_public = "._" not in place.removeprefix(holder)
                    leak = self._leak(place, after, is_public and before is not _GONE and before is not None)
                    found.add(leak._replace(holder=holder * (holder != _INSTALLED)))
            if ends_file and differences and holder == _INSTALLED:
                del self._baselines[holder]
            elif ends_file and differences:
                self.watch(holder, self._values[holder])
        return found - self._excused

    def _process_now(self) -> dict[str, str]:
        state = {
            f"the variable {name}": own for name, own in os.environ.items() if name not in self._own_variables
        }
        with suppress(OSError):
            state["the current directory"] = os.getcwd()
        return state | {f"sys.path's entry {entry}": "" for entry in sys.path}

    def _leak(self, place: str, value: object, overwrites: bool) -> Leak:
        place, held = self._mask(place), repr(value) if type(value) in _PLAIN else type(value).__qualname__
        return Leak(place, label_of(f"{place}\0{self._mask(held)}"), overwrites)


def _is_stable(key: object) -> bool:
    """A large number may be an address."""
    return abs(key) < 1 << 32 if isinstance(key, int) and type(key) is int else type(key) in _PLAIN


def _entries(container: Any) -> dict[object, object]:
    """A list's or a set's items have no keys that would stay the same, so each is its own."""
    if issubclass(type(container), dict):
        return {
            key: own for key, own in dict.copy(container).items() if type(key) is not str or key[:2] != "__"
        }
    return {each if type(each) in _PLAIN else (id(each),): each for each in gc.get_referents(container)}


def _containers_in(value: object, holder: str) -> Iterator[tuple[str, Any]]:
    """It stops at the attributes of a class, and at an object's private ones, which is where caches are."""
    module, seen = holder.removeprefix("module "), set[int]()
    level = [(holder, namespace_of(value) if issubclass(type(value), ModuleType) else value)]
    for _ in range(_MAX_DEPTH):
        below: list[tuple[str, object]] = []
        for place, each in level:
            container = _container_of(each, module)
            if container is not None and id(container) not in seen and len(seen) < _MAX_CONTAINERS:
                seen.add(id(container))
                yield place, container
                if not issubclass(type(each), type):
                    entries = ((key, own) for key, own in _entries(container).items() if _is_stable(key))
                    below += [
                        (f"{place}.{key}", own)
                        for key, own in entries
                        if each is container or str(key)[:1] != "_"
                    ]
        level = below


def _container_of(value: Any, module: str) -> Any:
    sort = type(value)
    if sort in _PLAIN or issubclass(sort, (FunctionType, ModuleType)):
        return None
    if issubclass(sort, type):
        return gc.get_referents(vars(value))[0] if vars(value).get("__module__") == module else None
    if str(sort.__module__).partition(".")[0] in _RUNNERS or value is os.environ or value is sys.modules:
        return None
    if issubclass(sort, (dict, list, set)):
        return value
    with suppress(Exception):
        return own if type(own := object.__getattribute__(value, "__dict__")) is dict else None
    return None
