"""Runs the files of a pytest case whose passes no longer hold, and remembers each new pass on its own."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from harness.kinds.inner.runner import RunnerError, Verdict
from harness.kinds.inner.tally import Tally
from harness.kinds.pytest.dependencies import pieces_of
from harness.kinds.pytest.leaks import LEAKS, LeakRecord
from harness.kinds.pytest.session import Session
from harness.model import Case, InnerResult, Outcome, TestStatus
from harness.process.job import JobContext
from harness.temporary import TemporaryFolder, is_usable
from harness_hooks.channel import LISTING, shard_of

_NO_TESTS_COLLECTED = 5
# A file that fails after others have run may have been harmed by them, and would then pass alone. The piece
# whose name is this and the file's remembers the failure, with one of the next two values.
_FAILURE = "\0failure "
# It holds while the file's dependencies do. If the file passes all the same, every file is run.
_UNEXPLAINED = "unexplained"
# It has passed alone and failed with the others, so every file runs until it passes with them.
_IN_COMPANY = "in company"


def run_case(case: Case, context: JobContext, command: Sequence[str], advice: str) -> Outcome:
    with _temporary_directory(case, context) as temporary:
        new_run = partial(_Run, case, context, [*command, *context.arguments], temporary, advice)
        failures = {
            name.removeprefix(_FAILURE): own
            for name, own in context.remembered.items()
            if name.startswith(_FAILURE)
        }
        if case.tests or _IN_COMPANY in failures.values():
            return new_run({}, [name for name, own in failures.items() if own == _IN_COMPANY]).outcome()
        files = {
            name: own
            for name, own in context.remembered.items()
            if own and not name.startswith((_FAILURE, LEAKS))
        }
        run = new_run(files, ())
        outcome = run.outcome()
        suspects = [name for name in run.passed if failures.get(name) == _UNEXPLAINED]
        # A plug-in that sums up a run, as pytest-cov does, may have failed it for what was left out.
        if run.has_left_some_out and (suspects or run.has_failed_otherwise or run.doubt):
            why = f"{suspects[0]} passed with no change" if suspects else "pytest failed, though no test did"
            why = run.doubt or why
            for name in suspects:
                context.forget(name)
            context.log(f"--- Once more, with every file: {why} ---")
            return new_run({}, suspects).outcome()
        return outcome


@contextmanager
def _temporary_directory(case: Case, context: JobContext) -> Iterator[str]:
    """Make one that the observer does record, since one file's tests may leave something for another's."""
    chosen = os.path.join(context.job.cwd, case.env.get("TMPDIR") or "\0")
    # Python, too, passes over a TMPDIR that it cannot use.
    with TemporaryFolder(chosen if is_usable(chosen) else "") as path:
        if context.recorder:
            context.recorder.translator.ignored.add_caches([path])
        yield path


class _Pass(NamedTuple):
    """The value of a file's piece, or of the listing's."""

    definition: str
    tests: Sequence[tuple[str, TestStatus]]
    borrowed: Sequence[str]
    # In the listing's alone: the definition of each file.
    files: Mapping[str, str]


class _Run:
    """One try at the case, which leaves out the files whose passes hold."""

    def __init__(
        self,
        case: Case,
        context: JobContext,
        command: Sequence[str],
        temporary: str,
        advice: str,
        held: Mapping[str, Any],
        suspects: Sequence[str],
    ) -> None:
        self._case, self._context, self._command, self._temporary = case, context, command, temporary
        self._tally = Tally(case, context, advice)
        self._held, self._suspects = {name: _Pass(*own) for name, own in held.items()}, suspects
        self.passed: list[str] = []
        self.has_left_some_out = self.has_failed_otherwise = False
        self._leaks = LeakRecord(context)
        # Why the files that were left out must run after all.
        self.doubt = ""

    def outcome(self) -> Outcome:
        with self._tally.guarded():
            if not self._reuse_all():
                self._run_sessions()
        if self.has_left_some_out:
            self._tally.notes.append("Files whose passes still hold were left out. --force runs them too.")
        return self._tally.outcome()

    def _is_ours(self, name: str) -> bool:
        shard = self._case.shard
        return not shard or shard_of(f"{self._case.id}::{name}", shard.of) == shard.number

    def _holds(self, name: str, definition: str) -> bool:
        return name in self._held and self._held[name].definition == definition

    def _keep(self, name: str) -> None:
        self._tally.kept.add(name)
        for test in self._held[name].tests if self._is_ours(name) else ():
            self._tally.add(Verdict(*test))

    def _reuse_all(self) -> bool:
        if LISTING not in self._held:
            return False
        files = {name: own for name, own in self._held[LISTING].files.items() if self._is_ours(name)}
        if not all(self._holds(name, definition) for name, definition in files.items()):
            return False
        for name in {LISTING: "", **files}:
            self._keep(name)
        return True

    def _run_sessions(self) -> None:
        """After a crash, a new session goes on with the tests that are left."""
        remembered, done = (
            {name: (own.definition, own.borrowed) for name, own in self._held.items()},
            set[str](),
        )
        unmatched = set(self._case.tests)
        while True:
            session = Session(
                self._context.branch(LISTING), self._temporary, remembered, self._leaks.overwriting, done
            )
            try:
                session.run(self._command)
            except BaseException:
                for test in session.running:
                    self._context.log(f"{test} was still running")
                self._take_in(session, is_whole=not done, is_sound=True)
                raise
            casualties, unmatched = session.casualties(), unmatched - session.matched
            error = None if casualties else self._error_of(session)
            self._take_in(session, is_whole=not done, is_sound=not error)
            for verdict in casualties.values():
                self._tally.add(verdict)
            if error:
                raise error
            if not casualties.keys() - done:
                self._tally.unmatched = [name for name in self._case.tests if name in unmatched]
                return
            done |= {
                *casualties,
                *(each.name for name in session.chosen for each in session.verdicts_of(name)),
            }
            self._context.log("--- A new session, for the tests that are left ---")

    def _error_of(self, session: Session) -> RunnerError | None:
        """Return what is wrong with a session, beyond its failed tests."""
        status, verdicts = (
            session.status,
            [each for name in session.chosen for each in session.verdicts_of(name)],
        )
        has_failures = any(each.status == "failed" for each in verdicts)
        if status < 0:
            when = "after its last test" if session.has_ended else "outside any test"
            return RunnerError(f"pytest died {when}\n{session.output[-2000:]}", -status)
        is_whole = session.has_ended and all(map(session.has_finished, session.chosen))
        if has_failures and status in (0, 1) and session.has_ended:
            self._tally.is_complete &= is_whole
            return None
        if is_whole and (status == 0 or (status == _NO_TESTS_COLLECTED and not any(session.chosen.values()))):
            return None
        self.has_failed_otherwise = is_whole and status == 1
        when = "" if is_whole or status else " before it had run every test"
        return RunnerError(
            f"pytest exited with status {status}{when}" + f"\n{session.output}" * (not has_failures)
        )

    def _take_in(self, session: Session, is_whole: bool, is_sound: bool) -> None:
        """`is_whole` unless an earlier session has run some of the tests."""
        tally, context, ran, failed = self._tally, self._context, [], []
        for name in dict.fromkeys([*session.definitions, *session.uncollected]):
            if name in session.holding:
                self.has_left_some_out |= self._is_ours(name) and bool(self._held[name].tests)
                self._keep(name)
            elif self._is_ours(name) or any(each.broken for each in session.uncollected[name].values()):
                verdicts = list(session.verdicts_of(name))
                for verdict in verdicts:
                    tally.add(verdict)
                tally.has_run |= bool(session.chosen.get(name))
                if has_failed := any(verdict.status == "failed" for verdict in verdicts):
                    failed.append(name)
                if has_failed or name not in session.chosen or not session.has_finished(name):
                    context.forget(name)
                elif name != LISTING:
                    ran.append(name)
        if self._case.tests or not is_whole or not is_sound:
            return
        self.passed += ran
        pieces = pieces_of(session, [*ran, *(name for name in failed if name != LISTING)])
        for name in ran:
            context.remember(name, pieces[name]._replace(value=self._value(session, name, {})))
            if _FAILURE + name in context.remembered:
                context.remember(_FAILURE + name, InnerResult(None, ()))
        if (
            session.definitions
            and LISTING not in failed
            and all(map(session.has_finished, {LISTING} & session.chosen.keys()))
        ):
            files = {name: own for name, own in session.definitions.items() if name != LISTING}
            context.remember(LISTING, pieces[LISTING]._replace(value=self._value(session, LISTING, files)))
        self._remember_failures(session, failed, pieces)
        if session.order:
            self._judge_leaks(session, ran)

    def _judge_leaks(self, session: Session, passed: Sequence[str]) -> None:
        """A file that failed will run again, and is judged then."""
        found = {name: session.leaks[name] for name in passed if name in session.leaks}
        left_out = set(filter(self._is_ours, session.holding))
        self.doubt = self._leaks.doubt(session.order, left_out, found)
        for name in (*left_out, *passed) if self.doubt else ():
            self._context.forget(name)
        self._leaks.update(session.order, found)

    def _value(self, session: Session, name: str, files: Mapping[str, str]) -> list[object]:
        tests = [(each.name, each.status) for each in session.verdicts_of(name)]
        return list(
            _Pass(session.definitions.get(name, ""), tests, sorted(session.borrowed.get(name, ())), files)
        )

    def _remember_failures(
        self, session: Session, failed: Sequence[str], pieces: Mapping[str, InnerResult]
    ) -> None:
        """With `retries`, a pass with no change is expected."""
        has_company = sum(map(bool, session.chosen.values())) > 1
        for name in failed if has_company and not self._case.retries else ():
            if name in self._suspects:
                self._context.remember(_FAILURE + name, InnerResult(_IN_COMPANY, ()))
            elif name != LISTING:
                self._context.remember(_FAILURE + name, pieces[name]._replace(value=_UNEXPLAINED, doubt=""))
