"""Runs a pending task to its final result.

Three nested loops lie around a single attempt. From the outside in:

- `_repeat` runs a case `--repeat` times, or until it fails.
- `_retry` tries a failure again, up to the case's `retries`. A pass on a later try is `flaky`.
- `_attempt_until_reliable` repeats an attempt whose outcome the observer or a stale cache may have changed.
  That does not count as a retry.
"""

import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from harness.cache.inner_results import InnerResults, load_inner_results, save_inner_results, stale_reasons
from harness.cache.journal import Record
from harness.cache.stages import is_verdict_stage
from harness.deps.check import DependencyCheck
from harness.engine.attempts import (
    CLOCK_LAG_NS,
    SIGNALS_INTERRUPT_CALLS,
    Attempt,
    AttemptRunner,
    AttemptSetup,
    reason_to_stop_observing,
)
from harness.engine.keys import Keys
from harness.engine.options import Options
from harness.engine.outputs import Outputs
from harness.engine.plan import Plan
from harness.engine.records import make_record
from harness.engine.up_to_date import PendingTask, repeats_failed_inputs
from harness.engine.workspace import Workspace
from harness.events import Result
from harness.expect.goldens import Proposal
from harness.layout import log_path, relative
from harness.masking import Masks
from harness.model import InnerTest, Status
from harness.process.output import Log
from harness.reports.causes import shorten_output
from harness.reports.details import save_details
from harness.reports.evidence import remove_evidence, with_evidence
from harness.text import truncate_message

_RETRYABLE = (Status.FAILED, Status.CRASHED, Status.TIMEOUT)
_EXPLAINED_IN_REPORTS = (*_RETRYABLE, Status.XPASSED, Status.FLAKY)
# For all of one case's inner tests.
_MAX_TEST_MESSAGE_BYTES = 2 << 20


