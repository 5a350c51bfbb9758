"""Runs a plan: takes each task to its result, writes its record to the journal, and tells the reporters.

It works in two passes. The first resolves every task that needs no running, such as a cache hit. The second
gives the remaining tasks to the scheduler, which calls back `resolve`, `begin`, `perform` and `finish`.
`harness.remote` plugs in through `RemoteExecutor` and `RemoteCache`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from harness.cache.journal import Journal, Record
from harness.deps.fingerprints import CHANGED_DURING_RUN
from harness.engine.keys import Key
from harness.engine.options import Options
from harness.engine.plan import Plan
from harness.engine.up_to_date import PendingTask, UpToDateCheck
from harness.engine.workspace import Workspace
from harness.events import Event, Reporter, Result, RunEnded, TaskStarted
from harness.model import Case, Status
from harness.process.worker_limit import WorkerLimit
from harness_hooks.reachability import reachable

if TYPE_CHECKING:
    from harness.engine.golden_updates import GoldenUpdates
    from harness.engine.task_runner import TaskRunner


class RemoteExecutor(Protocol):
    """Runs tasks on other machines."""

    @property
    def slots(self) -> int:
        """The number of tasks to have in flight to keep those machines busy."""

    def run_task(self, task: PendingTask) -> tuple[Result, Record]:
        """Run a task, remotely or here, and return its result and its record."""

    def interrupt(self) -> None:
        """Make every call of `run_task` return soon."""


class RemoteCache(Protocol):
    """A cache of passes that several checkouts share."""

    def fetch(self, task: PendingTask, is_needed: bool) -> bool:
        """Copy another checkout's pass of a task into the journal, and return whether there was one.

        `is_needed` says that a task which depends on this one may have to run.
        """

    def fetch_partial(self, task: PendingTask) -> PendingTask:
        """Give a task that has to run another checkout's inner results or stages, if it has none."""

    def update(self, task: PendingTask, record: Record) -> None:
        """Store the pass of a task that has run, or invalidate the entries that its failure disproves."""

    def store(self, case: Case, key: Key, record: Record) -> None:
        """Store an earlier pass, unless the cache has it."""

    def close(self) -> None:
        """Trim the cache to its size limit."""


