"""Runs a task once, and turns what its kind says into a status."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from harness.cache.pieces import Pieces, collect
from harness.cache.storage import remove_tree
from harness.engine.jobs import make_job
from harness.engine.keys import Key, Keys
from harness.engine.options import Options
from harness.engine.outputs import Outputs
from harness.engine.plan import Plan
from harness.engine.workspace import Workspace
from harness.layout import folder_of, relative
from harness.model import Case, Outcome, Status
from harness.process.job import Job
from harness.process.launcher import Aborted
from harness.process.log import Log
from harness.process.scratch import Scratches

# File systems stamp files by a clock that lags the real one by up to a tick.
CLOCK_LAG_NS = 20_000_000


class Attempt(NamedTuple):
    status: Status
    outcome: Outcome
    # An input that changed while the task ran. Nothing of such an attempt may be remembered.
    disturbed: str | None
    discovered: dict[str, str]
    # Empty if there is no verdict stage under it.
    epoch: str
    pieces: Pieces
    coverage: Sequence[str]


class Attempts:
    def __init__(self, workspace: Workspace, plan: Plan, keys: Keys, options: Options) -> None:
        self._workspace = workspace
        self._root = workspace.root
        self._keys = keys
        self._pool = workspace.pool
        self._options = options
        self._busy_folders = plan.output_folders()
        self._scratches = Scratches(self._root)

    def run(self, case: Case, key: Key, epoch: str, held: Pieces, outputs: Outputs, log: Log) -> Attempt:
        """With an empty `epoch`, no verdict stage of an earlier run is reused."""
        lineage, scratch = epoch or os.urandom(8).hex(), self._scratches.take()
        job = make_job(self._workspace, self._options, case, key, lineage, held, scratch)
        remove_tree(f"{self._root}/{folder_of(case.id)}")
        started_ns = time.time_ns() - CLOCK_LAG_NS
        status, outcome = self._judge(job, outputs, log)

        is_untouched = self._scratches.is_untouched(scratch)
        fresh, read = {} if is_untouched else collect(self._root, job.pieces_folder), list(outcome.discovered)
        coverage: list[str] = []
        # What a build runs is no test of it.
        if self._workspace.measuring and not case.is_build:
            coverage, measured, fresh = self._workspace.measuring.take_in(job.coverage_folder, fresh)
            coverage += [digest for name in outcome.kept for digest in held[name].coverage]
            read += dict.fromkeys(path for path in measured if not key.covers(path))
        found = [self._workspace.snapshots.take(relative(self._root, path)) for path in read]
        edited = (
            path for each in found for path, state in each.files.items() if state.changed_since(started_ns)
        )
        disturbed = self._keys.disturbed(case, key, self._busy_folders) or next(edited, None)
        pieces = {} if disturbed else {**held, **fresh}
        remembers = status is Status.PASSED and self._options.stores_verdicts
        if not is_untouched and not disturbed and job.stages.commit(verdicts=remembers):
            epoch = lineage
        self._scratches.give_back(scratch, is_untouched)
        discovered = {each.pattern: each.digest for each in found}
        return Attempt(status, outcome, disturbed, discovered, epoch, pieces, coverage)

    def _judge(self, job: Job, outputs: Outputs, log: Log) -> tuple[Status, Outcome]:
        case, kinds = job.case, self._workspace.kinds
        if not job.build_only:
            outputs.prepare()
        if not os.path.isdir(job.cwd):
            return Status.FAILED, Outcome(False, f"(its cwd {case.cwd} is not a folder)")
        try:
            outcome = self._pool.run(kinds[case.kind], kinds.entry_points[case.kind], job, log)
        except Aborted as aborted:
            return aborted.status, Outcome(False, str(aborted) or f"(ran for more than {case.timeout:g} s)")
        finally:
            if not job.build_only:
                outputs.note_changes()

        if not isinstance(outcome, Outcome):
            return Status.FAILED, Outcome(False, f"(the kind '{case.kind}' returned no Outcome)")
        if not outcome.passed:
            return Status.XFAILED if case.xfail and not outcome.broken else Status.FAILED, outcome
        if job.build_only:
            return Status.SKIPPED, replace(outcome, message="not run, because of --build-only", reused=False)
        if missing := outputs.missing():
            return Status.FAILED, Outcome(False, f"(did not make {', '.join(missing)})")
        if case.xfail:
            return Status.XPASSED, replace(outcome, message=f"(passed, but is marked xfail: {case.xfail})")
        return Status.PASSED, outcome
