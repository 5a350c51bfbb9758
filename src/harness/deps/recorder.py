"""Collects the traces of one run of a task, and turns them into its dependencies.

The engine makes a `Recorder` for each observed run. The job slots add a trace for each program that the
task's kind starts, and `finish` analyses them all. A kind that knows more, such as a build or a test runner,
takes traces out and analyses them itself.
"""

from collections.abc import Callable, Collection, Iterable, Sequence

from harness.deps.fingerprints import STAT_KINDS
from harness.deps.footprint import (
    WRITES,
    Change,
    Footprint,
    collect_changes,
    compute_footprint,
    consumed_paths,
)
from harness.deps.globs import PatternSet
from harness.deps.observer import trace
from harness.deps.observer.trace import Access, Stamp, Trace, lstat_stamp
from harness.deps.translator import Translator
from harness.model import Dependency

_PLAIN_LOOKUPS = frozenset({*STAT_KINDS, trace.READ, trace.LINK})
# The most accesses in a cached footprint, and the most footprints in the cache.
_MAX_ACCESSES, _MAX_ENTRIES = 200, 100


class FootprintCache:
    """Reuses a footprint among tasks that made exactly the same accesses.

    Quick cases that differ only in their arguments often do, and then need no analysis each. Only short,
    read-only traces are cached.
    """

    def __init__(self) -> None:
        self._entries: dict[object, tuple[Footprint, list[tuple[str, Stamp]]]] = {}

    def get(
        self,
        accesses: tuple[Access, ...],
        translator: Translator,
        analyse: Callable[[Sequence[Access]], Footprint],
    ) -> Footprint:
        """Return the cached footprint if the files that were read are unchanged, or else call `analyse`."""
        key = accesses, translator.cache_key
        if (entry := self._entries.get(key)) and all(lstat_stamp(path) == stamp for path, stamp in entry[1]):
            return entry[0]
        found = analyse(accesses)
        if len(accesses) < _MAX_ACCESSES and all(each[0] in _PLAIN_LOOKUPS for each in accesses):
            if len(self._entries) > _MAX_ENTRIES:
                self._entries = {}
            reads = [(path, stamp) for operation, path, stamp, _ in accesses if operation == trace.READ]
            self._entries[key] = found, [(path, stamp) for path, stamp in reads if stamp]
        return found


class Recorder:
    """The observations of one run of a task.

    Each trace counts for the whole task, unless the kind takes it. `outputs` are the task's declared outputs.
    """

    def __init__(
        self, translator: Translator, outputs: PatternSet, unobserved_reason: str, footprints: FootprintCache
    ) -> None:
        self.translator = translator
        self._outputs, self._footprints = outputs, footprints
        # Why the task's programs cannot be observed. Empty if they can.
        self.unobserved_reason = unobserved_reason
        self._traces: list[Trace] = []
        self._added: list[Dependency] = []
        self._branches: list[Recorder] = []
        self._declared_written: set[str] = set()
        # The writes, and the paths that were read and removed, in every trace: also in those that were taken,
        # and in those of branches.
        self._writes: list[Access] = []
        self.consumed: set[str] = set()
        # Absolute paths that the next job's Make, Ninja and shells are to find missing, so as to remake them.
        self.hidden: Collection[str] = ()
        # As in `Trace`. With either of these, being observed may have changed the outcome.
        self.interruptions, self.has_lost_privileges = 0, False
        # Something outside the observed processes may have written files on the task's behalf.
        self.has_unobserved_effects = False

    def add_trace(self, observed: Trace | None) -> None:
        """Add the trace of a program that has ended.

        None says that the program ran unobserved, which keeps the task from being cached.
        """
        if observed is None:
            observed = Trace(
                [(trace.UNOBSERVED, self.unobserved_reason or "its supervisor died", (), False)],
                [],
                0,
                False,
                (),
            )
        self._traces.append(observed)
        self._writes += [
            each for each in observed.accesses if each[0] in WRITES or each[0] == trace.OTHER_WRITER
        ]
        self.consumed.update(map(self.translator.name, consumed_paths(observed.accesses)))
        if observed.caches:
            self.translator.ignored.add_caches(observed.caches)
        self.interruptions += observed.interruptions
        self.has_lost_privileges |= observed.has_lost_privileges
        self.has_unobserved_effects |= any(
            each[0] in (trace.NETWORK, trace.UNOBSERVED) for each in observed.accesses
        )

    def take(self) -> Trace:
        """Remove and return the latest program's trace. The caller must then account for its dependencies.

        The trace of an unobserved program has no scopes.
        """
        return self._traces.pop() if self._traces else Trace([], [], 0, False, ())

    def add(self, dependencies: Iterable[Dependency], written: Iterable[str] = ()) -> None:
        """Add dependencies and written paths to the whole task's footprint."""
        self._added += dependencies
        self._declared_written.update(written)

    def footprint(self, accesses: Sequence[Access]) -> Footprint:
        """Return the footprint of some accesses, with its dependencies finalized."""
        dependencies, written = compute_footprint(accesses, self.translator, self.is_output)
        return Footprint(self.translator.finalize(dependencies), written)

    def is_outdated(self, accesses: Sequence[Access]) -> bool:
        """Return whether accesses that were made earlier might find something else now."""
        return any(self.translator.check().changes(self.footprint(accesses).dependencies))

    def branch(self) -> "Recorder":
        """Return a recorder for programs whose reads count for some inner tests, not for the whole task."""
        self._branches.append(
            branch := Recorder(self.translator, self._outputs, self.unobserved_reason, self._footprints)
        )
        branch._writes, branch.consumed = self._writes, self.consumed
        return branch

    def take_all(self) -> tuple[list[Trace], list[Dependency]]:
        """Remove and return all traces and added dependencies. The caller must then account for them."""
        taken, self._traces, self._added = (self._traces, self._added), [], []
        return taken

    def finish(self) -> tuple[list[Dependency], set[str]]:
        """Return the task's dependencies and the paths that it wrote, and merge in its branches' flags."""
        for branch in self._branches:
            self.interruptions += branch.interruptions
            self.has_lost_privileges |= branch.has_lost_privileges
            self.has_unobserved_effects |= branch.has_unobserved_effects
            self._declared_written |= branch._declared_written
        accesses = tuple(access for each in self._traces for access in each.accesses)
        found = self._footprints.get(accesses, self.translator, self.footprint)
        return found.dependencies + self._added, self._declared_written.union(found.written)

    def note_created(self, paths: Iterable[str]) -> None:
        """Record that the harness itself has created these absolute paths for the task."""
        self._writes += [(trace.REPLACE, path, (), False) for path in paths]

    def changes(self) -> dict[str, Change]:
        """Return what happened to each path that the task changed, including tools' caches and logs."""
        return {self.translator.name(path): own for path, own in collect_changes(self._writes).items()}

    def is_output(self, path: str) -> bool:
        """Return whether an absolute path is or lies below one of the task's declared outputs."""
        return self._outputs.covers(self.translator.name(path))
