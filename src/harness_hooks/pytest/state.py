"""Notices what modules and shared fixtures keep, since a later file may use that and read nothing itself.

If an owner has read data, and a module that it uses has changed since, the module may have cached that data.
If a module has come to hold another's functions or classes, as a registry does, it depends on that other.
It also depends on a module or a test file whose import has set one of its variables, or an item of one.
"""

from __future__ import annotations

import gc
import logging
import sys
from collections.abc import Collection, Iterable
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, ModuleType
from typing import NamedTuple

from harness_hooks.pytest.imports import namespace_of, path_of
from harness_hooks.pytest.owners import NATIVE_STATE, Owners

# How far a survey follows references, and how many objects it goes into.
_MAX_DEPTH, _MAX_OBJECTS = 6, 5000
_IMPORTS = ("module ", "collect ", "conftest ")
_LEAVES = (str, bytes, int, float, type(None), CodeType, FrameType, BuiltinFunctionType, logging.Logger)
# The objects of these keep records of their own, which say nothing of the project.
BOOKKEEPERS = ("_abc", "_pytest", "pluggy", "typing", "weakref")


class _Survey(NamedTuple):
    # It differs if any reference that was followed has changed.
    fingerprint: int
    # The modules that it reached, or whose functions or classes it did.
    modules: set[str]


def _variables_of(name: str) -> list[object]:
    """Return a module's values, but for a package's modules, which Python puts there whoever imports them."""
    variables = list(namespace_of(sys.modules.get(name)).items())
    return [
        value
        for key, value in variables
        if not key.startswith("__")
        and not (issubclass(type(value), ModuleType) and sys.modules.get(f"{name}.{key}") is value)
    ]


class State:
    def __init__(self, owners: Owners) -> None:
        self._owners = owners
        self._fixtures: dict[str, object] = {}
        self._fingerprints: dict[str, int] = {}
        self._is_entered: dict[type, bool] = {}
        self._outlines: dict[str, int] = {}
        owners.listeners += [self._link_data, self._link_setter]

    def watch_module(self, name: str) -> None:
        self._fingerprints[f"module {name}"] = self._survey(f"module {name}").fingerprint
        self._outlines[f"module {name}"] = self._outline(name)

    def watch_fixture(self, owner: str, value: object) -> None:
        self._fixtures[owner] = value
        self._fingerprints[owner] = self._survey(owner).fingerprint

    def forget_fixture(self, owner: str) -> None:
        self._fixtures.pop(owner, None)
        self._fingerprints.pop(owner, None)

    def link_registries(self, holders: Iterable[str] | None, test_files: Collection[str]) -> None:
        """Link these holders, or all, to the modules whose objects they hold. A test file is no plug-in."""
        for holder in list(self._fingerprints if holders is None else self._fingerprints.keys() & holders):
            self._fingerprints[holder], modules = self._survey(holder)
            for name in modules:
                if (
                    f"module {name}" in self._fingerprints
                    and path_of(sys.modules.get(name)) not in test_files
                ):
                    self._owners.borrow(holder, name)

    def _link_setter(self, owner: str) -> None:
        """After an import, link the modules that it has imported and changed to it."""
        for holder in self._outlines.keys() & self._owners.uses[owner] if owner.startswith(_IMPORTS) else ():
            if (now := self._outline(holder.removeprefix("module "))) != self._outlines[holder]:
                self._outlines[holder] = now
                self._owners.link(holder, owner)

    def _outline(self, name: str) -> int:
        """Return a fingerprint of a module's variables, and of their own items or attributes."""
        values = _variables_of(name)
        holders = [each for each in values if issubclass(type(each), (dict, list, set))]
        own = [each for each in values if name == (each if type(each) is type else type(each)).__module__]
        parts = gc.get_referents(*own)
        holders += [each for each in parts if type(each) is dict]
        return hash((*map(id, values), *map(id, parts), *map(id, gc.get_referents(*holders))))

    def _link_data(self, owner: str) -> None:
        owners = self._owners
        if owner not in owners.readers or " " not in owner:
            return
        owners.readers.remove(owner)
        sort, _, name = owner.partition(" ")
        used = owners.used_by(f"file {name}" if sort in ("collect", "run") else owner) - {owner}
        if NATIVE_STATE in used:
            owners.link(NATIVE_STATE, f"data {owner}")
        for holder in used & self._fingerprints.keys():
            if (now := self._survey(holder).fingerprint) != self._fingerprints[holder]:
                self._fingerprints[holder] = now
                owners.link(holder, f"data {owner}")

    def _survey(self, holder: str) -> _Survey:
        name = holder.removeprefix("module ")
        found = [self._fixtures[holder]] if holder in self._fixtures else _variables_of(name)
        identities: list[int] = []
        modules: set[str] = set()
        seen: set[int] = set()
        for _ in range(_MAX_DEPTH):
            identities += map(id, found)
            entered = []
            for each in found:
                if (
                    self._is_entered.get(type(each), True)
                    and id(each) not in seen
                    and self._may_enter(type(each))
                ):
                    seen.add(id(each))
                    if self._is_own(each, name, modules, seen):
                        entered.append(each)
            if not entered or len(seen) > _MAX_OBJECTS:
                break
            found = gc.get_referents(*entered)
        return _Survey(hash(tuple(identities)), modules)

    def _may_enter(self, sort: type) -> bool:
        if (known := self._is_entered.get(sort)) is None:
            is_bookkeeper = str(sort.__module__).partition(".")[0] in BOOKKEEPERS
            known = self._is_entered[sort] = not (is_bookkeeper or issubclass(sort, _LEAVES))
        return known

    def _is_own(self, value: object, name: str, modules: set[str], seen: set[int]) -> bool:
        """Whether its references are the holder's to answer for. Another module has a survey of its own."""
        sort = type(value)
        if sort is FunctionType:
            assert isinstance(value, FunctionType)
            seen.update((id(value.__globals__), id(getattr(value, "__builtins__", None))))
            modules.add(value.__globals__.get("__name__", ""))
        elif issubclass(sort, type):
            modules.add(module := str(getattr(value, "__module__", "")))
            return module == name
        elif issubclass(sort, ModuleType):
            modules.add(namespace_of(value).get("__name__", ""))
            return False
        return True
