"""Works out what each file of a pytest session depends on.

The plug-in reports a graph of which owner uses which, and the observer gives each owner's accesses. A file
depends on the accesses of every owner that `file PATH` or `COMMON` reaches in that graph.
`harness_hooks.pytest.owners` lists the owners.
"""

import math
import os
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache

from harness.deps.attribution import Attribution
from harness.deps.file_digests import MISSING
from harness.deps.fingerprints import STAT_KINDS
from harness.deps.globs import GlobSearch
from harness.deps.observer import trace
from harness.deps.translator import Translator
from harness.kinds.pytest.session import Session
from harness.layout import relative
from harness.model import Dependency, InnerResult
from harness_hooks.channel import COMMON, LISTING
from harness_hooks.pytest.owners import LIBRARIES, NATIVE_STATE
from harness_hooks.reachability import reachable

_SHARED_LIBRARY = re.compile(r".*\.so(\.\d+)*")
_INSTALLED = re.compile(
    rf"/(usr/)?lib|{re.escape(os.path.realpath(sys.base_prefix))}/lib|.*/(site|dist)-packages/"
)
_PYTHON_SUFFIXES = (".py", ".pyc")
_STAT_OPERATIONS = frozenset({*STAT_KINDS, trace.COMPARE})
# Of pytest's search for plug-ins and tests, these accesses count for every file. The effect of the others
# shows in each file's definition.
_READ_OPERATIONS = frozenset({trace.READ, trace.UNOBSERVED, trace.NETWORK, trace.DEVICE})


def file_dependencies(
    session: Session, names: Collection[str], globs: Iterable[str]
) -> dict[str, InnerResult]:
    """Return a cache entry, with dependencies but no value yet, for each of these files and for the listing.

    The listing also depends on what the `globs` of the key `paths` match. If the case is not observed, the
    entries have no dependencies.
    """
    recorder = session.context.recorder
    if recorder is None:
        return {name: InnerResult(None, ()) for name in (*names, LISTING)}
    return _DependencyAnalysis(session, Attribution(recorder), recorder.translator).results(names, globs)