class Execution:
    """One run of a plan. It implements `scheduler.Steps`, and its caller holds the project's lock.

    The caller may set `remote` and `shared_cache` before `run`.
    """

    def __init__(
        self,
        workspace: Workspace,
        plan: Plan,
        journal: Journal,
        options: Options,
        reporters: Sequence[Reporter],
    ) -> None:
        self.results: dict[str, Result] = {}
        self.interrupted = False
        self.workspace = workspace
        self.plan = plan
        self.options = options
        self.up_to_date = UpToDateCheck(workspace, plan, journal, options)
        self.remote: RemoteExecutor | None = None
        self.shared_cache: RemoteCache | None = None
        self.workers = WorkerLimit(options.jobs)
        self.journal = journal
        self._reporters = reporters
        # Why no further task may start. It is empty until `-x` or an interrupt stops the run.
        self._stop_reason = ""
        # The tasks that the first pass found stale, kept to save checking them twice.
        self._checked_early: dict[str, PendingTask] = {}
        # These two carry a task from `resolve` to `perform`, and from there to `finish`.
        self._pending: dict[str, PendingTask] = {}
        self._finished: dict[str, tuple[Result, Record]] = {}
        self._updates: GoldenUpdates | None = None
        # Passes to publish only at the end, since a later case may disagree over a shared golden file.
        self._deferred: list[Result] = []
        if options.update:
            from harness.engine import golden_updates

            self._updates = golden_updates.GoldenUpdates(workspace, plan)
            self.up_to_date.golden_sharers = self._updates.golden_sharers

    @cached_property
    def task_runner(self) -> "TaskRunner":
        """What runs tasks locally. It is imported on first use, to keep a run with nothing to do fast."""
        from harness.engine.attempts import AttemptRunner
        from harness.engine.task_runner import TaskRunner

        self.workspace.ownership  # noqa: B018 (loaded here, since only one thread may)
        attempts = AttemptRunner(self.workspace, self.plan, self.up_to_date.keys, self.options, self.workers)
        return TaskRunner(self.workspace, self.plan, self.up_to_date.keys, attempts, self.options)

    @cached_property
    def needed(self) -> set[str]:
        """The ids of the tasks that other tasks wait for."""
        return {each for name in self.plan.tasks for each in self.plan.prerequisites(name)}

    def run(self, names: Iterable[str] | None = None) -> None:
        """Take these tasks, or all, to their results.

        Each task's prerequisites must either have results already or come before it in `names`.
        """
        names = [name for name in (self.plan.tasks if names is None else names) if name not in self.results]
        for result in resolve_without_running(
            self.plan, names, self.journal, self.results, self._resolve_early
        ).values():
            self._publish(result)
        if pending := [name for name in names if name not in self.results]:
            from harness.engine.scheduler import schedule

            # A check that saw a prerequisite's result which has since been dropped must be repeated.
            for name in pending:
                if not all(each in self.results for each in self.plan.prerequisites(name)):
                    self._checked_early.pop(name, None)
            threads = self.remote.slots if self.remote else self.options.jobs
            schedule(self.plan, sort_by_priority(self.plan, pending, self.journal), self, threads)
        while self._updates and self._deferred:
            self._publish(self._updates.apply(self._deferred.pop(0)))
        if self.shared_cache:
            self._store_passes(self.shared_cache, () if self.interrupted else names)

    def interrupt(self) -> None:
        """Stop the tasks that are running, and start no more. This is safe in a signal handler."""
        self.interrupted = True
        self._stop_reason = "interrupted"
        # Until the first task starts there is no pool, and a signal handler should not make one.
        if "task_runner" in vars(self):
            self.workspace.pool.interrupt()
        if self.remote:
            self.remote.interrupt()

    def reuse_results(self, earlier: Iterable[Result]) -> None:
        """Publish earlier results of the same command, for the cases that are identical in this plan."""
        for result in earlier:
            if not result.case.is_build and self.plan.tasks.get(result.case.id) == result.case:
                self._publish(result)

    def end(self, ended: RunEnded) -> None:
        """Tell the reporters that the run is over."""
        self._emit(ended)

    def resolve(self, name: str) -> bool:
        case = self.plan.tasks[name]
        found: Result | PendingTask | None = self._checked_early.pop(name, None)
        if not (isinstance(found, PendingTask) and self._is_check_current(found)):
            found = self._check(case, self.results, name in self.needed)
        if isinstance(found, PendingTask) and not self._stop_reason:
            self._pending[name] = self.shared_cache.fetch_partial(found) if self.shared_cache else found
            return False
        self._publish(
            Result(case, Status.NOT_RUN, self._stop_reason) if isinstance(found, PendingTask) else found
        )
        return True

    def begin(self, name: str) -> None:
        self.task_runner  # noqa: B018 (made here, since only one thread may)
        self._emit(TaskStarted(self.plan.tasks[name]))

    def perform(self, name: str) -> None:
        task = self._pending[name]
        if self._stop_reason:
            self._finished[name] = Result(task.case, Status.NOT_RUN, self._stop_reason), task.record
        else:
            self._finished[name] = self.remote.run_task(task) if self.remote else self.run_locally(task)

    def run_locally(self, task: PendingTask) -> tuple[Result, Record]:
        """Run a task on this machine, once one of the `-j` workers is free.

        A scheduler thread may have to wait, since another task's inner tests can take idle workers.
        """
        with self.workers:
            if self._stop_reason:
                return Result(task.case, Status.NOT_RUN, self._stop_reason), task.record
            return self.task_runner.run_task(task)

    def finish(self, name: str) -> None:
        task, (result, record) = self._pending.pop(name), self._finished.pop(name)
        self.journal.put(result.case.cache_id, record)
        self.up_to_date.keys.expire(task.case)
        # Files are changing under the run, so the early checks cannot be trusted.
        if record.note.endswith(CHANGED_DURING_RUN):
            self._checked_early.clear()
        if self.shared_cache:
            self.shared_cache.update(task, record)
        if self._updates and (proposals := self.task_runner.proposals.pop(name, None)):
            self._updates.propose(name, proposals)
            if name in self._updates.golden_sharers:
                self.results[name] = result
                self._deferred.append(result)
                return
            result = self._updates.apply(result)
            self.up_to_date.keys.expire()
        self._publish(result)

    def _resolve_early(self, case: Case, results: Mapping[str, Result]) -> Result | None:
        """Return a task's result if it is known before anything runs, or else None."""
        if self.interrupted:
            return None
        found = self._check(case, results, is_needed=False)
        if isinstance(found, PendingTask):
            self._checked_early[case.id] = found
            return None
        # A program that is missing now may be there when the task's turn comes.
        return None if found.status is Status.BLOCKED else found

    def _is_check_current(self, task: PendingTask) -> bool:
        """Return whether the first pass's check of a task is still valid, now that others have run.

        Checking a task again between two others costs several times what it did in the first pass.
        """
        return (
            not self.shared_cache
            and not task.record.is_verdict_only
            and self.up_to_date.keys.has_same_files(task.key)
        )

    def _check(self, case: Case, results: Mapping[str, Result], is_needed: bool) -> Result | PendingTask:
        """Check whether a task is up to date. On a miss, try the shared cache and check again."""
        found = self.up_to_date.check(case, results, is_needed)
        if (
            isinstance(found, PendingTask)
            and self.shared_cache
            and not self.interrupted
            and self.shared_cache.fetch(found, is_needed)
        ):
            return self.up_to_date.check(case, results, is_needed)
        return found

    def _store_passes(self, shared_cache: RemoteCache, names: Iterable[str]) -> None:
        """Store in the shared cache the passes that `finish` may have missed, and close it.

        Those are local cache hits, which it may lack, and the passes of tasks that others wait for, whose
        outputs may have been discovered since they ran.
        """
        for result in map(self.results.__getitem__, names):
            case = result.case
            if (
                result.status is Status.PASSED
                and not case.is_configured
                and (not result.reason or case.id in self.needed)
            ):
                shared_cache.store(
                    case, self.up_to_date.keys.compute(case), self.journal.records[case.cache_id]
                )
        shared_cache.close()

    def _publish(self, result: Result) -> None:
        """Note a task's final result, and send it to the reporters."""
        if result.message:
            result = result._replace(message=self.workspace.environments.mask_message(result.message))
        if result.case.xfail:
            reason = self.workspace.environments.mask_message(result.case.xfail)
            result = result._replace(case=replace(result.case, xfail=reason))
        self.results[result.case.id] = result
        # This is a call of a configured build, and cases before it may have written its sources.
        if self.plan.after.get(result.case.id) and result.status in (Status.PASSED, Status.FAILED):
            from harness.engine.generated_sources import record_generated_sources

            record_generated_sources(self.plan, result, self.journal, self.up_to_date.keys)
        if self.options.stop_at_failure and result.status.fails_run:
            self._stop_reason = self._stop_reason or "cut off by -x"
        self._emit(result)

    def _emit(self, event: Event) -> None:
        for reporter in self._reporters:
            reporter(event)


