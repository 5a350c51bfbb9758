"""Divides the accesses of a test runner among its inner tests, so that each test is cached on its own.

One process tree runs many tests, and the trace's scopes say which access is whose. A runner with hooks
(pytest, lit, Meson) sends a marker with a label before each test. Under ctest, a test is recognised by its
command line. An owner is the name of a test, or of anything else that a hook marks, such as a fixture.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from harness.deps.fingerprints import STAT_KINDS, reason_not_to_cache
from harness.deps.footprint import WRITES, compute_footprint
from harness.deps.observer import trace
from harness.deps.observer.trace import Access, Scope, Trace
from harness.deps.recorder import Recorder
from harness.model import Dependency, InnerResult
from harness_hooks.channel import COMMON, short_digest

# A program's arguments and its real working directory.
Command = tuple[tuple[str, ...], str]

_INTERRUPTED = "a signal interrupted it under the observer"
_CHANGES = WRITES | {trace.SETATTR}
_COMMON = short_digest(COMMON)


class Attribution:
    """The accesses of a test runner, by owner. Making one takes all the traces out of the recorder.

    An access is known by its index in `accesses`. It belongs to the owner that its process last marked, or to
    the owners that `commands` gives for its process's command. Any other access belongs to `COMMON`. Without
    a recorder there are no accesses.
    """

    def __init__(
        self, recorder: Recorder | None, commands: Mapping[Command, Sequence[str]] | None = None
    ) -> None:
        self._recorder, self._commands = recorder, commands or {}
        traces, self._added = recorder.take_all() if recorder else ([], [])
        self._indices: dict[Access, int] = {}
        # By owner's label: the accesses in the runner's own process, and those in the processes it started.
        self._inside: dict[str, set[int]] = defaultdict(set)
        self._started: dict[str, set[int]] = defaultdict(set)
        # The labels of the owners whose calls a signal may have made fail.
        self._interrupted: set[str] = set()
        for each in traces:
            self._assign_to_owners(each)
        self.accesses = list(self._indices)
        self._translations: dict[int, Dependency | None] = {}
        self._order_dependent = self._find_order_dependent()

    def of(self, name: str) -> set[int]:
        """Return the accesses of an owner, including those of the processes that it started."""
        return self._inside[label := short_digest(name)] | self._started[label]

    def inside(self, name: str) -> set[int]:
        """Return the accesses that an owner made in the runner's own process, without its children's."""
        return self._inside[short_digest(name)]

    def inner_results(
        self,
        shares: Mapping[str, tuple[Collection[str], set[int]]],
        extra: Mapping[str, Iterable[Dependency]],
        common_extra: Iterable[Dependency] = (),
    ) -> dict[str, InnerResult]:
        """Return an `InnerResult` for each test, with its dependencies filled in and no value.

        `shares` gives, for each test, the owners that it consists of and the accesses that count for it.
        `extra` adds dependencies to some tests, and `common_extra` to all. What all tests depend on goes into
        one list, which the results share.
        """
        if self._recorder is None or not shares:
            return {name: InnerResult(None, list(extra.get(name, ()))) for name in shares}
        finalize = self._recorder.translator.finalize
        common = set.intersection(*(indices for _, indices in shares.values())) - self._order_dependent
        shared = [*finalize([*self._translated(common), *common_extra]), *self._added]
        shared_reason, results = reason_not_to_cache(shared), {}
        for name, (names, indices) in shares.items():
            in_order = [self.accesses[index] for index in sorted(indices & self._order_dependent)]
            found = compute_footprint(
                in_order, self._recorder.translator, self._recorder.is_output
            ).dependencies
            own_dependencies = finalize(
                [*found, *self._translated(indices - common - self._order_dependent), *extra.get(name, ())]
            )
            is_interrupted = bool(self._interrupted) and not self._interrupted.isdisjoint(
                map(short_digest, names)
            )
            reason = (
                _INTERRUPTED if is_interrupted else shared_reason or reason_not_to_cache(own_dependencies)
            )
            results[name] = InnerResult(None, own_dependencies, shared, reason)
        return results

    def _translated(self, indices: Iterable[int]) -> list[Dependency]:
        assert self._recorder
        known, translate = self._translations, self._recorder.translator.dependency
        for index in (index for index in indices if index not in known):
            known[index] = translate(self.accesses[index])
        return [each for index in sorted(indices) if (each := known[index])]

    def _assign_to_owners(self, observed: Trace) -> None:
        """Add a trace's accesses to the index, under the labels of their scopes' owners."""
        renumbered = [self._indices.setdefault(each, len(self._indices)) for each in observed.accesses]
        if not observed.scopes:
            self._inside[_COMMON].update(renumbered)
        owners: list[Collection[str]] = []
        # A process that outlives the test that started it, such as a server, also counts for the later tests
        # during which it ran. These are their labels, by the number of its scope.
        served: dict[int, set[str]] = defaultdict(set)
        for scope in observed.scopes:
            for number in scope.background_scopes:
                served[number].add(scope.arguments[0])
        for number, scope in enumerate(observed.scopes):
            own = self._owners_of(scope, observed.scopes, owners)
            owners.append(own := {*own, *served[number]} if number in served else own)
            is_inside = scope.role in (trace.JOB, trace.MARKED)
            indices = {renumbered[index] for index in set(scope.indices)}
            for label in own:
                (self._inside if is_inside else self._started)[label] |= indices
            if scope.interrupted:
                self._interrupted.update(own)

    def _owners_of(
        self, scope: Scope, scopes: Sequence[Scope], owners: Sequence[Collection[str]]
    ) -> Collection[str]:
        """Return the labels of a scope's owners. `owners` holds those of the earlier scopes."""
        if scope.role in (trace.JOB, trace.ORPHANS):
            return [_COMMON]
        outer = owners[scope.parent]
        belongs_to_runner = _COMMON in outer
        if scope.role == trace.MARKED and belongs_to_runner:  # Ignore markers that a test itself sends.
            return scope.arguments
        if scope.role == trace.COMMAND and belongs_to_runner and scopes[scope.parent].role == trace.CTEST:
            return [*map(short_digest, self._commands.get((tuple(scope.arguments), scope.cwd), ()))] or outer
        return outer

    def _find_order_dependent(self) -> set[int]:
        """Return the accesses whose meaning depends on what else their test did, and in which order.

        They are the writes, the reads of written paths and of their directories, and comparisons of times.
        These need a footprint analysis for each test, whereas any other access is translated once for all
        tests. It also tells the recorder which paths were written.
        """
        if self._recorder is None:
            return set()
        translator = self._recorder.translator
        changes = [
            each for each in self.accesses if each[0] in _CHANGES and each[1] not in translator.ignored
        ]
        self._recorder.add((), compute_footprint(changes, translator, self._recorder.is_output).written)
        changed = {path for _, path, _, _ in changes}
        directories = changed | set(map(os.path.dirname, changed))
        return {
            index
            for index, (operation, path, _, _) in enumerate(self.accesses)
            if path in (changed if operation in STAT_KINDS else directories)
            or (operation == trace.COMPARE and translator.name(path)[0] != "/")
        }
