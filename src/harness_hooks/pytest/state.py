"""Finds the data that modules and shared fixtures keep, which a later file may use without reading it.

Each holder has a fingerprint of the identities of the objects that it refers to. Three rules add uses:

- If an owner has read data, and a holder that it uses has changed, the holder may have cached that data.
- If a holder refers to another module's functions or classes, as a registry does, it uses that module.
- If importing a module or a test file sets another module's variable, or an item of one, the changed module
  uses the one that set it.

References are followed with `gc.get_referents`, which runs none of the project's code.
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

# How far a scan follows references, and how many objects it visits.
_MAX_DEPTH, _MAX_OBJECTS = 6, 5000
_IMPORTING_OWNERS = ("module ", "collect ", "conftest ")
_LEAF_TYPES = (str, bytes, int, float, type(None), CodeType, FrameType, BuiltinFunctionType, logging.Logger)
# The objects of these packages keep internal records, which say nothing about the project.
OPAQUE_PACKAGES = ("_abc", "_pytest", "pluggy", "typing", "weakref")


class _Scan(NamedTuple):
    """What following the references of one holder has found."""

    # It differs if any reference that was followed has changed.
    fingerprint: int
    # The modules that were reached, or whose functions or classes were.
    modules: set[str]


def _module_values(name: str) -> list[object]:
    """Return a module's values, except its submodules, which Python adds whoever imports them."""
    variables = list(module_namespace(sys.modules.get(name)).items())
    return [
        value
        for key, value in variables
        if not key.startswith("__")
        and not (issubclass(type(value), ModuleType) and sys.modules.get(f"{name}.{key}") is value)
    ]


class StateTracker:
    """Watches the holders, and adds uses to the graph when they change."""

    def __init__(self, owners: OwnerGraph) -> None:
        self._owners = owners
        self._fixtures: dict[str, object] = {}
        self._fingerprints: dict[str, int] = {}
        self._is_traversable: dict[type, bool] = {}
        self._shallow_fingerprints: dict[str, int] = {}
        owners.listeners += [self._link_data, self._link_setter]

    def watch_module(self, name: str) -> None:
        """Take the first fingerprints of a module that has just been executed."""
        self._fingerprints[f"module {name}"] = self._scan(f"module {name}").fingerprint
        self._shallow_fingerprints[f"module {name}"] = self._shallow_fingerprint(name)

    def watch_fixture(self, owner: str, value: object) -> None:
        """Take the first fingerprint of a shared fixture's value."""
        self._fixtures[owner] = value
        self._fingerprints[owner] = self._scan(owner).fingerprint

    def unwatch_fixture(self, owner: str) -> None:
        self._fixtures.pop(owner, None)
        self._fingerprints.pop(owner, None)

    def link_registries(self, holders: Iterable[str] | None, test_files: Collection[str]) -> None:
        """Link these holders, or all for None, to the project's modules whose objects they refer to.

        Test files are left out: one whose objects end up in a holder is not taken for a plug-in of it.
        """
        for holder in list(self._fingerprints if holders is None else self._fingerprints.keys() & holders):
            self._fingerprints[holder], modules = self._scan(holder)
            for name in modules:
                if (
                    f"module {name}" in self._fingerprints
                    and module_path(sys.modules.get(name)) not in test_files
                ):
                    self._owners.link_implicit_import(holder, name)

    def _link_setter(self, owner: str) -> None:
        """After an import, link each module that it has imported and changed to the importing owner."""
        if not owner.startswith(_IMPORTING_OWNERS):
            return
        for holder in self._shallow_fingerprints.keys() & self._owners.uses[owner]:
            now = self._shallow_fingerprint(holder.removeprefix("module "))
            if now != self._shallow_fingerprints[holder]:
                self._shallow_fingerprints[holder] = now
                self._owners.link(holder, owner)

    def _shallow_fingerprint(self, name: str) -> int:
        """Return a fingerprint of a module's variables, and of their direct items or attributes."""
        values = _module_values(name)
        containers = [each for each in values if issubclass(type(each), (dict, list, set))]
        defined_here = [
            each for each in values if name == (each if type(each) is type else type(each)).__module__
        ]
        attributes = gc.get_referents(*defined_here)
        containers += [each for each in attributes if type(each) is dict]
        return hash((*map(id, values), *map(id, attributes), *map(id, gc.get_referents(*containers))))

    def _link_data(self, owner: str) -> None:
        """If an owner has read data, link each holder that it uses and has changed to that data."""
        owners = self._owners
        if owner not in owners.readers or " " not in owner:
            return
        owners.readers.remove(owner)
        prefix, _, name = owner.partition(" ")
        used = owners.transitive_uses(f"file {name}" if prefix in ("collect", "run") else owner) - {owner}
        # Native variables cannot be scanned, so they are assumed to have changed.
        if NATIVE_STATE in used:
            owners.link(NATIVE_STATE, f"data {owner}")
        for holder in used & self._fingerprints.keys():
            if (now := self._scan(holder).fingerprint) != self._fingerprints[holder]:
                self._fingerprints[holder] = now
                owners.link(holder, f"data {owner}")

    def _scan(self, holder: str) -> _Scan:
        """Follow a holder's references breadth first, within the limits."""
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
        """Return whether to follow a value's references, and add the module that it comes from to `modules`.

        Other modules and their classes are not followed, nor a function's globals: each module has its own
        scan.
        """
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
