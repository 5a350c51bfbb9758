"""Finds the state that a file's tests leave changed in their process, where it could affect later files.

It watches the environment variables, the current directory, `sys.path`, the functions of installed modules,
and the variables of the project's modules and of shared fixtures, with their items and attributes. The
harness compares each file's leaks with those of its last pass.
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

from harness_hooks.channel import short_digest
from harness_hooks.pytest.imports import module_namespace
from harness_hooks.pytest.state import OPAQUE_PACKAGES

_MAX_DEPTH, _MAX_CONTAINERS = 3, 2000
_SCALAR_TYPES = frozenset({str, bytes, int, float, bool, type(None)})
# The test tools themselves, whose state changes with every test.
_IGNORED_PACKAGES = (*OPAQUE_PACKAGES, "__main__", "coverage", "execnet", "harness_hooks", "logging", "xdist")
# The one holder that stands for all installed modules.
_INSTALLED = "installed modules"
_MISSING = object()


class Leak(NamedTuple):
    """One change that outlasts the file that made it."""

    # As in `module settings.DEBUG`.
    location: str
    # A digest of the location and its new value. Of an object that is no scalar, only the type counts.
    digest: str
    # It replaces or removes something public. Filling a cache only adds, or sets something private.
    overwrites: bool
    # The holder that it is in. Empty if any file may be affected.
    holder: str = ""


class _Baseline:
    """Shallow copies of some dictionaries, lists and sets, to compare those with later."""

    def __init__(self, containers: Iterable[tuple[str, Any]]) -> None:
        self._copies = [(location, each, _entries(each)) for location, each in containers]
        self._containers = [each for _, each, _ in self._copies]
        self._referents = gc.get_referents(*self._containers)

    def differences(self) -> Iterator[tuple[str, object, object]]:
        """Yield the location, the old value and the new value of each entry that has changed."""
        # The fast path. Lists compare their items by identity first, and only then call any `__eq__`.
        with suppress(Exception):
            if gc.get_referents(*self._containers) == self._referents:
                return
        for location, container, old in self._copies:
            new = _entries(container)
            for key in [*old, *(key for key in new if key not in old)]:
                before, after = old.get(key, _MISSING), new.get(key, _MISSING)
                is_equal = type(before) is type(after) and type(after) in _SCALAR_TYPES and before == after
                # A weak reference goes whenever the garbage collector runs, so it is no leak.
                is_weak = issubclass(type(before), ReferenceType) or issubclass(type(after), ReferenceType)
                if before is not after and not is_equal and not is_weak:
                    yield f"{location}.{key if _is_stable(key) else '*'}", before, after


class LeakDetector:
    """Compares the process and the holders with how they were when the running file began.

    A holder is `module NAME` or `fixture NAME`. `ignored_variables` are environment variables that the
    harness itself changes. `mask` removes from a text what differs between runs.
    """

    def __init__(self, ignored_variables: Collection[str], mask: Callable[[str], str]) -> None:
        self._ignored_variables, self._mask = {*ignored_variables, "PYTEST_CURRENT_TEST"}, mask
        self._values: dict[str, object] = {}
        self._baselines: dict[str, _Baseline] = {}
        self._process: dict[str, str] = {}
        self._module_count = 0
        # The changes that shared fixtures made. They belong to no file, whichever one the fixture was set up
        # for.
        self._exempt: set[Leak] = set()

    def watch(self, holder: str, value: object) -> None:
        """Take a holder's present state as its baseline."""
        self._values[holder] = value
        self._baselines[holder] = _Baseline(_find_containers(value, holder))

    def unwatch(self, holder: str) -> set[Leak]:
        """Stop watching a holder, and return the leaks that are in it."""
        found = {each for each in self.find([holder]) if each.holder == holder}
        self._values.pop(holder, None)
        self._baselines.pop(holder, None)
        return found

    def exempt(self, leaks: Iterable[Leak]) -> None:
        """Leave these changes out of all later results."""
        self._exempt.update(leaks)

    def begin_file(self) -> None:
        """Take the baseline of the process, and of the installed modules if they may have changed."""
        self._process = self._process_state()
        if self._module_count != len(sys.modules) or _INSTALLED not in self._baselines:
            self._module_count = len(sys.modules)
            self._baselines[_INSTALLED] = _Baseline(
                (f"module {name}", module_namespace(module))
                for name, module in list(sys.modules.items())
                if f"module {name}" not in self._values and name.partition(".")[0] not in _IGNORED_PACKAGES
            )

    def find(self, holders: Iterable[str] | None = None, *, ends_file: bool = False) -> set[Leak]:
        """Return what has changed since the file began, in the process and in these holders, or all for None.

        With `ends_file`, the present state becomes the baseline for the next file.
        """
        old, new = self._process, self._process_state()
        found = {
            self._leak(
                location, new.get(location, _MISSING), location in old or not location.startswith("sys.path")
            )
            for location, _ in old.items() ^ new.items()
        }
        for holder in self._baselines.keys() & {_INSTALLED, *(self._values if holders is None else holders)}:
            differences = list(self._baselines[holder].differences())
            for location, before, after in differences:
                # In an installed module, only a replaced function or class counts. pytest sets
                # `sys.last_type`.
                is_patched = callable(before) and not location.startswith("module sys.last_")
                if (holder != _INSTALLED or is_patched) and not issubclass(type(after), ModuleType):
                    is_public = "._" not in location.removeprefix(holder)
                    leak = self._leak(
                        location, after, is_public and before is not _MISSING and before is not None
                    )
                    found.add(leak._replace(holder="" if holder == _INSTALLED else holder))
            if ends_file and differences and holder == _INSTALLED:
                del self._baselines[holder]
            elif ends_file and differences:
                self.watch(holder, self._values[holder])
        return found - self._exempt

    def _process_state(self) -> dict[str, str]:
        state = {
            f"the variable {name}": item
            for name, item in os.environ.items()
            if name not in self._ignored_variables
        }
        with suppress(OSError):
            state["the current directory"] = os.getcwd()
        return state | {f"sys.path's entry {entry}": "" for entry in sys.path}

    def _leak(self, location: str, value: object, overwrites: bool) -> Leak:
        location, content = (
            self._mask(location),
            repr(value) if type(value) in _SCALAR_TYPES else type(value).__qualname__,
        )
        return Leak(location, short_digest(f"{location}\0{self._mask(content)}"), overwrites)