class TaskRunner:
    """Runs tasks on this machine. Several threads may use it at once."""

    def __init__(
        self, workspace: Workspace, plan: Plan, keys: Keys, attempts: AttemptRunner, options: Options
    ) -> None:
        self._workspace = workspace
        self._keys = keys
        self._attempts = attempts
        self._options = options
        # The golden updates that each passed case proposes, until the caller takes them.
        self.proposals: dict[str, Sequence[Proposal]] = {}
        # The id of each configured build, by the real path of its directory.
        self._folders = {
            workspace.ownership.canonical_path(f"{build.settings['build']}/_").removesuffix("/_"): build.id
            for build in plan.configured.values()
        }

    def run_task(self, task: PendingTask) -> tuple[Result, Record]:
        """Run a task, and return its result and the record that the caller is to put in the journal."""
        case, root = task.case, self._workspace.root
        now = self._workspace.pool.clock.now
        started, started_ns = now(), time.time_ns() - CLOCK_LAG_NS
        self._remove_generated(task)
        outputs = Outputs(
            self._workspace, case, task.key.input_files, self._intact_products(task), self._folders
        )
        masks = self._workspace.environments.output_masks(task.key.environment)
        had_failed_alike = repeats_failed_inputs(task, self._workspace)
        if task.record.invalidated_key:
            remove_evidence(root, case.id)
        with closing(Log(f"{root}/{log_path(case.id)}", masks)) as log:
            attempt, runs = self._repeat(task, outputs, log)
            log.finish()
            result = self._make_result(task, attempt, log)._replace(seconds=now() - started)
            if result.status in _EXPLAINED_IN_REPORTS:
                result = with_evidence(root, result, log)
        # The task deleted the state directory, and the stored dependencies with it.
        if log.was_removed:
            self._workspace.dependencies.forget_saved()
        if result.attachments or not log.is_empty:
            result = result._replace(details=save_details(root, result, masks))
        # Arguments after `--` make it another test, and --update changes what it checks.
        if self._options.stores_verdicts:
            result = result._replace(
                ended_ns=time.time_ns(), runs=runs, repeats_failed_inputs=had_failed_alike
            )
        if result.status is Status.PASSED and attempt.proposals:
            self.proposals[case.id] = attempt.proposals
        return result, self._complete_record(task, attempt, result, started_ns)

    def _make_result(self, task: PendingTask, attempt: Attempt, log: Log) -> Result:
        """Return what the reports say of a task's last attempt, with secrets masked and texts cut short."""
        case, status, outcome, masks = task.case, attempt.status, attempt.outcome, log.masks
        # A failure shows the end of its log unless the message explains it. A kind that runs in a worker
        # explains its own failed checks, and so does one that reads a test runner's report.
        in_worker = hasattr(self._workspace.kinds[case.kind], "preload")
        explained = outcome.explained or (in_worker and status is Status.FAILED)
        tests = tuple(self._masked_tests(outcome.tests, masks))
        return Result(
            case,
            status,
            truncate_message(self._workspace.environments.mask_message(masks.masked(outcome.message))),
            cached=outcome.reused and status is Status.PASSED,
            reason=masks.masked(task.reason),
            log=log_path(case.id),
            tests=tests,
            attachments=tuple(
                (label, relative(self._workspace.root, path)) for label, path in outcome.attachments.items()
            ),
            excerpt=log.excerpt() if status in _RETRYABLE and not explained else "",
            coverage=attempt.coverage,
            # A masked name selects no test, so `--failed` must then rerun the whole case.
            is_complete=outcome.is_complete
            and all(a.name == b.name for a, b in zip(tests, outcome.tests, strict=True)),
            unmatched=outcome.unmatched,
            is_broken=outcome.broken,
        )

    def _masked_tests(self, tests: Iterable[InnerTest], masks: Masks) -> Iterator[InnerTest]:
        """Yield the tests with secrets masked. Past a total size, each message is cut to its cause."""
        room = _MAX_TEST_MESSAGE_BYTES
        for test in tests:
            if message := test.message and self._workspace.environments.mask_message(
                masks.masked(test.message)
            ):
                message = shorten_output(message, is_brief=room < 0)
                room -= len(message)
            yield test._replace(name=masks.masked(test.name), message=message)

    def _complete_record(
        self, task: PendingTask, attempt: Attempt, result: Result, started_ns: int
    ) -> Record:
        """Return the task's new record, or its old one if this run says nothing new."""
        record = make_record(self._workspace, self._keys, self._options, task, attempt, result)
        if record is task.record:
            # What --build-only has compiled must last until the run that needs it.
            stages = sorted({*attempt.stages, *filter(is_verdict_stage, record.stages)})
            return record._replace(stages=stages) if attempt.stages else record
        return record._replace(
            inner_results_id=self._save_inner_results(task, attempt),
            details=result.details,
            coverage=result.coverage,
            ran=(started_ns, time.time_ns()),
            seconds=result.seconds,
            stages=attempt.stages,
        )

    def _intact_products(self, task: PendingTask) -> set[str]:
        """Return the unaltered products of an incremental command build, which need not be removed first."""
        if not (task.case.is_build and task.case.outputs and task.key.is_observed):
            return set()
        from harness.builds.state import load_state, product_dependencies

        products, check = load_state(self._workspace.root, task.case).products(), self._fresh_check(task)
        return {each.path for each in product_dependencies(products) if not check.change(each)}

    def _fresh_check(self, task: PendingTask) -> DependencyCheck:
        """Return a dependency check that has seen no file yet, since other tasks may be changing them."""
        return DependencyCheck(self._workspace.files, task.key.environment)

    def _remove_generated(self, task: PendingTask) -> None:
        """Remove the sources that a case last generated in a build directory.

        An old one could hide that the case no longer writes it.
        """
        if task.record.outputs and not (self._options.build_only or task.case.outputs):
            folders = tuple(f"{folder}/" for folder in self._folders)
            paths = [path for path in task.record.outputs if path.startswith(folders)]
            self._workspace.ownership.remove(paths)
            for path in paths:
                self._workspace.set_aside.take(path)

    def _repeat(self, task: PendingTask, outputs: Outputs, log: Log) -> tuple[Attempt, int]:
        """Run the task `--repeat` times. Return the first failure or the worst attempt, and the count."""
        times = 1 if task.case.is_build else self._options.repeat or 1
        worst = self._retry(task, outputs, log)
        for number in range(1, times + 1):
            attempt = worst if number == 1 else self._retry(task, outputs, log)
            if attempt.status.fails_run:
                note = f"\nin run {number} of {times}" if times > 1 else ""
                outcome = replace(attempt.outcome, message=attempt.outcome.message + note)
                return attempt._replace(outcome=outcome), number
            if worst.status is Status.PASSED:
                proposals = list(dict.fromkeys([*worst.proposals, *attempt.proposals]))
                worst = attempt._replace(
                    changed_input=worst.changed_input or attempt.changed_input, proposals=proposals
                )
        return worst, times

    def _retry(self, task: PendingTask, outputs: Outputs, log: Log) -> Attempt:
        """Run the task, and try again after a failure as often as its `retries` allow."""
        is_whole = not (task.record.epoch or task.record.inner_results_id) or self._must_run_whole(task)
        setup = (
            AttemptSetup("", {})
            if is_whole
            else AttemptSetup(task.record.epoch, self._load_valid_inner_results(task))
        )
        first = attempt = self._attempt_until_reliable(task, setup, outputs, log)
        for number in range(2, task.case.retries + 2):
            if attempt.status not in _RETRYABLE:
                break
            log.note(f"--- {attempt.status}. Try {number} of {task.case.retries + 1} ---")
            # Only the inner tests that failed are tried again, and a pass on a later try is not cached.
            passed = {} if task.case.outputs else first.inner_results
            earlier = attempt.outcome.tests
            attempt = self._attempt_until_reliable(task, AttemptSetup("", passed), outputs, log)
            outcome = replace(attempt.outcome, tests=_after_retry(earlier, attempt.outcome.tests))
            attempt = attempt._replace(outcome=outcome, inner_results=first.inner_results)
            if attempt.status in (Status.PASSED, Status.FLAKY):
                message = f"(passed on try {number})\nat first: {first.status} {first.outcome.message}"
                return attempt._replace(
                    status=Status.FLAKY, outcome=replace(attempt.outcome, message=message)
                )
        return attempt

    def _attempt_until_reliable(
        self, task: PendingTask, setup: AttemptSetup, outputs: Outputs, log: Log
    ) -> Attempt:
        """Attempt the task until neither the observer nor anything reused can have changed the outcome."""
        case, ran = task.case, set[str]()
        # Observing it under this key has failed before, and trying again would only run it twice.
        if task.record.unobservable_key == task.key.digest and not self._options.force and not case.is_build:
            setup = setup._replace(unobserved_reason=SIGNALS_INTERRUPT_CALLS)
        for number in itertools.count(1):
            attempt = self._attempts.run(case, task.key, setup, outputs, log)
            ran |= attempt.inner_results.keys() - attempt.outcome.cache_hits
            valid = (
                self._valid_inner_results(task, attempt.inner_results)
                if task.key.is_observed and attempt.inner_results
                else attempt.inner_results
            )
            # A test that ran may have rewritten what another, whose pass was reused, had read.
            has_stale_inner_result = (
                bool(set(attempt.outcome.cache_hits) - valid.keys() - ran) and not attempt.changed_input
            )
            is_unreliable = (
                attempt.interruptions
                or attempt.has_lost_privileges
                or attempt.has_stale_stage
                or has_stale_inner_result
            )
            if attempt.status is Status.NOT_RUN or not is_unreliable:
                break
            unobserved_reason = setup.unobserved_reason or reason_to_stop_observing(case, attempt, number)
            setup = AttemptSetup(
                "", {} if case.outputs else valid, reuses_stages=False, unobserved_reason=unobserved_reason
            )
            why = (
                "a signal interrupted a call under the observer"
                if attempt.interruptions
                else "what it reused is stale"
            )
            log.note(
                f"--- Once more, unobserved: {unobserved_reason} ---"
                if unobserved_reason
                else f"--- Once more: {why} ---"
            )
        return attempt._replace(outcome=replace(attempt.outcome, reused=False)) if number > 1 else attempt

    def _must_run_whole(self, task: PendingTask) -> bool:
        """Return whether the task may reuse no verdict stage and no inner result.

        A reused result writes no outputs, and is stale if a dependency of the whole case has changed.
        """
        forced = not self._options.reuses_verdicts or task.key.always_run_reason or task.must_run_whole
        lost = (
            path
            for path, digest in task.record.outputs.items()
            if self._workspace.snapshots.take(path).digest != digest
        )
        return bool(
            forced
            or task.case.outputs
            or any(lost)
            or self._workspace.dependencies.changes(task.record.dependencies, self._fresh_check(task))
        )

    def _load_valid_inner_results(self, task: PendingTask) -> InnerResults:
        inner_results_id = task.record.inner_results_id
        stored = inner_results_id and load_inner_results(
            self._workspace.root, task.case.cache_id, task.key.digest, inner_results_id
        )
        return self._valid_inner_results(task, stored or {})

    def _valid_inner_results(self, task: PendingTask, inner_results: InnerResults) -> InnerResults:
        """Return the inner results whose dependencies are unchanged, and whose coverage is not lost."""
        check, coverage_collector = self._fresh_check(task), self._workspace.coverage_collector
        return {
            name: inner
            for name, inner in inner_results.items()
            if not any(stale_reasons(inner, check))
            and (not coverage_collector or coverage_collector.is_intact(inner.coverage))
        }

    def _save_inner_results(self, task: PendingTask, attempt: Attempt) -> str:
        """Store an attempt's inner results, and return the id that loads them, or else an empty text."""
        # Under --repeat, a test that passed in this attempt may have failed in another.
        uneven = self._options.repeat is not None and attempt.status is not Status.PASSED
        if not attempt.inner_results or attempt.changed_input or uneven or not self._options.stores_verdicts:
            return ""
        return save_inner_results(
            self._workspace.root, task.case.cache_id, task.key.digest, attempt.inner_results
        )


def _after_retry(earlier: Iterable[InnerTest], tests: Iterable[InnerTest]) -> list[InnerTest]:
    """Return the inner tests of a retry. One that failed in an `earlier` try and has now passed is flaky."""
    before, joined = {test.name: test for test in earlier}, []
    for test in tests:
        old = before.get(test.name, test)
        if test.status == "passed" and old.status in ("failed", "flaky"):
            test = test._replace(status="flaky", message=old.message)
        joined.append(test._replace(cached=test.cached and old.cached))
    return joined
