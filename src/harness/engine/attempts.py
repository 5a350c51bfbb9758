"""Runs a task once, and collects its status and everything that it was observed to depend on.

The caller decides what to do with the attempt: whether to try again, and what to cache. Only the task's new
stages are committed here.
"""

import glob
import os
import pickle
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import NamedTuple

from harness.cache.inner_results import InnerResults
from harness.deps.file_digests import MISSING
from harness.deps.fingerprints import always_stale, reason_not_to_cache
from harness.deps.globs import PatternSet
from harness.deps.recorder import FootprintCache, Recorder
from harness.deps.snapshots import Snapshot
from harness.deps.translator import Translator
from harness.engine.jobs import drop_stale_bytecode, make_job
from harness.engine.keys import Key, Keys
from harness.engine.options import Options
from harness.engine.outputs import Outputs
from harness.engine.plan import Plan
from harness.engine.workspace import Workspace
from harness.expect.goldens import Proposal, load_proposals
from harness.layout import case_directory, relative
from harness.masking import MaskedStream, Masks
from harness.model import Case, Dependency, InnerTest, Outcome, Status
from harness.process.job import InnerResultCache, Job
from harness.process.launcher import Aborted
from harness.process.output import Log
from harness.process.worker_limit import WorkerLimit
from harness.storage import remove_tree

# File systems stamp files by a clock that lags the real one by up to a tick.
CLOCK_LAG_NS = 20_000_000

SIGNALS_INTERRUPT_CALLS = "signals interrupt the calls that the observer holds"
_NEEDS_PRIVILEGES = "it runs a set-user-ID program"

# A build, or a case with inner tests, keeps most of its work from one observed attempt to the next.
_MAX_ATTEMPTS, _MAX_INCREMENTAL_ATTEMPTS = 2, 5
# With more interruptions than this in one attempt, a second would surely be interrupted too.
_MAX_INTERRUPTIONS = 3

_RUNNER_LOGS = ("Testing/Temporary/*.log", "meson-logs/*")


class AttemptSetup(NamedTuple):
    """What an attempt may reuse, and whether it may be observed."""

    # The epoch of the verdict stages to reuse. If it is empty, none is reused.
    epoch: str
    # The inner results that are still valid, and whose tests need not run.
    cached_results: InnerResults
    reuses_stages: bool = True
    # The reason to run unobserved a task that would otherwise be observed.
    unobserved_reason: str = ""


class Attempt(NamedTuple):
    """The result of running a task once."""

    status: Status
    outcome: Outcome
    # An input that changed while the task ran. Nothing of such an attempt may be cached.
    changed_input: str | None
    # The dependencies that the key does not cover. Those of inner tests are in `inner_results`.
    dependencies: list[Dependency]
    written: set[str]
    # The epoch to keep in the record. It is empty if no verdict stage is stored under it.
    epoch: str
    inner_results: InnerResults
    coverage: Sequence[str]
    # With any of these three the outcome is unreliable: signals interrupted calls that the observer held, a
    # set-user-ID program ran without its privileges, or a reused stage turned out to be stale.
    interruptions: int
    has_lost_privileges: bool
    has_stale_stage: bool
    # Under --update, the new contents of its golden files.
    proposals: Sequence[Proposal]
    # The names of the stages that it made or reused.
    stages: Sequence[str]


