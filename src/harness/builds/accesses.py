"""Says what each access of a build's trace depends on, given all that the build has written."""

import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator
from functools import cache

from harness.builds.state import BuildState, Product
from harness.deps.footprint import (
    WRITES,
    Change,
    changes_in,
    consumed_in,
    despite_retouches,
    names_by_directory,
)
from harness.deps.observer import trace
from harness.deps.observer.trace import Stamp, Trace, is_a
from harness.deps.translation import Translator
from harness.model import Dependency

_EXTERNALLY_MANAGED = re.compile(r"(^|/)(\.git|\.hg|\.svn|site-packages|node_modules)/")


def is_externally_managed(path: str) -> bool:
    """Whether another program keeps track of the file, so that the harness must leave it where it is."""
    return _EXTERNALLY_MANAGED.search(path) is not None


def _identity(stamp: Stamp) -> Stamp:
    """Return a file's mtime, size and inode: the part of its stamp that a rename keeps."""
    return stamp[1:4]


class BuildAccesses:
    """Accesses go by their indices in the trace.

    A product counts as the build left it. Whether one is there yet, and under which name it passed through a
    directory, is the build's own affair.
    """

    def __init__(self, observed: Trace, translator: Translator, state: BuildState, build_dir: str) -> None:
        self._accesses = despite_retouches(observed.accesses)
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
            for path, change in changes_in(self._accesses).items()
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
        consumed = (self.changes[path] for path in consumed_in(self._accesses) & self.changes.keys())
        self._consumed_user_file = any(
            not change.after and _identity(change.before) in self._user_files for change in consumed
        )

    def is_own_path(self, name: str) -> bool:
        return self._translator.files.absolute(name) in self.own_paths

    def operation(self, index: int) -> str:
        return self._accesses[index][0]

    def path(self, index: int) -> str:
        return self._accesses[index][1]

    def existed(self, index: int) -> bool:
        return bool(self._accesses[index][2])

    def dependencies(self, indices: Iterable[int], *, stat_as: str = "") -> Iterator[Dependency]:
        """With `stat_as`, a `stat` of a file counts as that operation, whatever it could learn."""
        for index in indices:
            if (key := (index, stat_as)) not in self._translated:
                self._translated[key] = self._dependency(index, stat_as)
            if found := self._translated[key]:
                yield found

    def timestamp_dependencies(self, indices: Iterable[int]) -> Iterator[Dependency]:
        """Yield the content of the project's files whose times may have been compared with a product's."""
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
        if stat_as and operation in (trace.MODE, trace.STATUS, trace.TIME) and is_a(stat.S_IFREG, detail):
            # Outside the project, a `stat` counts as a read only if the program goes by time stamps.
            is_inside = self._translator.name(path)[0] != "/"
            if stat_as != trace.READ or is_inside or operation == trace.TIME:
                access = (stat_as, path, detail, False)
        return self._translator.dependency(access)

    def _current(self, kind: str, name: str) -> Dependency:
        return Dependency(kind, name, self._check.fingerprint(Dependency(kind, name, "")))

    def written_paths(self, indices: Iterable[int]) -> set[str]:
        """Return the paths that these accesses changed, whether or not they are still there."""
        accesses = map(self._accesses.__getitem__, indices)
        return {path for operation, path, _, _ in accesses if operation in WRITES and path in self.changes}

    def products(self, indices: Iterable[int], outputs: Collection[str] = ()) -> dict[str, Product]:
        """Return the files that these accesses wrote and left. A log that nothing looks at is none."""
        products = {}
        for path in self.written_paths(indices):
            change, name = self.changes[path], self._translator.name(path)
            is_file = is_a(stat.S_IFREG, change.after) or is_a(stat.S_IFLNK, change.after)
            if is_file and (change.is_whole or path in self._looked_at or name in outputs):
                product = self.product(name, self._is_removable(name, path, change))
                # What another has written is not what the build made, and so counts as altered.
                products[name] = product._replace(fingerprint="") if change.is_shared else product
        return products

    def _is_removable(self, name: str, path: str, change: Change) -> bool:
        """Say whether a product can be removed without anyone losing data."""
        if _identity(change.after) in self._user_files or self._consumed_user_file:
            return False
        if change.is_shared or is_externally_managed(name):
            return False
        if not (change.is_new or self._was_removable(name)):
            return False
        if self._build_dir and path.startswith(self._build_dir):  # It may lie outside the project.
            return True
        return path.startswith(self._project_dirs) and not self._is_in_clone(os.path.dirname(path))

    def _was_removable(self, name: str) -> bool:
        return name in self._earlier_products and self._earlier_products[name].is_removable

    def _find_clone_above(self, directory: str) -> bool:
        """Whether it lies in a repository that the build has fetched, in which a person may go on to work."""
        if f"{directory}/".startswith(self._project_dirs) and f"{directory}/" not in self._project_dirs:
            is_clone = f"{directory}/.git" in self.own_paths
            return is_clone or self._is_in_clone(os.path.dirname(directory))
        return False

    def product(self, name: str, is_removable: bool) -> Product:
        return Product(self._current("product", name).fingerprint, is_removable)

    def new_directories(self) -> set[str]:
        made = (
            path
            for path, change in self.changes.items()
            if change.is_new and is_a(stat.S_IFDIR, change.after)
        )
        return set(map(self._translator.name, made))
