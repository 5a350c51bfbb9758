"""Says which of the accesses in one call of ctest were each test's."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence

from harness.deps.dependencies import reason_not_to_cache
from harness.deps.observer import trace
from harness.deps.observer.trace import Access
from harness.deps.recorder import Recorder
from harness.kinds.ctest.listing import Test
from harness.model import Dependency, Piece

# A test's arguments and its working directory. Tests that agree in both get one another's accesses.
_Command = tuple[tuple[str, ...], str]


def _command_of(test: Test) -> _Command:
    return tuple(test.command), os.path.realpath(test.properties.get("WORKING_DIRECTORY", ""))


class Attribution:
    """To be made once ctest has listed the tests. Without a recorder, no test depends on anything."""

    def __init__(self, recorder: Recorder | None, tests: Iterable[Test]) -> None:
        self._recorder = recorder
        self._commands = set(map(_command_of, tests))
        self._listing: list[Access] = []
        while recorder and (accesses := recorder.take().accesses):
            self._listing += accesses
        # It holds for as long as ctest would list the same tests.
        self.listing = self._piece(None, self._listing)
        self._accesses: Sequence[Access] = ()
        self._own: dict[_Command | None, list[int]] = {}
        self._interrupted: set[_Command | None] = set()

    def take_call(self) -> None:
        """Take in the call that has just ended. What cannot be put down to one test counts for them all."""
        if self._recorder is None:
            return
        observed = self._recorder.take()
        self._accesses, self._own, self._interrupted = observed.accesses, defaultdict(list), set()
        listed = {access[:2] for access in self._listing if access[0] != trace.UNSEEN}
        owners: list[_Command | None] = []
        for scope in observed.scopes:
            command = tuple(scope.arguments), scope.cwd
            is_test = scope.role == trace.COMMAND and observed.scopes[scope.parent].role == trace.CTEST
            outer = owners[scope.parent] if owners and scope.role != trace.ORPHANS else None
            owners.append(owner := outer or (command if is_test and command in self._commands else None))
            indices = set(scope.indices)
            if owner is None and scope.role in (trace.JOB, trace.CTEST):
                # ctest looks at every test's program as it lists them, and the listing answers for that.
                indices = {index for index in indices if observed.accesses[index][:2] not in listed}
            self._own[owner] += indices
            if scope.interrupted:
                self._interrupted.add(owner)
        if not observed.scopes:
            self._own[None] += range(len(observed.accesses))

    def piece(self, value: object, group: Iterable[Test]) -> Piece:
        """Return the pass of a test that ran in the last call, with all the tests of its group."""
        owners = {None, *map(_command_of, group)}
        if not self._interrupted.isdisjoint(owners):
            return Piece(value, (), "a signal interrupted it under the observer")
        indices = sorted({index for owner in owners for index in self._own.get(owner, ())})
        return self._piece(value, [self._accesses[index] for index in indices])

    def _piece(self, value: object, accesses: Sequence[Access]) -> Piece:
        dependencies: Sequence[Dependency] = ()
        if self._recorder:
            dependencies, written = self._recorder.footprint(accesses)
            self._recorder.add((), written)
        return Piece(value, dependencies, reason_not_to_cache(dependencies))