class AttemptRunner:
    """Runs single attempts. Several threads may use it at once."""

    def __init__(
        self, workspace: Workspace, plan: Plan, keys: Keys, options: Options, workers: WorkerLimit
    ) -> None:
        self._workers = workers
        self._workspace = workspace
        self._root = workspace.root
        self._keys = keys
        self._pool = workspace.pool
        self._options = options
        self._busy_folders = plan.output_folders()
        self._footprints = FootprintCache()
        # The file lists whose stale bytecode has been deleted, by `id`. Many cases may share one list.
        self._bytecode_checked: dict[int, object] = {}
        self._scratches = workspace.scratches

    def run(self, case: Case, key: Key, setup: AttemptSetup, outputs: Outputs, log: Log) -> Attempt:
        """Run the task once in a new scratch directory, and return what happened."""
        epoch, cached_results = setup.epoch, setup.cached_results
        job_epoch, scratch = epoch or os.urandom(8).hex(), self._scratches.take()
        job = make_job(self._workspace, self._options, case, key, job_epoch, scratch)
        job = job if setup.reuses_stages else job._replace(reuses_stages=False)
        remove_tree(f"{self._root}/{case_directory(case.id)}")
        started_ns = time.time_ns() - CLOCK_LAG_NS
        translator, recorder = Translator(self._workspace.files, case, key.environment), None
        if key.is_observed:
            recorder = Recorder(
                translator,
                PatternSet(map(os.path.normpath, case.outputs)),
                setup.unobserved_reason or self._pool.unobserved_reason,
                self._footprints,
            )
        # The observer itself keeps Python from opening a stale `.pyc`.
        if recorder is None or recorder.unobserved_reason:
            self._drop_stale_bytecode(key)
        memory = InnerResultCache(cached_results, {})
        status, outcome = self._run_kind(job, outputs, log, recorder, memory)
        found, written = recorder.finish() if recorder else ([], set())
        # A `dir` setting is the build directory of a ctest or Meson case.
        masks = Masks(job.private | log.masks.values)
        if masks and ("dir" in case.settings or case.is_configured):
            mask_runner_logs(
                os.path.join(self._root, case.settings.get("dir") or case.settings["build"]), masks
            )
        has_unobserved_effects = recorder is None or recorder.has_unobserved_effects
        if outputs.may_claim and not job.build_only:
            outputs.claim(
                recorder.changes() if recorder else {},
                recorder.consumed if recorder else (),
                has_unobserved_effects,
            )
        if status is Status.PASSED:
            status, outcome = _check_pass(
                job, outcome, outputs.check_written(written, has_unobserved_effects)
            )

        # Gather the dependencies: what was observed, what the kind reported, and those of reused stages.
        # Stages lie in the scratch directory, so an untouched one has none.
        is_untouched = self._scratches.is_untouched(scratch)
        fresh: InnerResults = memory.fresh
        read, coverage = list(outcome.discovered), list[str]()
        # Code that a build executes does not count as tested.
        if self._workspace.coverage_collector and not case.is_build:
            coverage, measured, fresh = self._workspace.coverage_collector.collect(job, written, fresh)
            coverage += [
                digest
                for name in outcome.cache_hits
                for digest in cached_results[name].coverage
                if name not in fresh
            ]
            read += dict.fromkeys(path for path in measured if not key.covers(path))
        inherited = [] if is_untouched else job.stages.inherited()
        has_stale_stage = bool(inherited) and any(translator.check().changes(inherited))
        observed = key.not_covered([*found, *inherited])
        if job.secrets and job.secrets.occur_in(pickle.dumps((observed, fresh))):
            observed = [always_stale("a secret is in a path that it used, or in a test's name")]
            cached_results, fresh = {}, {}
        # Decide whether anything of this attempt may be cached.
        snapshots = [self._workspace.snapshots.take(relative(self._root, path)) for path in read]
        edited = (
            path
            for each in snapshots
            for path, state in each.files.items()
            if state.changed_since(started_ns)
        )
        changed_input = self._keys.changed_input(case, key, self._busy_folders) or next(edited, None)
        interruptions, has_lost_privileges = (
            (recorder.interruptions, recorder.has_lost_privileges) if recorder else (0, False)
        )
        is_cacheable = not (
            changed_input
            or interruptions
            or has_lost_privileges
            or has_stale_stage
            or reason_not_to_cache(observed)
        )
        caches_verdict = status is Status.PASSED and self._options.stores_verdicts
        if not is_untouched and is_cacheable and job.stages.commit(observed, verdicts=caches_verdict):
            epoch = job_epoch
        proposals = load_proposals(job.proposals_directory) if job.update else []
        stages = [] if is_untouched else job.stages.used()
        self._scratches.give_back(scratch, is_untouched)
        dependencies = observed + [
            each for snapshot in snapshots for each in _dependencies_in(snapshot, translator)
        ]
        inner_results = {} if changed_input else {**cached_results, **fresh}
        return Attempt(
            status,
            outcome,
            changed_input,
            dependencies,
            written,
            epoch,
            inner_results,
            coverage,
            interruptions,
            has_lost_privileges,
            has_stale_stage,
            proposals,
            stages,
        )

    def _drop_stale_bytecode(self, key: Key) -> None:
        for files in key.input_files.maps:
            if self._bytecode_checked.get(id(files)) is not files:
                drop_stale_bytecode(self._root, files)
                self._bytecode_checked[id(files)] = files

    def _run_kind(
        self, job: Job, outputs: Outputs, log: Log, recorder: Recorder | None, memory: InnerResultCache
    ) -> tuple[Status, Outcome]:
        """Have the task's kind run the job, and turn its outcome into a status."""
        case, kinds = job.case, self._workspace.kinds
        if not job.build_only:
            outputs.prepare()
        if not os.path.isdir(job.cwd):
            return Status.FAILED, Outcome(False, f"(its cwd {case.cwd} is not a directory)")
        try:
            outcome = self._pool.run(
                kinds[case.kind],
                kinds.entry_points.get(case.kind, ""),
                job,
                log,
                recorder,
                self._workers,
                memory,
                self._workspace.set_aside,
            )
        except Aborted as aborted:
            message = str(aborted) or f"(ran for more than {case.timeout:g} s)"
            return aborted.status, Outcome(False, message, tests=aborted.tests)

        if not isinstance(outcome, Outcome):
            return Status.FAILED, Outcome(False, f"(the kind '{case.kind}' returned no Outcome)")
        # A kind may give plain pairs.
        outcome = (
            replace(outcome, tests=[InnerTest(*each) for each in outcome.tests]) if outcome.tests else outcome
        )
        if outcome.signal:
            return Status.CRASHED, outcome
        if not outcome.passed:
            return Status.XFAILED if case.xfail and not outcome.broken else Status.FAILED, outcome
        if job.build_only:
            return Status.SKIPPED, replace(outcome, message="not run, because of --build-only", reused=False)
        if outcome.skipped and self._options.no_skips and not (case.test_subset or job.arguments):
            return Status.FAILED, Outcome(False, f"({outcome.message}, and --no-skips was given)")
        return Status.SKIPPED if outcome.skipped else Status.PASSED, outcome


