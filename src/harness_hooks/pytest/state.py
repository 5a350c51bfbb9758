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

from harness_hooks.pytest.imports import module_namespace, module_path
from harness_hooks.pytest.owners import NATIVE_STATE, OwnerGraph

# How far a survey follows references, and how many objects it goes into.
_MAX_DEPTH, _MAX_OBJECTS = 6, 5000
_IMPORTING_OWNERS = ("module ", "collect ", "conftest ")
_LEAF_TYPES = (str, bytes, int, float, type(None), CodeType, FrameType, BuiltinFunctionType, logging.Logger)
# The objects of these keep records of their own, which say nothing of the project.
OPAQUE_PACKAGES = ("_abc", "_pytest", "pluggy", "typing", "weakref")


class _Scan(NamedTuple):
    # It differs if any reference that was followed has changed.
    fingerprint: int
    # The modules that it reached, or whose functions or classes it did.
    modules: set[str]


def _module_values(name: str) -> list[object]:
    """Return a module's values, but for a package's modules, which Python puts there whoever imports them."""
    variables = list(module_namespace(sys.modules.get(name)).items())
    return [
        value
        for key, value in variables
        if not key.startswith("__")
        and not (issubclass(type(value), ModuleType) and sys.modules.get(f"{name}.{key}") is value)
    ]


class StateTracker:
    def __init__(self, owners: OwnerGraph) -> None:
        self._owners = owners
        self._fixtures: dict[str, object] = {}
        self._fingerprints: dict[str, int] = {}
        self._is_traversable: dict[type, bool] = {}
        self._shallow_fingerprints: dict[str, int] = {}
        owners.listeners += [self._link_data, self._link_setter]

    def watch_module(self, name: str) -> None:
        self._fingerprints[f"module {name}"] = self._scan(f"module {name}").fingerprint
        self._shallow_fingerprints[f"module {name}"] = self._shallow_fingerprint(name)

    def watch_fixture(self, owner: str, value: object) -> None:
        self._fixtures[owner] = value
        self._fingerprints[owner] = self._scan(owner).fingerprint

    def unwatch_fixture(self, owner: str) -> None:
        self._fixtures.pop(owner, None)
        self._fingerprints.pop(owner, None)

    def link_registries(self, holders: Iterable[str] | None, test_files: Collection[str]) -> None:
        """Link these holders, or all, to the modules whose objects they hold. A test file is no plug-in."""
        for holder in list(self._fingerprints if holders is None else self._fingerprints.keys() & holders):
            self._fingerprints[holder], modules = self._scan(holder)
            for name in modules:
                if (
                    f"module {name}" in self._fingerprints
                    and module_path(sys.modules.get(name)) not in test_files
                ):
                    self._owners.link_implicit_import(holder, name)

    def _link_setter(self, owner: str) -> None:
        """After an import, link the modules that it has imported and changed to it."""
        if not owner.startswith(_IMPORTING_OWNERS):
            return
        for holder in self._shallow_fingerprints.keys() & self._owners.uses[owner]:
            now = self._shallow_fingerprint(holder.removeprefix("module "))
            if now != self._shallow_fingerprints[holder]:
                self._shallow_fingerprints[holder] = now
                self._owners.link(holder, owner)

    def _shallow_fingerprint(self, name: str) -> int:
        """Return a fingerprint of a module's variables, and of their own items or attributes."""
        values = _module_values(name)
        containers = [each for each in values if issubclass(type(each), (dict, list, set))]
        defined_here = [
            each for each in values if name == (each if type(each) is type else type(each)).__module__
        ]
        attributes = gc.get_referents(*defined_here)
        containers += [each for each in attributes if type(each) is dict]
        return hash((*map(id, values), *map(id, attributes), *map(id, gc.get_referents(*containers))))

    def _link_data(self, owner: str) -> None:
        owners = self._owners
        if owner not in owners.readers or " " not in owner:
            return
        owners.readers.remove(owner)
        prefix, _, name = owner.partition(" ")
        used = owners.transitive_uses(f"file {name}" if prefix in ("collect", "run") else owner) - {owner}
        if NATIVE_STATE in used:
            owners.link(NATIVE_STATE, f"data {owner}")
        for holder in used & self._fingerprints.keys():
            if (now := self._scan(holder).fingerprint) != self._fingerprints[holder]:
                self._fingerprints[holder] = now
                owners.link(holder, f"data {owner}")

    def _scan(self, holder: str) -> _Scan:
        name = holder.removeprefix("module ")
        found = [self._fixtures[holder]] if holder in self._fixtures else _module_values(name)
        identities: list[int] = []
        modules: set[str] = set()
        visited: set[int] = set()
        for _ in range(_MAX_DEPTH):
            identities += map(id, found)
            traversed = []
            for each in found:
                if (
                    self._is_traversable.get(type(each), True)
                    and id(each) not in visited
                    and self._may_traverse(type(each))
                ):
                    visited.add(id(each))
                    if self._belongs_to_holder(each, name, modules, visited):
                        traversed.append(each)
            if not traversed or len(visited) > _MAX_OBJECTS:
                break
            found = gc.get_referents(*traversed)
        return _Scan(hash(tuple(identities)), modules)

    def _may_traverse(self, cls: type) -> bool:
        if (known := self._is_traversable.get(cls)) is None:
            is_opaque = str(cls.__module__).partition(".")[0] in OPAQUE_PACKAGES
            known = self._is_traversable[cls] = not (is_opaque or issubclass(cls, _LEAF_TYPES))
        return known

    def _belongs_to_holder(self, value: object, name: str, modules: set[str], visited: set[int]) -> bool:
        """Whether its references are the holder's to answer for. Another module has a survey of its own."""
        cls = type(value)
        if cls is FunctionType:
            assert isinstance(value, FunctionType)
            visited.update((id(value.__globals__), id(getattr(value, "__builtins__", None))))
            modules.add(value.__globals__.get("__name__", ""))
        elif issubclass(cls, type):
            modules.add(module := str(getattr(value, "__module__", "")))
            return module == name
        elif issubclass(cls, ModuleType):
            modules.add(module_namespace(value).get("__name__", ""))
            return False
        return True
