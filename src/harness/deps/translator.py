"""Turns single accesses into dependencies, and adds the dependencies on PATH and HOME that they imply.

The observer sees only the paths that a task asked for. With another PATH or HOME it would ask for other
paths, and no recorded path would show that. Yet depending on the variables' values would rerun everything
after a harmless change. So a search of PATH becomes a `program` dependency, and a dependency below HOME is
repeated under `$HOME/`.
"""

import os
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache

from harness.deps.check import END_OF_PATH, DependencyCheck, programs_named, search_directories
from harness.deps.file_digests import MISSING, FileDigests
from harness.deps.fingerprints import (
    CHANGED_DURING_RUN,
    HOME,
    MODULE_SUFFIXES,
    STAT_KINDS,
    always_stale,
    is_importable,
    names_a_path,
    search_path_dependency,
    significant_names,
    stat_fingerprint,
    without_root,
)
from harness.deps.ignored_paths import IgnoredPaths
from harness.deps.observer import trace
from harness.deps.observer.trace import Access, Stamp
from harness.layout import COVERAGE, STATE
from harness.model import Case, Dependency

_search_directories = lru_cache(maxsize=16)(search_directories)
_real_path = lru_cache(maxsize=16)(os.path.realpath)


class Translator:
    """Translates the accesses of one task. It hashes files when asked, so use it after the accesses."""

    def __init__(self, files: FileDigests, case: Case, environment: Mapping[str, str]) -> None:
        self.files, self.root = files, files.root
        self._case, self._environment = case, environment
        # Everything that a translation depends on, apart from the accesses and the files themselves.
        self.cache_key = case.ignore, case.cwd, case.outputs, environment.get("PATH"), environment.get("HOME")

    @cached_property
    def ignored(self) -> IgnoredPaths:
        """The paths that are not inputs of this task."""
        return IgnoredPaths(self.root, self._case.ignore, self._environment)

    @cached_property
    def _created_by_harness(self) -> list[str]:
        """The paths whose parent directories the harness creates, so that they exist in any checkout."""
        return [os.path.join(self.root, path) for path in (STATE, *self._case.outputs)]

    def check(self) -> DependencyCheck:
        """Return a new check of the files as they are now."""
        return DependencyCheck(self.files, self._environment)

    def name(self, path: str) -> str:
        """Return an absolute path as dependencies spell it: relative to the project's root, if inside."""
        return "." if path == self.root else path.removeprefix(self.root + "/")

    def dependency(self, access: Access, optional: Collection[str] = ()) -> Dependency | None:
        """Return the dependency that a read-only access implies, or None if it implies none.

        For a listing, the `optional` entries may be present or not.
        """
        operation, path, detail, _ = access
        if operation == trace.UNOBSERVED:
            return always_stale(f"it could not be observed: {path}")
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
        if stat.S_ISLNK(detail[4]):  # A `LINK` access covers it.
            return None
        return Dependency(operation, self.name(path), stat_fingerprint(operation, detail[4], detail[2]))

    def content(self, path: str, stamp: Stamp | None = None) -> Dependency:
        """Return a dependency on a file's content.

        If the file no longer has `stamp`, under which the task read it, the content that was read is unknown,
        and the dependency is always stale.
        """
        name = self.name(path)
        state = self.files.state(name)
        if stamp is not None and state.stamp != stamp:
            return always_stale(f"{name} {CHANGED_DURING_RUN}", name)
        return Dependency("content", name, state.digest)

    def _external_access(self, operation: str, subject: str) -> Dependency | None:
        if operation == trace.NETWORK and not self.ignored.network:
            return always_stale(f"it connected to {subject}, a socket not its own")
        if operation == trace.DEVICE and not self.ignored.devices:
            return always_stale(f"it opened the device {subject}")
        return None

    def _listing(
        self, operation: str, path: str, names: Sequence[str], optional: Collection[str]
    ) -> Dependency:
        # A script's own listing can look like an import's. It is trusted to be one only in the working
        # directory, or in a directory that holds modules.
        is_import = operation == trace.IMPORTS and (
            path == os.path.normpath(os.path.join(self.root, self._case.cwd))
            or any(name.endswith(MODULE_SUFFIXES) for name in names)
        )
        if path == self.root:  # --cov creates this directory.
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

    def finalize(self, dependencies: Iterable[Dependency]) -> list[Dependency]:
        """Return the dependencies without redundant ones, and with the implied ones on PATH and HOME."""
        found = list(dict.fromkeys(dependencies))
        read = {each.path for each in found if each.kind == "content"}
        # A file's content makes its `stat` redundant. Within the project `type` stays, to notice a link that
        # takes the file's place.
        found = [
            each
            for each in found
            if each.path not in read
            or each.kind not in STAT_KINDS
            or (each.kind == "type" and each.path[0] != "/")
        ]
        return [*found, *self._path_searches(found), *self._home_aliases(found)]

    def program_dependencies(self, name: str, search_path: str, cwd: str) -> list[Dependency]:
        """Return the dependencies of the harness's own search for a program, as if the task had searched."""
        tried = []
        for directory in _search_directories(search_path):
            path = os.path.join(cwd, directory, name)
            tried.append(self.current("permissions", self.name(path)))
            if os.access(path, os.X_OK) and os.path.isfile(path):
                break
        return [*tried, *self._path_searches(tried)]

    def current(self, kind: str, name: str) -> Dependency:
        """Return a dependency of this kind on a path, with the fingerprint that it has now."""
        return Dependency(kind, name, self.check().fingerprint(Dependency(kind, name, "")))

    def _path_searches(self, dependencies: Iterable[Dependency]) -> Iterator[Dependency]:
        """Yield a `program` dependency for each name that the task seems to have searched PATH for.

        If the task listed a directory of PATH, or PATH has a relative entry, yield one dependency on the
        whole variable instead.
        """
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
            yield search_path_dependency(search_path, self.root)
            return
        for name, tried in searched.items():
            # A path that is spelt out, such as `/bin/sh`, comes with no lookup in the directories before it.
            if len(tried) > 1 or 0 in tried:
                *found, _ = programs_named(name, directories[: max(tried) + 1], self.root)
                # Unless the search ended at a match, a directory added to the end of PATH could matter.
                if found[-1:] != [self.name(f"{directories[max(tried)]}/{name}")]:
                    found = list(programs_named(name, directories, self.root))
                yield Dependency("program", name, "\0".join(found) or END_OF_PATH)

    def _home_aliases(self, dependencies: Iterable[Dependency]) -> Iterator[Dependency]:
        """Yield a copy under `$HOME/` of each dependency below HOME.

        The task may have spelt the path out or built it from the variable, so it must be unchanged both ways.
        The project's own files are exempt if the project lies below HOME.
        """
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
