"""Turns single accesses into dependencies, and adds those on PATH and HOME that the accesses imply."""

import os
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache

from harness.deps.check import END_OF_PATH, DependencyCheck, programs_named, search_directories
from harness.deps.dependencies import (
    DISTURBED,
    HOME,
    MODULE_SUFFIXES,
    STAT_KINDS,
    always,
    is_importable,
    names_a_path,
    on_search_path,
    significant_names,
    stat_fingerprint,
    without_root,
)
from harness.deps.file_digests import MISSING, FileDigests
from harness.deps.ignoring import Ignored
from harness.deps.observer import trace
from harness.deps.observer.trace import Access, Stamp
from harness.layout import COVERAGE, STATE
from harness.model import Case, Dependency

_search_directories = lru_cache(maxsize=16)(search_directories)
_real_path = lru_cache(maxsize=16)(os.path.realpath)


class Translator:
    """For the accesses of one task, once it has ended."""

    def __init__(self, files: FileDigests, case: Case, environment: Mapping[str, str]) -> None:
        self.files, self.root = files, files.root
        self._case, self._environment = case, environment
        # All that a translation depends on, but for the files.
        self.cache_key = case.ignore, case.cwd, case.outputs, environment.get("PATH"), environment.get("HOME")

    @cached_property
    def ignored(self) -> Ignored:
        return Ignored(self.root, self._case.ignore, self._environment)

    @cached_property
    def _created_by_harness(self) -> list[str]:
        """The harness makes the directories above these, so they are there in any checkout."""
        return [os.path.join(self.root, path) for path in (STATE, *self._case.outputs)]

    def check(self) -> DependencyCheck:
        """Return a new check of the files as they are now."""
        return DependencyCheck(self.files, self._environment)

    def name(self, path: str) -> str:
        """Return an absolute path as dependencies spell it."""
        return "." if path == self.root else path.removeprefix(self.root + "/")

    def dependency(self, access: Access, optional: Collection[str] = ()) -> Dependency | None:
        """Return what an access learnt, if that is an input. A listing may lack the `optional` names."""
        operation, path, detail, _ = access
        if operation == trace.UNSEEN:
            return always(f"it could not be observed: {path}")
        if path in self.ignored:
            return None
        if operation in (trace.NETWORK, trace.DEVICE):
            return self._external_access(operation, path)
        if operation == trace.LINK:
            return Dependency("link", self.name(path), f"link to {without_root(detail, self.root)}")
        if operation in (trace.LIST, trace.IMPORTS):
            return self._listing(operation, path, detail, optional)
        if operation not in (*STAT_KINDS, trace.READ, trace.TIME):
            return None
        if not detail:
            return Dependency("type", self.name(path), MISSING)
        if operation in (trace.READ, trace.TIME):
            return self.content(path, detail)
        if stat.S_ISDIR(detail[4]) and any(
            each.startswith(path.rstrip("/") + "/") for each in self._created_by_harness
        ):
            return None
        if stat.S_ISLNK(detail[4]):
            return None
        return Dependency(operation, self.name(path), stat_fingerprint(operation, detail[4], detail[2]))

    def content(self, path: str, stamp: Stamp | None = None) -> Dependency:
        """Return a dependency on a file's content, which must still have the stamp that it was read under."""
        name = self.name(path)
        state = self.files.state(name)
        if stamp is not None and state.stamp != stamp:
            return always(f"{name} {DISTURBED}", name)
        return Dependency("content", name, state.digest)

    def _external_access(self, operation: str, subject: str) -> Dependency | None:
        if operation == trace.NETWORK and not self.ignored.network:
            return always(f"it connected to {subject}, a socket not its own")
        if operation == trace.DEVICE and not self.ignored.devices:
            return always(f"it opened the device {subject}")
        return None

    def _listing(
        self, operation: str, path: str, names: Sequence[str], optional: Collection[str]
    ) -> Dependency:
        # A script's own code can look like an import, so a directory of data counts in full.
        is_import = operation == trace.IMPORTS and (
            path == os.path.normpath(os.path.join(self.root, self._case.cwd))
            or any(name.endswith(MODULE_SUFFIXES) for name in names)
        )
        if path == self.root:
            optional = {*optional, f"{COVERAGE}/"}
        optional = {*optional, *self.ignored.caches_in(path)}
        entries = [*(f"//{glob}" for glob in self.ignored.globs), *(f"/{name}" for name in sorted(optional))]
        entries += [
            name
            for name in significant_names(path, names)
            if name not in optional
            and (not is_import or is_importable(name))
            and not (self.ignored.globs and self.ignored.is_listed(f"{path}/{name.rstrip('/')}"))
        ]
        return Dependency("imports" if is_import else "names", self.name(path), "\0".join(entries))

    def completed(self, dependencies: Iterable[Dependency]) -> list[Dependency]:
        """Drop those that others imply, and add those that notice another PATH or HOME."""
        found = list(dict.fromkeys(dependencies))
        read = {each.path for each in found if each.kind == "content"}
        # Within the project, `type` stays to notice a link that takes a file's place.
        found = [
            each
            for each in found
            if each.path not in read
            or each.kind not in STAT_KINDS
            or (each.kind == "type" and each.path[0] != "/")
        ]
        return [*found, *self._path_searches(found), *self._home_aliases(found)]

    def look_up(self, name: str, search_path: str, cwd: str) -> list[Dependency]:
        """Return what the harness's own search for a program depends on, as if the task had made it."""
        tried = []
        for directory in _search_directories(search_path):
            path = os.path.join(cwd, directory, name)
            tried.append(self.current("permissions", self.name(path)))
            if os.access(path, os.X_OK) and os.path.isfile(path):
                break
        return [*tried, *self._path_searches(tried)]

    def current(self, kind: str, name: str) -> Dependency:
        """Return a dependency on a path as it is now."""
        return Dependency(kind, name, self.check().fingerprint(Dependency(kind, name, "")))

    def _path_searches(self, dependencies: Iterable[Dependency]) -> Iterator[Dependency]:
        """A task that searched PATH for a name would find another file if a new directory held one."""
        search_path = self._environment.get("PATH", os.defpath)
        directories = _search_directories(search_path)
        positions = {self.name(directory): number for number, directory in enumerate(directories)}
        searched: dict[str, set[int]] = defaultdict(set)
        is_opaque = not all(directory.startswith("/") for directory in directories)
        for kind, path, _ in filter(names_a_path, dependencies):
            directory, _, name = path.rpartition("/")
            if kind == "names" and path in positions:
                is_opaque = True
            elif name and (position := positions.get(directory or ".")) is not None:
                searched[name].add(position)
        if is_opaque:
            yield on_search_path(search_path, self.root)
            return
        for name, tried in searched.items():
            # A path that is spelt out, as `/bin/sh`, comes with no look at the directories before it.
            if len(tried) > 1 or 0 in tried:
                *found, _ = programs_named(name, directories[: max(tried) + 1], self.root)
                if found[-1:] != [self.name(f"{directories[max(tried)]}/{name}")]:
                    found = list(programs_named(name, directories, self.root))
                yield Dependency("program", name, "\0".join(found) or END_OF_PATH)

    def _home_aliases(self, dependencies: Iterable[Dependency]) -> Iterator[Dependency]:
        """A path below HOME may have been spelt out or reached through it. It must hold both ways."""
        if not (home := self._environment.get("HOME")):
            return
        prefix = _real_path(home).rstrip("/") + "/"
        holds_the_project = self.root.startswith(prefix)
        for each in dependencies:
            if not names_a_path(each) or (holds_the_project and each.path[0] != "/"):
                continue
            absolute = self.root if each.path == "." else self.files.absolute(each.path)
            if (absolute + "/").startswith(prefix):
                yield each._replace(path=HOME + (absolute[len(prefix) :] or "."))
