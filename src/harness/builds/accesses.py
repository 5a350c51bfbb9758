"""Turns the file accesses of a build into the dependencies and products of its steps.

This differs from the analysis of a test case in how it treats the build's own files. A step that reads a
product depends on that file as the build left it. Whether the product existed yet when the step looked, and
under which temporary names it was written, depends only on the order of the steps, and is ignored.
"""

import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator
from functools import cache

from harness.builds.state import BuildState, Product
from harness.deps.footprint import (
    WRITES,
    Change,
    collect_changes,
    consumed_paths,
    names_by_directory,
    restamp_reads,
)
from harness.deps.observer import trace
from harness.deps.observer.trace import Stamp, Trace, has_file_type
from harness.deps.translator import Translator
from harness.model import Dependency

_EXTERNALLY_MANAGED = re.compile(r"(^|/)(\.git|\.hg|\.svn|site-packages|node_modules)/")


def is_externally_managed(path: str) -> bool:
    """Say whether a file belongs to version control or a package manager, and so must never be removed."""
    return _EXTERNALLY_MANAGED.search(path) is not None


def _identity(stamp: Stamp) -> Stamp:
    """Return a file's mtime, size and inode: the part of its stamp that a rename keeps."""
    return stamp[1:4]


class BuildAccesses:
    """The accesses of one trace, which callers refer to by their indices in it.

    A `path` is absolute. A `name` is a path as dependencies spell it: from the project's root, if it lies
    inside. `build_dir` is empty for a command build.
    """

    def __init__(self, observed: Trace, translator: Translator, state: BuildState, build_dir: str) -> None:
        self._accesses = restamp_reads(observed.accesses)
        self._translator = translator
        self._check = translator.check()
        self._translated: dict[tuple[int, str], Dependency | None] = {}
        self._build_dir = f"{build_dir}/" if build_dir else ""
        # `build` is listed apart because it may be a link to another disk.
        self._project_dirs = tuple(
            os.path.realpath(f"{translator.root}/{each}") + "/" for each in (".", "build")
        )
        self._is_in_clone = cache(self._find_clone_above)

        # What became of each path that this run changed, apart from tools' caches and logs.
        self.changes = {
            path: change
            for path, change in collect_changes(self._accesses).items()
            if not translator.ignored.is_tool_state(path)
        }
        self._earlier_products = state.all_products()
        # The absolute paths that the build has written, in this run or a recorded one.
        recorded = map(translator.files.absolute, [*self._earlier_products, *state.directories])
        self.own_paths = {*self.changes, *recorded}
        self._own_names = names_by_directory(self.own_paths)
        self._looked_at = {path for operation, path, _, _ in self._accesses if operation not in WRITES}

        # The user's files that this run changed. One that was renamed is still recognised.
        self._user_files = {
            _identity(change.before)
            for path, change in self.changes.items()
            if change.before and not self._was_removable(translator.name(path))
        }
        # If it read and deleted one of those, as gzip does, any product may hold the only copy.
        consumed = (self.changes[path] for path in consumed_paths(self._accesses) & self.changes.keys())
        self._consumed_user_file = any(
            not change.after and _identity(change.before) in self._user_files for change in consumed
        )

    def is_own_path(self, name: str) -> bool:
        """Say whether the build has written this path, in this run or a recorded one."""
        return self._translator.files.absolute(name) in self.own_paths

    def operation(self, index: int) -> str:
        return self._accesses[index][0]

    def path(self, index: int) -> str:
        return self._accesses[index][1]

    def existed(self, index: int) -> bool:
        """Say whether the access found its path."""
        return bool(self._accesses[index][2])

    def dependencies(self, indices: Iterable[int], *, stat_as: str = "") -> Iterator[Dependency]:
        """Yield the dependencies that these accesses imply.

        With `stat_as`, a `stat` of a regular file counts as that operation, whatever the call could have
        learnt.
        """
        for index in indices:
            if (key := (index, stat_as)) not in self._translated:
                self._translated[key] = self._dependency(index, stat_as)
            if found := self._translated[key]:
                yield found

    def timestamp_dependencies(self, indices: Iterable[int]) -> Iterator[Dependency]:
        """Yield a content dependency on each file whose time may have been compared with a product's."""
        for operation, path, detail, _ in map(self._accesses.__getitem__, indices):
            if operation == trace.COMPARE and (path in self.own_paths) != (detail[1] in self.own_paths):
                source, stamp = detail[1:] if path in self.own_paths else (path, detail[0])
                if found := self._translator.dependency((trace.READ, source, stamp, False)):
                    yield found

    def _dependency(self, index: int, stat_as: str) -> Dependency | None:
        access = operation, path, detail, _ = self._accesses[index]
        if operation in (trace.LIST, trace.IMPORTS):
            if path in self.changes and not self.changes[path].after:
                return None
            # A listing may or may not hold the build's own files.
            return self._translator.dependency(access, self._own_names.get(path, ()))
        if path in self.own_paths:
            is_used = operation in (trace.READ, trace.LINK) and detail and os.path.lexists(path)
            if not is_used or path in self._translator.ignored:
                return None
            if os.path.islink(path):
                return self._current("link", self._translator.name(path))
            return None if os.path.isdir(path) else self._current("content", self._translator.name(path))
        if (
            stat_as
            and operation in (trace.MODE, trace.STATUS, trace.TIME)
            and has_file_type(stat.S_IFREG, detail)
        ):
            # Outside the project, a `stat` counts as a read only if the program goes by time stamps.
            is_inside = self._translator.name(path)[0] != "/"
            if stat_as != trace.READ or is_inside or operation == trace.TIME:
                access = (stat_as, path, detail, False)
        return self._translator.dependency(access)

    def _current(self, kind: str, name: str) -> Dependency:
        """Return a dependency on a path as the build has left it."""
        return Dependency(kind, name, self._check.fingerprint(Dependency(kind, name, "")))

    def written_paths(self, indices: Iterable[int]) -> set[str]:
        """Return the paths that these accesses changed, whether or not they still exist."""
        accesses = map(self._accesses.__getitem__, indices)
        return {path for operation, path, _, _ in accesses if operation in WRITES and path in self.changes}

    def products(self, indices: Iterable[int], outputs: Collection[str] = ()) -> dict[str, Product]:
        """Return the files and links that these accesses wrote and left behind, by name.

        A file that was only appended to is taken for a log and left out, unless something looked at it or it
        is one of the declared `outputs`.
        """
        products = {}
        for path in self.written_paths(indices):
            change, name = self.changes[path], self._translator.name(path)
            is_file = has_file_type(stat.S_IFREG, change.after) or has_file_type(stat.S_IFLNK, change.after)
            if is_file and (change.is_replaced or path in self._looked_at or name in outputs):
                product = self.product(name, self._is_removable(name, path, change))
                # If someone else wrote to it too, an empty fingerprint makes it count as altered.
                products[name] = product._replace(fingerprint="") if change.has_other_writer else product
        return products

    def _is_removable(self, name: str, path: str, change: Change) -> bool:
        """Say whether a product can be removed without anyone losing data."""
        if _identity(change.after) in self._user_files or self._consumed_user_file:
            return False
        if change.has_other_writer or is_externally_managed(name):
            return False
        if not (change.is_new or self._was_removable(name)):
            return False
        if self._build_dir and path.startswith(self._build_dir):  # It may lie outside the project.
            return True
        return path.startswith(self._project_dirs) and not self._is_in_clone(os.path.dirname(path))

    def _was_removable(self, name: str) -> bool:
        return name in self._earlier_products and self._earlier_products[name].is_removable

    def _find_clone_above(self, directory: str) -> bool:
        """Say whether a directory lies in a Git clone that the build made, in which the user may work."""
        if f"{directory}/".startswith(self._project_dirs) and f"{directory}/" not in self._project_dirs:
            is_clone = f"{directory}/.git" in self.own_paths
            return is_clone or self._is_in_clone(os.path.dirname(directory))
        return False

    def product(self, name: str, is_removable: bool) -> Product:
        """Return the record of a product as it is now."""
        return Product(self._current("product", name).fingerprint, is_removable)

    def new_directories(self) -> set[str]:
        """Return the names of the directories that this run created and left behind."""
        made = (
            path
            for path, change in self.changes.items()
            if change.is_new and has_file_type(stat.S_IFDIR, change.after)
        )
        return set(map(self._translator.name, made))