class _DependencyAnalysis:
    """The analysis of one session. An access is known by its index in the attribution's list."""

    def __init__(self, session: Session, attribution: Attribution, translator: Translator) -> None:
        self._session, self._attribution, self._translator = session, attribution, translator
        self._accesses = attribution.accesses
        self._owner_accesses, self._owner_lookups = cache(self._find_accesses), cache(self._find_lookups)
        self._check = translator.check()
        paths = (path for operation, path, stamp, _ in self._accesses if operation == trace.READ and stamp)
        # Whether the project's own native code was loaded. Without it, `NATIVE_STATE` holds nothing that
        # matters, even if ctypes was imported.
        self._has_native_code = any(
            _SHARED_LIBRARY.fullmatch(path) and not _INSTALLED.match(path) for path in paths
        )

    def results(self, names: Collection[str], globs: Iterable[str]) -> dict[str, InnerResult]:
        self._link_through_temporary_files()
        ends = self._session.ends
        common = self._transitive_uses([COMMON])
        common_accesses = self._combined_accesses(common) | self._with_operations(LISTING, _READ_OPERATIONS)
        # A change that could alter collection must start a session. A file sees to that for its own
        # conftest.py files. The listing does for those with no tests below them.
        conftests = [owner for owner in self._owners() if owner.startswith("conftest ")]
        owners = {LISTING: self._transitive_uses([LISTING, f"file {LISTING}", *conftests]) - common}
        owners |= {
            name: self._transitive_uses([f"file {name}"], ends.get(name, math.inf)) - common for name in names
        }
        accesses_by_file = {
            name: (own | common, common_accesses | self._combined_accesses(own))
            for name, own in owners.items()
        }
        accesses_by_file[LISTING][1].update(self._attribution.of(COMMON))
        extra = {name: self._lookups(own) for name, own in owners.items()}
        extra[LISTING] += self._glob_dependencies(globs)
        absent = [
            Dependency("type", self._translator.name(path), MISSING) for path in self._missing_path_entries()
        ]
        return self._attribution.inner_results(accesses_by_file, extra, [*self._lookups(common), *absent])

    def _link_through_temporary_files(self) -> None:
        """Make each owner that read a file in TMPDIR use the owners that wrote it."""
        prefix, accesses = self._session.temporary + "/", self._accesses
        temporary = {index for index, access in enumerate(accesses) if access[1].startswith(prefix)}
        readers, writers = defaultdict(set), defaultdict(set)
        for owner in self._owners() - {LISTING, COMMON}:
            for index in temporary & self._attribution.of(owner):
                operation, path, stamp, _ = accesses[index]
                if operation in (trace.REPLACE, trace.MODIFY):
                    writers[path].add(re.sub("^run ", "file ", owner))
                elif operation == trace.READ and stamp:
                    readers[path].add(owner)
        for path in readers.keys() & writers.keys():
            for reader in readers[path]:
                self._session.uses[reader].update(dict.fromkeys(writers[path], 0))

    def _transitive_uses(self, owners: Iterable[str], end: float = math.inf) -> set[str]:
        """Return these owners and all that they use, directly or not.

        Only uses up to the report number `end` count: nothing after a file's end can have affected it.
        """
        uses = self._session.uses
        unused = "" if self._has_native_code else NATIVE_STATE
        return reachable(
            owners,
            lambda user: (
                used for used, number in uses.get(user, {}).items() if number <= end and used != unused
            ),
        )

    def _owners(self) -> set[str]:
        return {LISTING, COMMON}.union(self._session.uses, *self._session.uses.values())

    def _combined_accesses(self, owners: Iterable[str]) -> set[int]:
        return set[int]().union(*map(self._owner_accesses, owners))

    def _with_operations(self, owner: str, operations: Collection[str]) -> set[int]:
        """Return those of an owner's accesses that are one of these operations."""
        return {index for index in self._attribution.of(owner) if self._accesses[index][0] in operations}

    def _find_accesses(self, owner: str) -> set[int]:
        """Return the accesses that count for the users of an owner.

        `LIBRARIES` and `data OWNER` never run. They stand for a part of other owners' accesses.
        """
        attribution, accesses = self._attribution, self._accesses
        if owner == COMMON:
            # pytest stats each file that it is given, and lists `sys.path` for modules and plug-ins. Only the
            # listing depends on that. The effect shows in each file's definition.
            files = {os.path.realpath(self._translator.files.absolute(name)) for name in self._test_files()}
            stats = {i for i in self._with_operations(owner, _STAT_OPERATIONS) if accesses[i][1] in files}
            listings = {
                i
                for i in self._with_operations(owner, [trace.LIST, trace.IMPORTS])
                if accesses[i][1] in self._session.searched
            }
            return attribution.of(owner) - stats - listings
        if owner == LIBRARIES:
            inside = set[int]().union(*map(attribution.inside, self._owners()))
            return {
                i
                for i in inside
                if _SHARED_LIBRARY.fullmatch(accesses[i][1]) and not self._is_extension_module(accesses[i][1])
            }
        if owner.startswith("data "):
            name = owner.removeprefix("data ")
            return attribution.of(name) - {
                i for i in attribution.inside(name) if accesses[i][1].endswith(_PYTHON_SUFFIXES)
            }
        return attribution.of(owner)

    def _test_files(self) -> Iterator[str]:
        return (name for name in self._session.definitions if name != LISTING)

    def _is_extension_module(self, path: str) -> bool:
        """Return whether a shared library is a Python module, whose users the imports show more exactly."""
        return ".cpython-" in path or path.endswith(".abi3.so")

    def _lookups(self, owners: Iterable[str]) -> list[Dependency]:
        return [each for owner in owners for each in self._owner_lookups(owner)]

    def _find_lookups(self, owner: str) -> list[Dependency]:
        """Return a dependency for each module that an owner searched for, whether or not it was found."""
        translator, found = self._translator, []
        for path in map(os.path.abspath, self._session.lookups.get(owner, ())):
            if path not in translator.ignored and not path.startswith(self._session.context.job.scratch):
                dependency = Dependency("module", translator.name(path), "")
                found.append(dependency._replace(fingerprint=self._check.fingerprint(dependency)))
        return found

    def _missing_path_entries(self) -> list[str]:
        """Return the entries of `sys.path` that do not exist. If one appears, any import may change."""
        return [
            path
            for path in self._session.absent
            if not os.path.lexists(path) and path not in self._translator.ignored
        ]

    def _glob_dependencies(self, globs: Iterable[str]) -> list[Dependency]:
        """Return dependencies on the directories that the harness listed, unobserved, for the globs."""
        root = self._translator.root
        searches = (GlobSearch(root, relative(root, each)) for each in globs)
        return [
            self._translator.current("names", directory)
            for search in searches
            for directory in search.listings
        ]