def _is_stable(key: object) -> bool:
    """Return whether a key is the same from run to run. A large integer may be an address."""
    return abs(key) < 1 << 32 if isinstance(key, int) and type(key) is int else type(key) in _SCALAR_TYPES


def _entries(container: Any) -> dict[object, object]:
    """Return a container's entries as a dictionary, without dunder names.

    The items of a list or a set have no keys that would stay the same, so each is keyed by itself or its id.
    """
    if issubclass(type(container), dict):
        return {
            key: item for key, item in dict.copy(container).items() if type(key) is not str or key[:2] != "__"
        }
    return {
        each if type(each) in _SCALAR_TYPES else (id(each),): each for each in gc.get_referents(container)
    }


def _find_containers(value: object, holder: str) -> Iterator[tuple[str, Any]]:
    """Yield the containers in a holder's value with their locations, breadth first and within the limits.

    The search does not go below a class's attributes, nor into an object's private ones, where caches are.
    """
    module, visited = holder.removeprefix("module "), set[int]()
    level = [(holder, module_namespace(value) if issubclass(type(value), ModuleType) else value)]
    for _ in range(_MAX_DEPTH):
        below: list[tuple[str, object]] = []
        for location, each in level:
            container = _as_container(each, module)
            if container is not None and id(container) not in visited and len(visited) < _MAX_CONTAINERS:
                visited.add(id(container))
                yield location, container
                if not issubclass(type(each), type):
                    entries = ((key, item) for key, item in _entries(container).items() if _is_stable(key))
                    below += [
                        (f"{location}.{key}", item)
                        for key, item in entries
                        if each is container or str(key)[:1] != "_"
                    ]
        level = below


def _as_container(value: Any, module: str) -> Any:
    """Return the dictionary, list or set that holds a value's contents, or None if it is not to be watched.

    A class counts only in the module that defines it.
    """
    cls = type(value)
    if cls in _SCALAR_TYPES or issubclass(cls, (FunctionType, ModuleType)):
        return None
    if issubclass(cls, type):
        return gc.get_referents(vars(value))[0] if vars(value).get("__module__") == module else None
    if (
        str(cls.__module__).partition(".")[0] in _IGNORED_PACKAGES
        or value is os.environ
        or value is sys.modules
    ):
        return None
    if issubclass(cls, (dict, list, set)):
        return value
    with suppress(Exception):
        return item if type(item := object.__getattribute__(value, "__dict__")) is dict else None
    return None