def _check_pass(job: Job, outcome: Outcome, output_error: str) -> tuple[Status, Outcome]:
    """Return the final status of a task whose kind passed it, given its outputs and its `xfail`."""
    if job.case.tests:  # `outputs` and `xfail` describe the whole case, not some of its tests.
        return _passed_or_flaky(outcome)
    if output_error:
        return Status.FAILED, Outcome(False, output_error)
    if job.case.xfail:
        return Status.XPASSED, replace(outcome, message=f"(passed, but is marked xfail: {job.case.xfail})")
    return _passed_or_flaky(outcome)


def _passed_or_flaky(outcome: Outcome) -> tuple[Status, Outcome]:
    """Return the status of a pass, which is `flaky` if the test runner itself retried an inner test."""
    if flaky := [test.name for test in outcome.tests if test.status == "flaky"]:
        return Status.FLAKY, replace(outcome, message="\n".join(["(passed on a retry)", *flaky]))
    return Status.PASSED, outcome


def _dependencies_in(snapshot: Snapshot, translator: Translator) -> Iterator[Dependency]:
    """Yield the dependencies on a file, directory or glob that a kind reports having read."""
    if not snapshot.files:
        yield Dependency("content", snapshot.pattern, MISSING)
    yield from (Dependency("content", path, state.digest) for path, state in snapshot.files.items())
    yield from (translator.current("names", folder) for folder in snapshot.listings)


def reason_to_stop_observing(case: Case, attempt: Attempt, number: int) -> str:
    """Return why the next attempt must run unobserved, or an empty text if it need not.

    `number` counts the attempts so far, `attempt` included.
    """
    if attempt.has_lost_privileges:
        return _NEEDS_PRIVILEGES
    if case.is_build or attempt.inner_results:
        should_give_up = number >= _MAX_INCREMENTAL_ATTEMPTS
    else:
        should_give_up = number >= _MAX_ATTEMPTS or attempt.interruptions > _MAX_INTERRUPTIONS
    return SIGNALS_INTERRUPT_CALLS if attempt.interruptions and should_give_up else ""


def mask_runner_logs(folder: str, masks: Masks) -> None:
    """Mask private values in the logs that ctest and Meson keep in a build directory.

    Meson's logs list every environment variable. Each log is rewritten in place, which works because no mask
    is longer than its value.
    """
    for name in (name for pattern in _RUNNER_LOGS for name in glob.glob(pattern, root_dir=folder)):
        path = os.path.join(folder, name)
        with suppress(OSError), open(path, "rb") as source, open(path, "r+b") as target:
            status = os.fstat(source.fileno())
            with closing(MaskedStream(masks, target.write)) as stream:
                while block := source.read(1 << 20):
                    stream.write(block)
            target.truncate()
            # Keep the mtime, since the record of who created the file goes by it.
            os.utime(target.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
