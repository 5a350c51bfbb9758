"""Runs the files of a pytest case whose passes no longer hold, and remembers each new pass on its own."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from harness.kinds.inner.runner import RunnerError, Verdict
from harness.kinds.inner.tally import VerdictCollector
from harness.kinds.pytest.dependencies import file_dependencies
from harness.kinds.pytest.leaks import LEAK_RECORD, LeakRecord
from harness.kinds.pytest.session import Session
from harness.model import Case, InnerResult, Outcome, TestStatus
from harness.process.job import JobContext
from harness.temporary import TemporaryFolder, is_usable
from harness_hooks.channel import LISTING, shard_number

_NO_TESTS_COLLECTED = 5
# A file that fails after others have run may have been harmed by them, and would then pass alone. The piece
# whose name is this and the file's remembers the failure, with one of the next two values.
_FAILURE_PREFIX = "\0failure "
# It holds while the file's dependencies do. If the file passes all the same, every file is run.
_UNEXPLAINED = "unexplained"
# It has passed alone and failed with the others, so every file runs until it passes with them.
_ORDER_DEPENDENT = "order-dependent"


def run_case(
    case: Case, context: JobContext, command: Sequence[str], globs: Sequence[str], advice: str
) -> Outcome:
    with _temporary_directory(case, context) as temporary:
        new_run = partial(
            _IncrementalRun, case, context, [*command, *context.arguments], globs, temporary, advice
        )
        failures = {
            name.removeprefix(_FAILURE_PREFIX): value
            for name, value in context.remembered.items()
            if name.startswith(_FAILURE_PREFIX)
        }
        order_dependent = [name for name, value in failures.items() if value == _ORDER_DEPENDENT]
        if case.tests or order_dependent:
            return new_run({}, order_dependent).outcome()
        files = {
            name: value
            for name, value in context.remembered.items()
            if value and not name.startswith((_FAILURE_PREFIX, LEAK_RECORD))
        }
        run = new_run(files, ())
        outcome = run.outcome()
        suspects = [name for name in run.passed if failures.get(name) == _UNEXPLAINED]
        # A plug-in that sums up a run, as pytest-cov does, may have failed it for what was left out.
        if run.has_deselected_files and (suspects or run.has_failed_outside_tests or run.full_run_reason):
            why = f"{suspects[0]} passed with no change" if suspects else "pytest failed, though no test did"
            why = run.full_run_reason or why
            for name in suspects:
                context.forget(name)
            context.log(f"--- Once more, with every file: {why} ---")
            return new_run({}, suspects).outcome()
        return outcome


@contextmanager
def _temporary_directory(case: Case, context: JobContext) -> Iterator[str]:
    """Make one that the observer does record, since one file's tests may leave something for another's."""
    preferred = os.path.join(context.job.cwd, case.env.get("TMPDIR") or "\0")
    # Python, too, passes over a TMPDIR that it cannot use.
    with TemporaryFolder(preferred if is_usable(preferred) else "") as path:
        if context.recorder:
            context.recorder.translator.ignored.add_caches([path])
        yield path


class _CachedPass(NamedTuple):
    """The value of a file's piece, or of the listing's."""

    definition: str
    tests: Sequence[tuple[str, TestStatus]]
    implicit_imports: Sequence[str]
    # In the listing's alone: the definition of each file.
    files: Mapping[str, str]


class _IncrementalRun:
    """One try at the case, which leaves out the files whose passes hold."""

    def __init__(
        self,
        case: Case,
        context: JobContext,
        command: Sequence[str],
        globs: Sequence[str],
        temporary: str,
        advice: str,
        cached: Mapping[str, Any],
        suspects: Sequence[str],
    ) -> None:
        self._case, self._context, self._command = case, context, command
        self._globs, self._temporary = globs, temporary
        self._collector = VerdictCollector(case, context, advice)
        self._cached = {name: _CachedPass(*value) for name, value in cached.items()}
        self._suspects = suspects
        self.passed: list[str] = []
        self.has_deselected_files = self.has_failed_outside_tests = False
        self._leaks = LeakRecord(context)
        # Why the files that were left out must run after all.
        self.full_run_reason = ""

    def outcome(self) -> Outcome:
        with self._collector.catching_errors():
            if not self._reuse_all():
                self._run_sessions()
        if self.has_deselected_files:
            self._collector.notes.append(
                "Files whose passes still hold were left out. --force runs them too."
            )
        return self._collector.outcome()

    def _is_in_shard(self, name: str) -> bool:
        shard = self._case.shard
        return not shard or shard_number(f"{self._case.id}::{name}", shard.of) == shard.number

    def _is_cached(self, name: str, definition: str) -> bool:
        return name in self._cached and self._cached[name].definition == definition

    def _reuse(self, name: str) -> None:
        self._collector.kept.add(name)
        if self._is_in_shard(name):
            for test in self._cached[name].tests:
                self._collector.add(Verdict(*test))

    def _reuse_all(self) -> bool:
        if LISTING not in self._cached:
            return False
        files = {
            name: value for name, value in self._cached[LISTING].files.items() if self._is_in_shard(name)
        }
        if not all(self._is_cached(name, definition) for name, definition in files.items()):
            return False
        for name in (LISTING, *files):
            self._reuse(name)
        return True

    def _run_sessions(self) -> None:
        """After a crash, a new session goes on with the tests that are left."""
        cached = {name: (value.definition, value.implicit_imports) for name, value in self._cached.items()}
        done: set[str] = set()
        unmatched = set(self._case.tests)
        while True:
            session = Session(
                self._context.branch(LISTING), self._temporary, cached, self._leaks.overwriting_files, done
            )
            try:
                session.run(self._command)
            except BaseException:
                for test in session.running:
                    self._context.log(f"{test} was still running")
                self._record_session(session, is_first=not done, is_cacheable=True)
                raise
            crash_verdicts, unmatched = session.crash_verdicts(), unmatched - session.matched
            error = None if crash_verdicts else self._session_error(session)
            self._record_session(session, is_first=not done, is_cacheable=not error)
            for verdict in crash_verdicts.values():
                self._collector.add(verdict)
            if error:
                raise error
            if not crash_verdicts.keys() - done:
                self._collector.unmatched = [name for name in self._case.tests if name in unmatched]
                return
            done |= {
                *crash_verdicts,
                *(each.name for name in session.selected for each in session.file_verdicts(name)),
            }
            self._context.log("--- A new session, for the tests that are left ---")

    def _session_error(self, session: Session) -> RunnerError | None:
        """Return what is wrong with a session, beyond its failed tests."""
        status = session.status
        verdicts = [each for name in session.selected for each in session.file_verdicts(name)]
        has_failures = any(each.status == "failed" for each in verdicts)
        if status < 0:
            when = "after its last test" if session.has_ended else "outside any test"
            return RunnerError(f"pytest died {when}\n{session.output[-2000:]}", -status)
        has_run_all = session.has_ended and all(map(session.has_finished, session.selected))
        if has_failures and status in (0, 1) and session.has_ended:
            self._collector.is_complete &= has_run_all
            return None
        has_nothing_to_run = status == _NO_TESTS_COLLECTED and not any(session.selected.values())
        if has_run_all and (status == 0 or has_nothing_to_run):
            return None
        self.has_failed_outside_tests = has_run_all and status == 1
        when = "" if has_run_all or status else " before it had run every test"
        details = "" if has_failures else f"\n{session.output}"
        return RunnerError(f"pytest exited with status {status}{when}{details}")

    def _record_session(self, session: Session, is_first: bool, is_cacheable: bool) -> None:
        """`is_whole` unless an earlier session has run some of the tests."""
        collector, context, passed, failed = self._collector, self._context, [], []
        for name in dict.fromkeys([*session.definitions, *session.collection_verdicts]):
            if name in session.cached_files:
                self.has_deselected_files |= self._is_in_shard(name) and bool(self._cached[name].tests)
                self._reuse(name)
            elif self._is_in_shard(name) or any(
                each.broken for each in session.collection_verdicts[name].values()
            ):
                verdicts = list(session.file_verdicts(name))
                for verdict in verdicts:
                    collector.add(verdict)
                collector.has_run |= bool(session.selected.get(name))
                if has_failed := any(verdict.status == "failed" for verdict in verdicts):
                    failed.append(name)
                if has_failed or name not in session.selected or not session.has_finished(name):
                    context.forget(name)
                elif name != LISTING:
                    passed.append(name)
        if is_first and is_cacheable and not self._case.tests:
            self._store_results(session, passed, failed)

    def _store_results(self, session: Session, passed: Sequence[str], failed: Sequence[str]) -> None:
        context = self._context
        self.passed += passed
        results = file_dependencies(
            session, [*passed, *(name for name in failed if name != LISTING)], self._globs
        )
        for name in passed:
            context.remember(name, results[name]._replace(value=self._cached_value(session, name, {})))
            if _FAILURE_PREFIX + name in context.remembered:
                context.remember(_FAILURE_PREFIX + name, InnerResult(None, ()))
        has_finished_listing = LISTING not in session.selected or session.has_finished(LISTING)
        if session.definitions and LISTING not in failed and has_finished_listing:
            files = {name: value for name, value in session.definitions.items() if name != LISTING}
            value = self._cached_value(session, LISTING, files)
            context.remember(LISTING, results[LISTING]._replace(value=value))
        self._record_failures(session, failed, results)
        if session.order:
            self._check_leaks(session, passed)

    def _check_leaks(self, session: Session, passed: Sequence[str]) -> None:
        """A file that failed will run again, and is judged then."""
        found = {name: session.leaks[name] for name in passed if name in session.leaks}
        deselected = set(filter(self._is_in_shard, session.cached_files))
        self.full_run_reason = self._leaks.full_run_reason(session.order, deselected, found)
        if self.full_run_reason:
            for name in (*deselected, *passed):
                self._context.forget(name)
        self._leaks.update(session.order, found)

    def _cached_value(self, session: Session, name: str, files: Mapping[str, str]) -> list[object]:
        tests = [(each.name, each.status) for each in session.file_verdicts(name)]
        implicit_imports = sorted(session.implicit_imports.get(name, ()))
        return list(_CachedPass(session.definitions.get(name, ""), tests, implicit_imports, files))

    def _record_failures(
        self, session: Session, failed: Sequence[str], results: Mapping[str, InnerResult]
    ) -> None:
        """With `retries`, a pass with no change is expected."""
        has_several_files = sum(map(bool, session.selected.values())) > 1
        if self._case.retries or not has_several_files:
            return
        for name in failed:
            if name in self._suspects:
                self._context.remember(_FAILURE_PREFIX + name, InnerResult(_ORDER_DEPENDENT, ()))
            elif name != LISTING:
                self._context.remember(
                    _FAILURE_PREFIX + name, results[name]._replace(value=_UNEXPLAINED, doubt="")
                )
