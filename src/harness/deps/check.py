"""Checks whether recorded dependencies are still up to date, and describes what has changed."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice

from harness.deps.file_digests import MISSING, FileDigests
from harness.deps.fingerprints import HOME, Probe, search_path_dependency, without_root
from harness.deps.globs import could_match, join
from harness.layout import relative
from harness.model import Dependency

# As the last item of a `program` fingerprint, this says that the task searched to the end of PATH.
END_OF_PATH = ""
_LISTINGS = ("names", "imports", "module")


def search_directories(search_path: str) -> list[str]:
    """Return the directories of PATH, with links resolved and each once. A relative one is left as it is."""
    entries = search_path.split(os.pathsep)
    return list(
        dict.fromkeys(os.path.realpath(each) if each.startswith("/") else each or "." for each in entries)
    )


def programs_named(name: str, directories: Iterable[str], root: str) -> Iterator[str]:
    """Yield each file of this name that a search of the directories meets, and then `END_OF_PATH`.

    A relative directory always counts as a match, since what it holds depends on the working directory.
    """
    for directory in directories:
        if not directory.startswith("/") or os.path.lexists(f"{directory}/{name}"):
            yield relative(root, f"{directory}/{name}")
    yield END_OF_PATH


class DependencyCheck:
    """Compares dependencies with the file system. `environment` gives the task's PATH and HOME.

    It caches every answer, so it describes one moment. Make a new one after anything may have written files.
    """

    def __init__(self, files: FileDigests, environment: Mapping[str, str]) -> None:
        self._files = files
        self._search_path = environment.get("PATH", os.defpath)
        self._home = environment.get("HOME", "")
        self._probe = Probe()
        self._changes: dict[Dependency, str] = {}
        # `DependencyStore` caches here the changes in each stored chunk, by the chunk's digest.
        self.chunks: dict[str, list[str]] = {}
        # The changes in each shared list, by its `id`. The list is kept alive so that the id is not reused.
        self._lists: dict[int, tuple[Sequence[Dependency], list[str]]] = {}

    def changes(self, dependencies: Iterable[Dependency]) -> Iterator[str]:
        """Yield a description of each dependency that has changed, such as `src/a.c changed`."""
        return filter(None, map(self.change, dependencies))

    def shared_changes(self, dependencies: Sequence[Dependency]) -> list[str]:
        """Return the `changes` in a list that many inner results or build steps share, checking it once."""
        if id(dependencies) not in self._lists:
            self._lists[id(dependencies)] = dependencies, list(self.changes(dependencies))
        return self._lists[id(dependencies)][1]

    def change(self, dependency: Dependency) -> str:
        """Return a description of how the dependency has changed, or an empty string if it has not."""
        if (change := self._changes.get(dependency)) is None:
            now = self.fingerprint(dependency)
            change = self._changes[dependency] = (
                "" if now == dependency.fingerprint else _describe(dependency, now)
            )
        return change

    def fingerprint(self, dependency: Dependency) -> str:
        """Return the fingerprint that the dependency would have now.

        For some kinds the old fingerprint says what to compare: how far to search PATH, or which entries of a
        listing are optional.
        """
        kind, path, old = dependency
        root = self._files.root
        if path.startswith(HOME):
            if not self._home:
                return "HOME is unset"
            path = relative(root, self._real_home + path[len(HOME) - 1 :])
        absolute = self._files.absolute(path)
        match kind:
            case "content":
                return self._files.state(path).digest
            case "leftover":
                return old if (digest := self._files.state(path).digest) == MISSING else digest
            case "link" | "product" if os.path.islink(absolute):
                return f"link to {without_root(os.readlink(absolute), root)}"
            case "link" | "product":
                return self._files.state(path).digest
            case "program":
                return "\0".join(islice(programs_named(path, self._directories, root), old.count("\0") + 1))
            case "PATH":
                return search_path_dependency(self._search_path, root).fingerprint
            case "root":
                return root
            case "always":
                return ""
        now = self._probe.fingerprint(kind, absolute)
        return _with_optional_names(path, old, now) if kind in _LISTINGS and "/" in old[:1] else now

    @cached_property
    def _real_home(self) -> str:
        return os.path.realpath(self._home)

    @cached_property
    def _directories(self) -> list[str]:
        return search_directories(self._search_path)


def _with_optional_names(directory: str, old: str, now: str) -> str:
    """Return the new listing in the old one's form, so that only a required entry can make them differ.

    The optional entries, `/NAME` and `//GLOB`, are copied to the front, and the names that they cover are
    left out.
    """
    optional = [entry for entry in old.split("\0") if entry.startswith("/")]
    names, globs = {entry[1:] for entry in optional}, [entry[2:] for entry in optional if entry[:2] == "//"]
    counted = [
        name
        for name in now.split("\0")
        if name
        and name not in names
        and not any(could_match(glob, join(directory, name.rstrip("/"))) for glob in globs)
    ]
    return "\0".join(optional + counted)


def _describe(dependency: Dependency, now: str) -> str:
    kind, path, old = dependency
    if kind == "always":
        return old
    if kind in ("PATH", "root"):
        return "PATH changed" if kind == "PATH" else "the project has moved"
    if kind == "program":
        found = next((each for each in now.split("\0") if each not in old.split("\0")), END_OF_PATH)
        return f"{path} on PATH is now {found}" if found else f"{path} is no longer where it was on PATH"
    if kind == "product":
        return f"{path} {'is missing' if now == MISSING else 'was altered'}"
    if kind not in _LISTINGS or now == "HOME is unset":
        return f"{path} {'was added' if old == MISSING else 'was removed' if now == MISSING else 'changed'}"
    before, after = (set(names.split("\0")) - {""} for names in (old, now))
    name = min(after - before or before - after, default="")
    verb = "was added" if name in after else "was removed"
    folder = (path.rpartition("/")[0] or ".") if kind == "module" else path
    return f"{join(folder, name.rstrip('/'))} {verb}"
