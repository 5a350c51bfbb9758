"""Gathers what one run of a task was observed to do."""

from collections.abc import Callable, Collection, Iterable, Sequence

from harness.deps.dependencies import STAT_KINDS
from harness.deps.footprint import WRITES, Change, Footprint, changes_in, consumed_in, footprint_of
from harness.deps.globs import PatternSet
from harness.deps.observer import trace
from harness.deps.observer.trace import Access, Stamp, Trace, stamp_of
from harness.deps.translation import Translator
from harness.model import Dependency

_PLAIN_LOOKUPS = frozenset({*STAT_KINDS, trace.READ, trace.LINK})
_MAX_ACCESSES, _MAX_ENTRIES = 200, 100


class KnownFootprints:
    """Spares quick cases that differ only in their arguments an analysis each."""

    def __init__(self) -> None:
        self._entries: dict[object, tuple[Footprint, list[tuple[str, Stamp]]]] = {}

    def get(
        self,
        accesses: tuple[Access, ...],
        translator: Translator,
        analyse: Callable[[Sequence[Access]], Footprint],
    ) -> Footprint:
        key = accesses, translator.cache_key
        if (entry := self._entries.get(key)) and all(stamp_of(path) == stamp for path, stamp in entry[1]):
            return entry[0]
        found = analyse(accesses)
        if len(accesses) < _MAX_ACCESSES and all(each[0] in _PLAIN_LOOKUPS for each in accesses):
            if len(self._entries) > _MAX_ENTRIES:
                self._entries = {}
            reads = [(path, stamp) for operation, path, stamp, _ in accesses if operation == trace.READ]
            self._entries[key] = found, [(path, stamp) for path, stamp in reads if stamp]
        return found


class Recorder:
    """The trace of each program that a kind runs counts for the whole task, unless the kind takes it."""

    def __init__(
        self, translator: Translator, outputs: PatternSet, obstacle: str, footprints: KnownFootprints
    ) -> None:
        self.translator = translator
        self._outputs, self._footprints = outputs, footprints
        # Why its programs cannot be observed. It is empty if they can.
        self.obstacle = obstacle
        self._traces: list[Trace] = []
        self._added: list[Dependency] = []
        self._branches: list[Recorder] = []
        self._declared_written: set[str] = set()
        # Of all its traces and its branches', whoever has taken them.
        self._writes: list[Access] = []
        self.consumed: set[str] = set()
        # The absolute paths that are to seem missing to the next program, if it goes by time stamps.
        self.hidden: Collection[str] = ()
        # With either of these, being observed may have changed the outcome.
        self.interruptions, self.has_lost_privileges = 0, False
        # Something outside the observed processes may have written files on the task's behalf.
        self.has_blind_spot = False

    def add_trace(self, observed: Trace | None) -> None:
        """None stands for a program that ran unobserved."""
        if observed is None:
            observed = Trace(
                [(trace.UNSEEN, self.obstacle or "its supervisor died", (), False)], [], 0, False, ()
            )
        self._traces.append(observed)
        self._writes += [each for each in observed.accesses if each[0] in WRITES or each[0] == trace.SHARED]
        self.consumed.update(map(self.translator.name, consumed_in(observed.accesses)))
        if observed.caches:
            self.translator.ignored.add_caches(observed.caches)
        self.interruptions += observed.interruptions
        self.has_lost_privileges |= observed.has_lost_privileges
        self.has_blind_spot |= any(each[0] in (trace.NETWORK, trace.UNSEEN) for each in observed.accesses)

    def take(self) -> Trace:
        """Return the latest program's trace, for which the kind now answers. Unobserved, it has no scopes."""
        return self._traces.pop() if self._traces else Trace([], [], 0, False, ())

    def add(self, dependencies: Iterable[Dependency], written: Iterable[str] = ()) -> None:
        """Add to the whole task's footprint. It is on record that the task wrote the `written` paths."""
        self._added += dependencies
        self._declared_written.update(written)

    def footprint(self, accesses: Sequence[Access]) -> Footprint:
        dependencies, written = footprint_of(accesses, self.translator, self.is_output)
        return Footprint(self.translator.completed(dependencies), written)

    def branch(self) -> "Recorder":
        """Return a recorder for programs whose reads count for some inner tests, not for the whole task."""
        self._branches.append(
            branch := Recorder(self.translator, self._outputs, self.obstacle, self._footprints)
        )
        branch._writes, branch.consumed = self._writes, self.consumed
        return branch

    def take_all(self) -> tuple[list[Trace], list[Dependency]]:
        """Return the traces and the added dependencies, for which the caller now answers."""
        taken, self._traces, self._added = (self._traces, self._added), [], []
        return taken

    def finish(self) -> tuple[list[Dependency], set[str]]:
        """Return the task's dependencies, and the paths that it wrote."""
        for branch in self._branches:
            self.interruptions += branch.interruptions
            self.has_lost_privileges |= branch.has_lost_privileges
            self.has_blind_spot |= branch.has_blind_spot
            self._declared_written |= branch._declared_written
        accesses = tuple(access for each in self._traces for access in each.accesses)
        found = self._footprints.get(accesses, self.translator, self.footprint)
        return found.dependencies + self._added, self._declared_written.union(found.written)

    def note_created(self, paths: Iterable[str]) -> None:
        """Record that the harness itself has created these absolute paths for the task."""
        self._writes += [(trace.REPLACE, path, (), False) for path in paths]

    def changes(self) -> dict[str, Change]:
        """Return what became of each path that the task changed, tools' caches and logs included."""
        return {self.translator.name(path): own for path, own in changes_in(self._writes).items()}

    def is_output(self, path: str) -> bool:
        return self._outputs.covers(self.translator.name(path))