def resolve_without_running(
    plan: Plan,
    names: Iterable[str],
    journal: Journal,
    done: Mapping[str, Result],
    resolve: Callable[[Case, Mapping[str, Result]], Result | None],
) -> dict[str, Result]:
    """Return the results of those of `names` that are known before anything runs.

    `done` holds the results so far, and `resolve` returns None for a task that must run. The tasks that are
    resolved here never enter doit's graph, which keeps a run with nothing to do fast.
    """
    known, pending = dict(done), []
    for name in names:
        prerequisites = plan.prerequisites(name)
        if (not prerequisites or all(each in known for each in prerequisites)) and (
            result := resolve(plan.tasks[name], known)
        ):
            known[name] = result
        else:
            pending.append(name)
    # When only a part of the plan is run, as by a cluster's agent, the rest may still have to run later.
    if len(known) + len(pending) < len(plan.tasks):
        pending = [name for name in plan.tasks if name not in known]
    # A pass from another checkout that left no outputs here is valid only if nothing after it has to run.
    # Otherwise that task goes back to pending, with every task that waits for it.
    while remote_only := [
        name
        for name in _transitive_prerequisites(plan, pending)
        if name in known and _has_no_local_effects(known[name], journal)
    ]:
        unresolved = set(remote_only)
        for name in known:
            if not unresolved.isdisjoint(plan.prerequisites(name)):
                unresolved.add(name)
        pending += unresolved
        known = {name: result for name, result in known.items() if name not in unresolved}
    return {name: result for name, result in known.items() if name not in done}


def _transitive_prerequisites(plan: Plan, names: Iterable[str]) -> set[str]:
    return reachable((each for name in names for each in plan.prerequisites(name)), plan.prerequisites)


def _has_no_local_effects(result: Result, journal: Journal) -> bool:
    """Return whether a result is a cached pass from another checkout that brought no outputs along."""
    return result.cached and journal.records[result.case.cache_id].is_verdict_only


def sort_by_priority(plan: Plan, names: Iterable[str], journal: Journal) -> list[str]:
    """Sort tasks into the order in which to start them.

    Those that failed last time come first, then those that have never been timed, then the slowest.
    """

    def rank(name: str) -> tuple[int, float]:
        case = plan.tasks[name]
        record = journal.records.get(case.cache_id)
        if record is None or not record.seconds:
            return 1, 0
        # Among quick tasks the times are noise, and the manifests' order is the better guide.
        return 0 if record.invalidated_key and not case.xfail else 2, -round(record.seconds, 1)

    return sorted(names, key=rank)
