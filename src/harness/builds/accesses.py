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
from harness.deps.observer.trace import Trace, is_a
from harness.deps.translation import Translator
from harness.model import Dependency

_EXTERNALLY_MANAGED = re.compile(r"(^|/)(\.git|\.hg|\.svn|site-packages|node_modules)/")


def is_externally_managed(path: str) -> bool:
    """Whether another program keeps track of the file, so that the harness must leave it where it is."""
    return _EXTERNALLY_MANAGED.search(path) is not None


class BuildAccesses:
    """Accesses go by their indices in the trace.

    A product counts as the build left it. Whether one is there yet, and under which name it passed through a
    directory, is the build's own affair.
    """

    def __init__(self, observed: Trace, translator: Translator, state: BuildState, build_dir: str) -> None:
        self._accesses, self._translator = despite_retouches(observed.accesses), translator
        self._build_dir = build_dir and build_dir + "/"
        self._check = translator.check()
        is_tool_state = translator.ignored.is_tool_state
        self.changes = {
            path: change for path, change in changes_in(self._accesses).items() if not is_tool_state(path)
        }
        self._earlier_products = state.all_products()
        absolute = translator.files.absolute
        self.own_paths = {
            *self.changes,
            *map(absolute, self._earlier_products),
            *map(absolute, state.directories),
        }
        self._own_names = names_by_directory(self.own_paths)
        self._looked_at = {path for operation, path, _, _ in self._accesses if operation not in WRITES}
        # The mtime, size and inode of each file of someone else's that was changed, which a rename keeps.
        self._user_files = {
            change.before[1:4]
            for path, change in self.changes.items()
            if change.before and not self._was_removable(translator.name(path))
        }
        gone = (
            path for path in consumed_in(self._accesses) & self.changes.keys() if not self.changes[path].after
        )
        # Any product may hold what is left of someone else's file.
        self._consumed_user_file = any(self.changes[path].before[1:4] in self._user_files for path in gone)
        self._project_dirs = tuple(
            os.path.realpath(f"{translator.root}/{each}") + "/" for each in (".", "build")
        )
        self._is_in_clone = cache(self._find_clone_above)
        self._translated: dict[tuple[int, str], Dependency | None] = {}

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
            is_gone = path in self.changes and not self.changes[path].after
            return None if is_gone else self._translator.dependency(access, self._own_names.get(path, ()))
        if path in self.own_paths:
            is_used = operation in (trace.READ, trace.LINK) and detail and os.path.lexists(path)
            if not is_used or path in self._translator.ignored or os.path.isdir(path) > os.path.islink(path):
                return None
            return self._current("link" if os.path.islink(path) else "content", self._translator.name(path))
        if stat_as and operation in (trace.MODE, trace.STATUS, trace.TIME) and is_a(stat.S_IFREG, detail):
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
        """Whether removing a product can lose nobody anything."""
        if (
            change.after[1:4] in self._user_files
            or change.is_shared
            or self._consumed_user_file
            or is_externally_managed(name)
        ):
            return False
        if self._build_dir and path.startswith(self._build_dir):  # It may lie outside the project.
            return change.is_new or self._was_removable(name)
        is_inside = path.startswith(self._project_dirs) and not self._is_in_clone(os.path.dirname(path))
        return is_inside and (change.is_new or self._was_removable(name))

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
