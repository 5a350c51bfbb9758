"""Runs the stale files of a pytest case, and caches each new pass on its own.

If the listing and every file are cache hits, pytest is not started. Otherwise a session collects every file,
and deselects the cached ones. Files share a process, so leaving some out can change the results of others.
Where there is a sign of that, the case runs once more with every file.

Each cache entry is an `InnerResult`:

| Name                       | Value                                                  |
|----------------------------|--------------------------------------------------------|
| a file's path, `LISTING`   | the fields of `_CachedPass`, as a list                 |
| `_FAILURE_PREFIX` + a path | `_UNEXPLAINED`, `_ORDER_DEPENDENT`, or None if cleared |
| `LEAK_RECORD`              | see `leaks.py`                                         |

The entries are stored under the case's key, which covers the harness's code, so they need no version.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from harness.kinds.inner.items import RunnerError
from harness.kinds.inner.verdicts import VerdictCollector, cached_fields
from harness.kinds.pytest.dependencies import file_dependencies
from harness.kinds.pytest.leaks import LEAK_RECORD, LeakRecord
from harness.kinds.pytest.session import Session
from harness.model import Case, InnerResult, Outcome, TestStatus
from harness.process.job import JobContext
from harness.temporary import TemporaryDirectory, is_usable
from harness_hooks.channel import LISTING, shard_number

# pytest's exit status.
_NO_TESTS_COLLECTED = 5
# A file that fails after others have run may have been broken by them, and would then pass alone. A cache
# entry named by this prefix and the file's path records the failure, with one of the next two values.
_FAILURE_PREFIX = "\0failure "
# The entry is valid while the file's dependencies are unchanged. If the file then passes, every file is run.
_UNEXPLAINED = "unexplained"
# The file has passed alone and failed with the others, so every file runs until it passes with them.
_ORDER_DEPENDENT = "order-dependent"


def run_case(
    case: Case, context: JobContext, command: Sequence[str], globs: Sequence[str], advice: str
) -> Outcome:
    """Run the stale files of the case, or every file if need be, and return the outcome of them all.

    `globs` are those of the key `paths`, which have been expanded in `command`. `advice` is `Runner.advice`.
    """
    with _temporary_directory(case, context) as temporary:
        new_run = partial(
            _IncrementalRun, case, context, [*command, *context.arguments], globs, temporary, advice
        )
        failures = {
            name.removeprefix(_FAILURE_PREFIX): value
            for name, value in context.cached_values.items()
            if name.startswith(_FAILURE_PREFIX)
        }
        order_dependent = [name for name, value in failures.items() if value == _ORDER_DEPENDENT]
        if case.tests or order_dependent:
            return new_run({}, order_dependent).outcome()
        files = {
            name: value
            for name, value in context.cached_values.items()
            if value and not name.startswith((_FAILURE_PREFIX, LEAK_RECORD))
        }
        run = new_run(files, ())
        outcome = run.outcome()
        suspects = [name for name in run.passed if failures.get(name) == _UNEXPLAINED]
        # A failure outside any test may come from a plug-in that judges the whole session, as pytest-cov
        # does, and may be due to the deselected files alone.
        if run.has_deselected_files and (suspects or run.has_failed_outside_tests or run.full_run_reason):
            why = f"{suspects[0]} passed with no change" if suspects else "pytest failed, though no test did"
            why = run.full_run_reason or why
            for name in suspects:
                context.invalidate(name)
            context.log(f"--- Once more, with every file: {why} ---")
            return new_run({}, suspects).outcome()
        return outcome


@contextmanager
def _temporary_directory(case: Case, context: JobContext) -> Iterator[str]:
    """Create the session's TMPDIR, and remove it afterwards.

    The observer records accesses there, unlike in a task's usual TMPDIR, since one file's tests may leave
    something for another's. The paths themselves never become dependencies.
    """
    preferred = os.path.join(context.job.cwd, case.env.get("TMPDIR") or "\0")
    # Like Python itself, pass over a TMPDIR that cannot be used.
    with TemporaryDirectory(preferred if is_usable(preferred) else "") as path:
        if context.recorder:
            context.recorder.translator.ignored.add_caches([path])
        yield path


class _CachedPass(NamedTuple):
    """The cached value of a file that has passed, or of the listing."""

    definition: str
    # The `cached_fields` of each test's verdict.
    tests: Sequence[tuple[str, TestStatus, str, float]]
    implicit_imports: Sequence[str]
    # Only for the listing: the definition of each file.
    files: Mapping[str, str]


class _IncrementalRun:
    """One attempt at the case, which deselects the files in `cached` whose definitions are unchanged.

    `suspects` are the files that have passed without the others. One that fails now is order-dependent.
    """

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
        # pytest excuses any exception of such a test, and need not even run it.
        self._collector.inconclusive = ("skipped", "xfailed")
        self._cached = {name: _CachedPass(*value) for name, value in cached.items()}
        self._suspects = suspects
        # The files that ran and passed.
        self.passed: list[str] = []
        self.has_deselected_files = self.has_failed_outside_tests = False
        self._leaks = LeakRecord(context)
        # Why a leak means that the deselected files must run after all.
        self.full_run_reason = ""

    def outcome(self) -> Outcome:
        """Run what is stale, and return the outcome of the case."""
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
        return not shard or shard_number(f"{self._case.id}::{name}", shard.total) == shard.number

    def _is_cached(self, name: str, definition: str) -> bool:
        return name in self._cached and self._cached[name].definition == definition

    def _reuse(self, name: str) -> None:
        """Report a cached file's tests with the statuses that they had."""
        self._collector.cache_hits.add(name)
        if self._is_in_shard(name):
            for test in self._cached[name].tests:
                self._collector.reuse(*test)

    def _reuse_all(self) -> bool:
        """Reuse every file and return True, if the listing and all its files in this shard are cached."""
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
        """Run one session, and after each crash in a test a new one for the remaining tests."""
        cached = {name: (value.definition, value.implicit_imports) for name, value in self._cached.items()}
        # The node ids and files that an earlier session finished or crashed in.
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
        """Return what is wrong with a session beyond its failed tests, or None."""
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
        """Report a session's verdicts, invalidate the files that did not pass, and cache those that did.

        Only a first session caches anything: one after a crash has run just a part of some files. Nor does a
        session for named tests.
        """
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
                if any(verdict.status == "failed" for verdict in verdicts):
                    failed.append(name)
                is_reusable = all(verdict.is_cacheable for verdict in verdicts)
                if not is_reusable or name not in session.selected or not session.has_finished(name):
                    context.invalidate(name)
                elif name != LISTING:
                    passed.append(name)
        if is_first and is_cacheable and not self._case.tests:
            self._store_results(session, passed, failed)

    def _store_results(self, session: Session, passed: Sequence[str], failed: Sequence[str]) -> None:
        """Cache the files that passed and the listing, and record the failures and the leaks."""
        context = self._context
        self.passed += passed
        results = file_dependencies(
            session, [*passed, *(name for name in failed if name != LISTING)], self._globs
        )
        for name in passed:
            context.store_result(name, results[name]._replace(value=self._cached_value(session, name, {})))
            if _FAILURE_PREFIX + name in context.cached_values:
                context.store_result(_FAILURE_PREFIX + name, InnerResult(None, ()))
        for name in results.keys() & set(failed) - {LISTING}:
            context.invalidate(name, results[name])
        has_finished_listing = LISTING not in session.selected or session.has_finished(LISTING)
        if session.definitions and LISTING not in failed and has_finished_listing:
            files = {name: value for name, value in session.definitions.items() if name != LISTING}
            value = self._cached_value(session, LISTING, files)
            context.store_result(LISTING, results[LISTING]._replace(value=value))
        self._record_failures(session, failed, results)
        if session.order:
            self._check_leaks(session, passed)

    def _check_leaks(self, session: Session, passed: Sequence[str]) -> None:
        """Update the record of leaks, and invalidate the files if a change in it calls for a full run.

        Only the files that passed are looked at. One that failed will run again, and is checked then.
        """
        found = {name: session.leaks[name] for name in passed if name in session.leaks}
        deselected = set(filter(self._is_in_shard, session.cached_files))
        self.full_run_reason = self._leaks.full_run_reason(session.order, deselected, found)
        if self.full_run_reason:
            for name in (*deselected, *passed):
                self._context.invalidate(name)
        self._leaks.update(session.order, found)

    def _cached_value(self, session: Session, name: str, files: Mapping[str, str]) -> list[object]:
        tests = list(map(cached_fields, session.file_verdicts(name)))
        implicit_imports = sorted(session.implicit_imports.get(name, ()))
        return list(_CachedPass(session.definitions.get(name, ""), tests, implicit_imports, files))

    def _record_failures(
        self, session: Session, failed: Sequence[str], results: Mapping[str, InnerResult]
    ) -> None:
        """Record the files that failed in a session with others, so that a pass alone can be doubted.

        Nothing is recorded for a case with `retries`, where a pass with no change is expected.
        """
        has_several_files = sum(map(bool, session.selected.values())) > 1
        if self._case.retries or not has_several_files:
            return
        for name in failed:
            if name in self._suspects:
                self._context.store_result(_FAILURE_PREFIX + name, InnerResult(_ORDER_DEPENDENT, ()))
            elif name != LISTING:
                self._context.store_result(
                    _FAILURE_PREFIX + name, results[name]._replace(value=_UNEXPLAINED, rerun_reason="")
                )
