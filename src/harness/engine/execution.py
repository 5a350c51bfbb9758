"""One run of a plan: takes each task to its verdict, remembers it, and tells the reporters."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from harness.cache.journal import Journal, Record
from harness.deps.dependencies import DISTURBED
from harness.engine.agenda import resolve_without_running, sort_by_priority
from harness.engine.keys import Key
from harness.engine.options import Options
from harness.engine.plan import Plan
from harness.engine.up_to_date import PendingTask, UpToDateCheck
from harness.engine.workspace import Workspace
from harness.model import Case, Ended, Event, Reporter, Result, Started, Status
from harness.process.workers import Workers

if TYPE_CHECKING:
    from harness.engine.golden_updates import GoldenUpdates
    from harness.engine.verdicts import TaskRunner


class RemoteExecutor(Protocol):
    """Other machines that take cases."""

    @property
    def slots(self) -> int:
        """How many cases keep them busy."""

    def run_task(self, task: PendingTask) -> tuple[Result, Record]: ...
    def interrupt(self) -> None: ...


class RemoteCache(Protocol):
    """A cache of passes that several checkouts share."""

    def fetch(self, task: PendingTask, is_needed: bool) -> bool:
        """Copy another checkout's pass of a task into the journal. Return whether there was one."""

    def fetch_partial(self, task: PendingTask) -> PendingTask:
        """For a task that has to run, take another checkout's inner results or stages if it has none."""

    def update(self, task: PendingTask, record: Record) -> None:
        """Store the pass of a task that has run, or invalidate the entries that its failure refutes."""

    def store(self, case: Case, key: Key, record: Record) -> None:
        """Store an earlier pass, unless the cache has it."""

    def close(self) -> None: ...


class Execution:
    """Implements `scheduler.Steps`. The caller holds the project's lock."""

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
        self.workers = Workers(options.jobs)
        self.journal = journal
        self._reporters = reporters
        self._stop_reason = ""
        self._checked_early: dict[str, PendingTask] = {}
        self._pending: dict[str, PendingTask] = {}
        self._finished: dict[str, tuple[Result, Record]] = {}
        self._updates: GoldenUpdates | None = None
        # The passes that stand only if no case that is yet to end disagrees over a golden.
        self._deferred: list[Result] = []
        if options.update:
            from harness.engine import golden_updates

            self._updates = golden_updates.GoldenUpdates(workspace, plan)
            self.up_to_date.golden_sharers = self._updates.golden_sharers

    # A run with nothing to do has no time to import this.
    @cached_property
    def task_runner(self) -> "TaskRunner":
        from harness.engine.attempts import AttemptRunner
        from harness.engine.verdicts import TaskRunner

        self.workspace.ownership  # noqa: B018 (loaded here, since only one thread may)
        attempts = AttemptRunner(self.workspace, self.plan, self.up_to_date.keys, self.options, self.workers)
        return TaskRunner(self.workspace, self.plan, self.up_to_date.keys, attempts, self.options)

    @cached_property
    def needed(self) -> set[str]:
        """The tasks that others wait for."""
        return {each for name in self.plan.tasks for each in self.plan.prerequisites(name)}

    def run(self, names: Iterable[str] | None = None) -> None:
        """Does these tasks, or all. Each comes after what it waits for, unless that is done."""
        names = [name for name in (self.plan.tasks if names is None else names) if name not in self.results]
        for result in resolve_without_running(
            self.plan, names, self.journal, self.results, self._resolve_early
        ).values():
            self._publish(result)
        if pending := [name for name in names if name not in self.results]:
            from harness.engine.scheduler import schedule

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
        """Stops the tasks that are running, and starts no more. Safe in a signal handler."""
        self.interrupted = True
        self._stop_reason = "interrupted"
        if "task_runner" in vars(self):
            self.workspace.pool.interrupt()
        if self.remote:
            self.remote.interrupt()

    def reuse_results(self, earlier: Iterable[Result]) -> None:
        """Take these verdicts as given, where the plan has just the same case."""
        for result in earlier:
            if not result.case.is_build and self.plan.tasks.get(result.case.id) == result.case:
                self._publish(result)

    def end(self, ended: Ended) -> None:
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
        self._emit(Started(self.plan.tasks[name]))

    def perform(self, name: str) -> None:
        task = self._pending[name]
        if self._stop_reason:
            self._finished[name] = Result(task.case, Status.NOT_RUN, self._stop_reason), task.record
        else:
            self._finished[name] = self.remote.run_task(task) if self.remote else self.run_locally(task)

    def run_locally(self, task: PendingTask) -> tuple[Result, Record]:
        """Wait for a worker, which another task's inner tests may have borrowed, and run the task on it."""
        with self.workers:
            if self._stop_reason:
                return Result(task.case, Status.NOT_RUN, self._stop_reason), task.record
            return self.task_runner.run_task(task)

    def finish(self, name: str) -> None:
        task, (result, record) = self._pending.pop(name), self._finished.pop(name)
        self.journal.put(result.case.slot, record)
        self.up_to_date.keys.expire()
        if record.note.endswith(DISTURBED):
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
        if self.interrupted:
            return None
        found = self._check(case, results, is_needed=False)
        if isinstance(found, PendingTask):
            self._checked_early[case.id] = found
            return None
        # A program that is missing now may be there when the task's turn comes.
        return None if found.status is Status.BLOCKED else found

    def _is_check_current(self, task: PendingTask) -> bool:
        """Examining a task again between two others costs several times what it did among all the rest."""
        return (
            not self.shared_cache
            and not task.record.is_hollow
            and self.up_to_date.keys.has_same_files(task.key)
        )

    def _check(self, case: Case, results: Mapping[str, Result], is_needed: bool) -> Result | PendingTask:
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
        """The cache may lack older passes, and a case's outputs may have been learned since it ran."""
        for result in map(self.results.__getitem__, names):
            case = result.case
            if (
                result.status is Status.PASSED
                and not case.is_configured
                and (not result.reason or case.id in self.needed)
            ):
                shared_cache.store(case, self.up_to_date.keys.compute(case), self.journal.records[case.slot])
        shared_cache.close()

    def _publish(self, result: Result) -> None:
        if result.message:
            result = result._replace(message=self.workspace.environments.concealed(result.message))
        self.results[result.case.id] = result
        if self.plan.after.get(result.case.id) and result.status in (Status.PASSED, Status.FAILED):
            from harness.engine.generated import record_generated_sources

            record_generated_sources(self.plan, result, self.journal, self.up_to_date.keys)
        if self.options.stop_at_failure and result.status.fails_run:
            self._stop_reason = self._stop_reason or "cut off by -x"
        self._emit(result)

    def _emit(self, event: Event) -> None:
        for reporter in self._reporters:
            reporter(event)
