"""Runs a plan on doit's task graph and thread runner, within the limits of its resources."""

import heapq
from collections import deque
from collections.abc import Sequence
from queue import SimpleQueue
from typing import Any, Protocol

from doit.control import TaskControl
from doit.runner import JobHold, JobTaskPickle, MThreadRunner
from doit.task import Task

from harness.engine.plan import Plan


class Steps(Protocol):
    """What to do with a task, by id. Only `perform` is called off the main thread."""

    def settle(self, name: str) -> bool:
        """Whether the task got its verdict without running."""

    def begin(self, name: str) -> None: ...
    def perform(self, name: str) -> None: ...
    def finish(self, name: str) -> None: ...


def task_name(case_id: str) -> str:
    """doit refuses `=` in a name, and reads `*` as a wildcard."""
    return case_id.replace("%", "%25").replace("=", "%3D").replace("*", "%2A")


def schedule(plan: Plan, names: Sequence[str], steps: Steps, jobs: int) -> None:
    """Of the tasks that are ready, the first in `names` goes first. Any that are not named must be done."""
    ranks = {name: rank for rank, name in enumerate(names)}
    tasks = [
        Task(
            task_name(name),
            None,
            task_dep=[task_name(each) for each in plan.waits(name) if each in ranks],
            meta={"id": name, "rank": rank},
        )
        for name, rank in ranks.items()
    ]
    control = TaskControl(tasks)
    control.process(None)
    dispatcher = control.task_dispatcher()
    dispatcher.ready = _ByRank()
    _Runner(plan, steps, jobs).run_tasks(dispatcher)


class _ByRank(list[tuple[int, Any]]):
    """In the place of doit's queue, which takes those that waited for one task in the order of a set."""

    def append(self, node: Any) -> None:
        heapq.heappush(self, (node.task.meta["rank"], node))

    def popleft(self) -> Any:
        return heapq.heappop(self)[1]


class _Runner(MThreadRunner):  # type: ignore[misc]
    """doit orders the tasks and feeds the threads. Its `file_dep` is not safe, so `Steps` decides."""

    Queue = SimpleQueue
    free_proc: int

    def __init__(self, plan: Plan, steps: Steps, jobs: int) -> None:
        super().__init__(dep_manager=None, reporter=None, continue_=True, num_process=jobs)
        self._plan = plan
        self._steps = steps
        self._free = dict(plan.resources)
        self._waiting: dict[frozenset[str], deque[Any]] = {}

    def select_task(self, node: Any, tasks_dict: object) -> bool:
        settled = self._steps.settle(node.task.meta["id"])
        node.run_status = "up-to-date" if settled else "run"
        return not settled

    def execute_task(self, task: Any) -> None:
        self._steps.perform(task.meta["id"])

    def process_task_result(self, node: Any, base_fail: object) -> None:
        node.run_status = "successful"
        self._steps.finish(node.task.meta["id"])
        for resource in self._uses(node.task):
            self._free[resource] += 1

    def get_next_job(self, completed: Any) -> Any:
        """Sets aside the tasks whose resources are taken, so that they do not hold up a thread."""
        while isinstance(job := super().get_next_job(completed), JobTaskPickle):
            completed = None
            self._waiting.setdefault(self._uses(self.tasks[job.name]), deque()).append(job)
            if ready := self._take_ready():
                return ready
        if isinstance(job, JobHold):
            self.free_proc -= 1
        if ready := self._take_ready():
            return ready
        if job is None and not any(self._waiting.values()):
            return None
        self.free_proc += 1
        return JobHold()

    def _uses(self, task: Any) -> frozenset[str]:
        return self._plan.uses.get(task.meta["id"], frozenset())

    def _take_ready(self) -> Any:
        for resources, jobs in self._waiting.items():
            if jobs and all(self._free[resource] for resource in resources):
                for resource in resources:
                    self._free[resource] -= 1
                self._steps.begin(self.tasks[jobs[0].name].meta["id"])
                return jobs.popleft()
        return None
