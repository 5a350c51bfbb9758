"""Runs a task as often as its retries and --repeat ask, and says what to report and what to remember."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import replace

from harness.cache.inner_results import Pieces, load_pieces, objections, save_pieces
from harness.cache.journal import Record
from harness.deps.check import DependencyCheck
from harness.engine.attempts import CLOCK_LAG_NS, Attempt, Attempts, Start
from harness.engine.interruptions import INTERRUPTED, obstacle_after
from harness.engine.keys import Keys
from harness.engine.options import Options
from harness.engine.outputs import Outputs
from harness.engine.plan import Plan
from harness.engine.records import record_of
from harness.engine.up_to_date import PendingTask
from harness.engine.workspace import Workspace
from harness.expect.goldens import Proposal
from harness.layout import log_of, relative
from harness.model import InnerTest, Result, Status
from harness.process.log import Log
from harness.reports.details import save_details
from harness.reports.text import bounded

_WORTH_A_RETRY = (Status.FAILED, Status.CRASHED, Status.TIMEOUT)


class Verdicts:
    """Called from several threads at once."""

    def __init__(
        self, workspace: Workspace, plan: Plan, keys: Keys, attempts: Attempts, options: Options
    ) -> None:
        self._workspace = workspace
        self._keys = keys
        self._attempts = attempts
        self._options = options
        # The goldens that each case which has passed would update, until the caller takes them.
        self.proposals: dict[str, Sequence[Proposal]] = {}
        self._folders = {
            workspace.ownership.name_of(f"{build.settings['build']}/_").removesuffix("/_"): build.id
            for build in plan.configured.values()
        }

    def reach(self, work: PendingTask) -> tuple[Result, Record]:
        case, root = work.case, self._workspace.root
        now = self._workspace.pool.clock.now
        started, started_ns = now(), time.time_ns() - CLOCK_LAG_NS
        self._remove_generated(work)
        outputs = Outputs(
            self._workspace, case, work.key.input_files, self._intact_products(work), self._folders
        )
        masks = self._workspace.environments.masks_of(work.key.environment)
        log = Log(f"{root}/{log_of(case.id)}", masks)
        try:
            attempt = self._repeat(work, outputs, log)
        finally:
            log.close()
        if log.was_removed:
            self._workspace.dependencies.forget_saved()

        status, outcome = attempt.status, attempt.outcome
        # A kind in a worker writes its own account of a failed check. A program's account is its output.
        in_worker = hasattr(self._workspace.kinds[case.kind], "preload")
        # So does one that reads a test runner's report.
        explained = outcome.explained or (in_worker and status is Status.FAILED)
        tests = tuple(InnerTest(masks.masked(name), own) for name, own in outcome.tests)
        result = Result(
            case,
            status,
            bounded(masks.masked(outcome.message)),
            cached=outcome.reused and status is Status.PASSED,
            reason=masks.masked(work.reason),
            seconds=now() - started,
            log=log_of(case.id),
            tests=tests,
            attachments=tuple((label, relative(root, path)) for label, path in outcome.attachments.items()),
            excerpt=log.excerpt() if status in _WORTH_A_RETRY and not explained else "",
            coverage=attempt.coverage,
            # A name that is masked selects no test.
            is_complete=outcome.is_complete and tests == tuple(outcome.tests),
            unmatched=outcome.unmatched,
        )
        if result.attachments or not log.is_empty:
            result = result._replace(details=save_details(root, result, masks))
        if status is Status.PASSED and attempt.proposals:
            self.proposals[case.id] = attempt.proposals
        record = record_of(self._workspace, self._keys, self._options, work, attempt, result)
        if record is not work.record:
            ticket, ran = self._keep_pieces(work, attempt), (started_ns, time.time_ns())
            record = record._replace(
                ticket=ticket,
                details=result.details,
                coverage=result.coverage,
                ran=ran,
                seconds=result.seconds,
            )
        return result, record

    def _intact_products(self, work: PendingTask) -> set[str]:
        if not (work.case.is_build and work.case.outputs and work.key.is_observed):
            return set()
        from harness.builds.state import load_state, product_dependencies

        products, check = load_state(self._workspace.root, work.case).products(), self._check(work)
        return {each.path for each in product_dependencies(products) if not check.change(each)}

    def _check(self, work: PendingTask) -> DependencyCheck:
        return DependencyCheck(self._workspace.files, work.key.environment)

    def _remove_generated(self, work: PendingTask) -> None:
        """A source that it last wrote into a build folder could pass for one that it no longer writes."""
        if work.record.outputs and not (self._options.build_only or work.case.outputs):
            folders = tuple(f"{folder}/" for folder in self._folders)
            paths = [path for path in work.record.outputs if path.startswith(folders)]
            self._workspace.ownership.remove(paths)
            for path in paths:
                self._workspace.set_aside.take(path)

    def _repeat(self, work: PendingTask, outputs: Outputs, log: Log) -> Attempt:
        times = 1 if work.case.is_build else self._options.repeat or 1
        worst = self._retry(work, outputs, log)
        for number in range(1, times + 1):
            attempt = worst if number == 1 else self._retry(work, outputs, log)
            if attempt.status.fails_run:
                note = f"\nin run {number} of {times}" if times > 1 else ""
                return attempt._replace(
                    outcome=replace(attempt.outcome, message=attempt.outcome.message + note)
                )
            if worst.status is Status.PASSED:
                proposals = list(dict.fromkeys([*worst.proposals, *attempt.proposals]))
                worst = attempt._replace(disturbed=worst.disturbed or attempt.disturbed, proposals=proposals)
        return worst

    def _retry(self, work: PendingTask, outputs: Outputs, log: Log) -> Attempt:
        is_whole = not (work.record.epoch or work.record.ticket) or self._must_run_whole(work)
        start = Start("", {}) if is_whole else Start(work.record.epoch, self._held(work))
        first = attempt = self._believable(work, start, outputs, log)
        for number in range(2, work.case.retries + 2):
            if attempt.status not in _WORTH_A_RETRY:
                break
            log.note(f"--- {attempt.status}. Try {number} of {work.case.retries + 1} ---")
            # Only what failed is tried again, and a pass on a later try is not remembered.
            passed = {} if work.case.outputs else first.pieces
            attempt = self._believable(work, Start("", passed), outputs, log)
            attempt = attempt._replace(pieces=first.pieces)
            if attempt.status is Status.PASSED:
                message = f"(passed on try {number})\nat first: {first.status} {first.outcome.message}"
                return attempt._replace(
                    status=Status.FLAKY, outcome=replace(attempt.outcome, message=message)
                )
        return attempt

    def _believable(self, work: PendingTask, start: Start, outputs: Outputs, log: Log) -> Attempt:
        """Attempt the task until neither the observer nor anything reused can have changed the outcome."""
        case, ran = work.case, set[str]()
        if work.record.unobservable == work.key.digest and not self._options.force and not case.is_build:
            start = start._replace(obstacle=INTERRUPTED)
        for number in itertools.count(1):
            attempt = self._attempts.run(case, work.key, start, outputs, log)
            ran |= attempt.pieces.keys() - attempt.outcome.kept
            holding = (
                self._holding(work, attempt.pieces)
                if work.key.is_observed and attempt.pieces
                else attempt.pieces
            )
            # A test that ran may have rewritten what another, whose pass was reused, had read.
            is_overtaken = bool(set(attempt.outcome.kept) - holding.keys() - ran) and not attempt.disturbed
            is_doubted = (
                attempt.interruptions
                or attempt.has_lost_privileges
                or attempt.has_stale_stage
                or is_overtaken
            )
            if attempt.status is Status.NOT_RUN or not is_doubted:
                break
            obstacle = start.obstacle or obstacle_after(case, attempt, number)
            start = Start("", {} if case.outputs else holding, reuses_stages=False, obstacle=obstacle)
            why = (
                "a signal interrupted a call under the observer"
                if attempt.interruptions
                else "what it reused is stale"
            )
            log.note(f"--- Once more{', unobserved' * bool(obstacle)}: {obstacle or why} ---")
        return attempt._replace(outcome=replace(attempt.outcome, reused=False)) if number > 1 else attempt

    def _must_run_whole(self, work: PendingTask) -> bool:
        """A reused verdict makes no outputs, for one."""
        forced = not self._options.reuses_verdicts or work.key.always_runs or work.must_happen
        lost = (
            path
            for path, digest in work.record.outputs.items()
            if self._workspace.snapshots.take(path).digest != digest
        )
        return bool(
            forced
            or work.case.outputs
            or any(lost)
            or self._workspace.dependencies.changes(work.record.dependencies, self._check(work))
        )

    def _held(self, work: PendingTask) -> Pieces:
        ticket = work.record.ticket
        return self._holding(
            work,
            (ticket and load_pieces(self._workspace.root, work.case.slot, work.key.digest, ticket)) or {},
        )

    def _holding(self, work: PendingTask, pieces: Pieces) -> Pieces:
        """Return the pieces whose passes still hold."""
        check, measuring = self._check(work), self._workspace.measuring
        return {
            name: piece
            for name, piece in pieces.items()
            if not any(objections(piece, check)) and (not measuring or measuring.is_intact(piece.coverage))
        }

    def _keep_pieces(self, work: PendingTask, attempt: Attempt) -> str:
        # One attempt of several cannot speak for the pieces that failed in another.
        uneven = self._options.repeat is not None and attempt.status is not Status.PASSED
        if not attempt.pieces or attempt.disturbed or uneven or not self._options.stores_verdicts:
            return ""
        return save_pieces(self._workspace.root, work.case.slot, work.key.digest, attempt.pieces)
