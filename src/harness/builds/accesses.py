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

_MANAGED = re.compile(r"(^|/)(\.git|\.hg|\.svn|site-packages|node_modules)/")


def is_managed(path: str) -> bool:
    """Whether another program keeps track of the file, so that the harness must leave it where it is."""
    return _MANAGED.search(path) is not None


class BuildAccesses:
    """Accesses go by their indices in the trace.

    A product counts as the build left it. Whether one is there yet, and under which name it passed through a
    directory, is the build's own affair.
    """

    def __init__(self, observed: Trace, translator: Translator, state: BuildState, folder: str) -> None:
        self._accesses, self._translator = despite_retouches(observed.accesses), translator
        self._folder = folder and folder + "/"
        self._check = translator.check()
        is_tool_state = translator.ignored.is_tool_state
        self.changes = {
            path: own for path, own in changes_in(self._accesses).items() if not is_tool_state(path)
        }
        self._earlier = state.all_products()
        absolute = translator.files.absolute
        self.own = {*self.changes, *map(absolute, self._earlier), *map(absolute, state.directories)}
        self._names = names_by_directory(self.own)
        self._looked_at = {path for operation, path, _, _ in self._accesses if operation not in WRITES}
        # The mtime, size and inode of each file of someone else's that was changed, which a rename keeps.
        self._foreign = {
            own.before[1:4]
            for path, own in self.changes.items()
            if own.before and not self._was_ours(translator.name(path))
        }
        gone = (
            path for path in consumed_in(self._accesses) & self.changes.keys() if not self.changes[path].after
        )
        # Any product may hold what is left of someone else's file.
        self._has_consumed = any(self.changes[path].before[1:4] in self._foreign for path in gone)
        self._bases = tuple(os.path.realpath(f"{translator.root}/{each}") + "/" for each in (".", "build"))
        self._is_in_a_clone = cache(self._in_a_clone)
        self._known: dict[tuple[int, str], Dependency | None] = {}

    def is_own(self, name: str) -> bool:
        return self._translator.files.absolute(name) in self.own

    def operation(self, index: int) -> str:
        return self._accesses[index][0]

    def path(self, index: int) -> str:
        return self._accesses[index][1]

    def was_there(self, index: int) -> bool:
        return bool(self._accesses[index][2])

    def dependencies(self, indices: Iterable[int], *, stat_as: str = "") -> Iterator[Dependency]:
        """With `stat_as`, a `stat` of a file counts as that operation, whatever it could learn."""
        for index in indices:
            if (key := (index, stat_as)) not in self._known:
                self._known[key] = self._dependency(index, stat_as)
            if found := self._known[key]:
                yield found

    def compared(self, indices: Iterable[int]) -> Iterator[Dependency]:
        """Yield the content of the project's files whose times may have been compared with a product's."""
        for operation, path, detail, _ in map(self._accesses.__getitem__, indices):
            if operation == trace.COMPARE and (path in self.own) != (detail[1] in self.own):
                source, stamp = detail[1:] if path in self.own else (path, detail[0])
                if found := self._translator.dependency((trace.READ, source, stamp, False)):
                    yield found

    def _dependency(self, index: int, stat_as: str) -> Dependency | None:
        access = operation, path, detail, _ = self._accesses[index]
        if operation in (trace.LIST, trace.IMPORTS):
            is_gone = path in self.changes and not self.changes[path].after
            return None if is_gone else self._translator.dependency(access, self._names.get(path, ()))
        if path in self.own:
            is_used = operation in (trace.READ, trace.LINK) and detail and os.path.lexists(path)
            if not is_used or path in self._translator.ignored or os.path.isdir(path) > os.path.islink(path):
                return None
            return self._now("link" if os.path.islink(path) else "content", self._translator.name(path))
        if stat_as and operation in (trace.MODE, trace.STATUS, trace.TIME) and is_a(stat.S_IFREG, detail):
            is_inside = self._translator.name(path)[0] != "/"
            if stat_as != trace.READ or is_inside or operation == trace.TIME:
                access = (stat_as, path, detail, False)
        return self._translator.dependency(access)

    def _now(self, kind: str, name: str) -> Dependency:
        return Dependency(kind, name, self._check.fingerprint(Dependency(kind, name, "")))

    def written_by(self, indices: Iterable[int]) -> set[str]:
        """Return the paths that these accesses changed, whether or not they are still there."""
        accesses = map(self._accesses.__getitem__, indices)
        return {path for operation, path, _, _ in accesses if operation in WRITES and path in self.changes}

    def products(self, indices: Iterable[int], outputs: Collection[str] = ()) -> dict[str, Product]:
        """Return the files that these accesses wrote and left. A log that nothing looks at is none."""
        products = {}
        for path in self.written_by(indices):
            change, name = self.changes[path], self._translator.name(path)
            is_file = is_a(stat.S_IFREG, change.after) or is_a(stat.S_IFLNK, change.after)
            if is_file and (change.is_whole or path in self._looked_at or name in outputs):
                product = self.product(name, self._is_ours(name, path, change))
                # What another has written is not what the build made, and so counts as altered.
                products[name] = product._replace(fingerprint="") if change.is_shared else product
        return products

    def _is_ours(self, name: str, path: str, change: Change) -> bool:
        """Whether removing a product can lose nobody anything."""
        if change.after[1:4] in self._foreign or change.is_shared or self._has_consumed or is_managed(name):
            return False
        if self._folder and path.startswith(self._folder):  # It may lie outside the project.
            return change.is_new or self._was_ours(name)
        is_inside = path.startswith(self._bases) and not self._is_in_a_clone(os.path.dirname(path))
        return is_inside and (change.is_new or self._was_ours(name))

    def _was_ours(self, name: str) -> bool:
        return name in self._earlier and self._earlier[name].is_ours

    def _in_a_clone(self, directory: str) -> bool:
        """Whether it lies in a repository that the build has fetched, in which a person may go on to work."""
        if f"{directory}/".startswith(self._bases) and f"{directory}/" not in self._bases:
            is_fetched = f"{directory}/.git" in self.own
            return is_fetched or self._is_in_a_clone(os.path.dirname(directory))
        return False

    def product(self, name: str, is_ours: bool) -> Product:
        return Product(self._now("product", name).fingerprint, is_ours)

    def new_directories(self) -> set[str]:
        made = (path for path, own in self.changes.items() if own.is_new and is_a(stat.S_IFDIR, own.after))
        return set(map(self._translator.name, made))
