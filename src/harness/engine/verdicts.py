"""Runs a task as often as its retries and --repeat ask, and says what to report and what to remember."""

import time
from dataclasses import replace

from harness.cache.journal import Record
from harness.cache.pieces import Pieces, load_pieces, objections, save_pieces
from harness.cache.sightings import Review
from harness.engine.attempts import CLOCK_LAG_NS, Attempt, Attempts
from harness.engine.keys import Keys
from harness.engine.make import runs_make, setup_of
from harness.engine.options import Options
from harness.engine.outputs import Outputs, drop_stale_bytecode, remove_made
from harness.engine.reasons import CMAKE_IS_ASKED, DISTURBED, changed_discoveries, cmake_setup
from harness.engine.triage import Work
from harness.engine.workspace import Workspace
from harness.layout import log_of, relative
from harness.model import Result, Status
from harness.process.log import Log
from harness.reports.details import save_details

_WORTH_A_RETRY = (Status.FAILED, Status.CRASHED, Status.TIMEOUT)


class Verdicts:
    """Called from several threads at once."""

    def __init__(self, workspace: Workspace, keys: Keys, attempts: Attempts, options: Options) -> None:
        self._workspace = workspace
        self._keys = keys
        self._attempts = attempts
        self._options = options

    def reach(self, work: Work) -> tuple[Result, Record]:
        case, root = work.case, self._workspace.root
        if work.remakes:
            flags = f"{work.key.environment.get('MAKEFLAGS', '')} --always-make".lstrip()
            work = work._replace(
                key=work.key._replace(environment={**work.key.environment, "MAKEFLAGS": flags})
            )
        started, started_ns = time.monotonic(), time.time_ns() - CLOCK_LAG_NS
        inputs = work.key.input_files
        drop_stale_bytecode(root, inputs)
        # A source that it wrote last time could pass for one that it no longer writes.
        remove_made(root, self._generated(work))
        outputs = Outputs(root, case, inputs, work.record.made)
        log = Log(f"{root}/{log_of(case.id)}")
        try:
            attempt = self._repeat(work, outputs, log)
        finally:
            log.close()

        status, outcome = attempt.status, attempt.outcome
        # A kind in a worker writes its own account of a failed check. A program's account is its output.
        in_worker = hasattr(self._workspace.kinds[case.kind], "preload")
        # So does one that reads a test runner's report.
        explained = status is Status.FAILED and (in_worker or outcome.explained)
        result = Result(
            case,
            status,
            outcome.message,
            cached=outcome.reused and status is Status.PASSED,
            reason=work.reason,
            seconds=time.monotonic() - started,
            log=log_of(case.id),
            tests=tuple(outcome.tests),
            attachments=tuple((label, relative(root, path)) for label, path in outcome.attachments.items()),
            excerpt=log.excerpt() if status in _WORTH_A_RETRY and not explained else "",
            coverage=attempt.coverage,
        )
        if result.attachments or not log.is_empty:
            result = result._replace(details=save_details(root, result))
        record = self._record(work, attempt, result)
        if record is not work.record:
            ticket, ran = self._keep_pieces(work, attempt), (started_ns, time.time_ns())
            record = record._replace(
                ticket=ticket,
                details=result.details,
                coverage=result.coverage,
                ran=ran,
                seconds=result.seconds,
            )
        if runs_make(case):
            is_sound = not attempt.disturbed and (status is Status.PASSED or not work.remakes)
            record = record._replace(made_under=setup_of(work.key) if is_sound else "")
        return result, record._replace(made=outputs.made())

    def _generated(self, work: Work) -> list[str]:
        if self._options.build_only or work.case.outputs:
            return []
        return [path for path in work.record.outputs if path in work.record.made]

    def _repeat(self, work: Work, outputs: Outputs, log: Log) -> Attempt:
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
                worst = attempt._replace(disturbed=worst.disturbed or attempt.disturbed)
        return worst

    def _retry(self, work: Work, outputs: Outputs, log: Log) -> Attempt:
        first = attempt = self._attempts.run(
            work.case, work.key, self._epoch(work), self._held(work), outputs, log
        )
        for number in range(2, work.case.retries + 2):
            if attempt.status not in _WORTH_A_RETRY:
                break
            log.note(f"--- {attempt.status}. Try {number} of {work.case.retries + 1} ---")
            # Only what failed is tried again, and a pass on a later try is not remembered.
            passed = {} if work.case.outputs else first.pieces
            attempt = self._attempts.run(work.case, work.key, "", passed, outputs, log)
            attempt = attempt._replace(pieces=first.pieces)
            if attempt.status is Status.PASSED:
                message = f"(passed on try {number})\nat first: {first.status} {first.outcome.message}"
                return attempt._replace(
                    status=Status.FLAKY, outcome=replace(attempt.outcome, message=message)
                )
        return attempt

    def _must_run_whole(self, work: Work) -> bool:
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
            or changed_discoveries(work.record, self._workspace.snapshots)
        )

    def _epoch(self, work: Work) -> str:
        return work.record.epoch if work.record.epoch and not self._must_run_whole(work) else ""

    def _held(self, work: Work) -> Pieces:
        """The pieces whose passes still hold."""
        if not work.record.ticket or self._must_run_whole(work):
            return {}
        pieces = load_pieces(self._workspace.root, work.case.slot, work.key.digest, work.record.ticket) or {}
        review = Review(self._workspace.files)
        measuring = self._workspace.measuring
        return {
            name: piece
            for name, piece in pieces.items()
            if not any(objections(piece, review)) and (not measuring or measuring.is_intact(piece.coverage))
        }

    def _keep_pieces(self, work: Work, attempt: Attempt) -> str:
        # One attempt of several cannot speak for the pieces that failed in another.
        uneven = self._options.repeat is not None and attempt.status is not Status.PASSED
        if not attempt.pieces or attempt.disturbed or uneven or not self._options.stores_verdicts:
            return ""
        return save_pieces(self._workspace.root, work.case.slot, work.key.digest, attempt.pieces)

    def _record(self, work: Work, attempt: Attempt, result: Result) -> Record:
        case, key, snapshots = work.case, work.key, self._workspace.snapshots
        if result.status in (Status.NOT_RUN, Status.SKIPPED):
            return work.record
        if result.status is not Status.PASSED:
            return Record(f"its last verdict was {result.status}", refuted=key.digest)
        if not self._options.stores_verdicts and not case.is_build:
            return work.record
        if case.is_cmake:
            return Record(CMAKE_IS_ASKED, parts={"setup": cmake_setup(case)})
        if attempt.disturbed:
            return Record(f"{attempt.disturbed} {DISTURBED}")
        if key.always_runs:
            return Record("it had no `inputs` key when it last ran")
        for snapshot in key.snapshots.values():
            snapshots.keep(snapshot)
        # Beside those that it lists: the sources that it was found to write, and gcc's notes for coverage.
        outputs = [
            *case.outputs,
            *(path for path in work.record.outputs if snapshots.take(path).files and not case.outputs),
        ]
        if self._workspace.measuring and case.is_build:
            outputs += self._workspace.measuring.notes_beside(case.outputs)
        return Record(
            key=key.digest,
            parts=self._keys.detailed_parts(case, key),
            outputs={pattern: snapshots.take(pattern).digest for pattern in outputs},
            discovered={**(work.record.discovered if result.cached else {}), **attempt.discovered},
            epoch=attempt.epoch,
            tests=result.tests,
        )
