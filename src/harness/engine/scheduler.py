"""Runs a plan on doit's task graph, with a thread for each job, within the limits of its resources."""

import heapq
import threading
from collections import deque
from collections.abc import Sequence
from typing import Any, Protocol

from doit.control import TaskControl
from doit.task import Task

from harness.engine.plan import Plan


class Steps(Protocol):
    """What to do with a task, by id. Only calls of `perform` and `interrupt` overlap with others."""

    def settle(self, name: str) -> bool:
        """Whether the task got its verdict without running."""

    def begin(self, name: str) -> None: ...
    def perform(self, name: str) -> None: ...
    def finish(self, name: str) -> None: ...

    def interrupt(self) -> None:
        """Makes every call of `perform` return soon."""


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
    _Runner(plan, steps, dispatcher.generator).run(min(jobs, len(tasks)))


class _ByRank(list[tuple[int, Any]]):
    """In the place of doit's queue, which takes those that waited for one task in the order of a set."""

    def append(self, node: Any) -> None:
        heapq.heappush(self, (node.task.meta["rank"], node))

    def popleft(self) -> Any:
        return heapq.heappop(self)[1]


class _Runner:
    """doit orders the tasks. Its `file_dep` is not safe, so `Steps` decides which run.

    Each thread fetches its own next task. doit's runner has the main thread do that, and for a quick
    command the two changes of thread cost as much as all the rest.
    """

    def __init__(self, plan: Plan, steps: Steps, nodes: Any) -> None:
        self._plan = plan
        self._steps = steps
        self._nodes = nodes
        self._free = dict(plan.resources)
        # Set aside until their resources are free, so that they do not hold up a thread.
        self._waiting: dict[frozenset[str], deque[Any]] = {}
        self._change = threading.Condition()
        self._running = 0
        self._error: BaseException | None = None
        self._ended = threading.Event()

    def run(self, jobs: int) -> None:
        threads = [threading.Thread(target=self._work, daemon=True) for _ in range(jobs)]
        for thread in threads:
            thread.start()
        try:
            # A signal may go to any thread, but its handler runs only when this one wakes.
            while not self._ended.wait(0.1):
                pass
        finally:
            with self._change:
                self._ended.set()
                self._change.notify_all()
        if self._error:
            # A thread that the exit cut off would leave a file half written.
            self._steps.interrupt()
            for thread in threads:
                thread.join()
            raise self._error

    def _work(self) -> None:
        node = None
        try:
            while node := self._exchange(node):
                self._steps.perform(node.task.meta["id"])
        except BaseException as error:
            self._error = self._error or error
        self._ended.set()

    def _exchange(self, done: Any) -> Any:
        """Hands in a task, and waits for the next. None once all are done."""
        with self._change:
            if done and not self._ended.is_set():
                self._finish(done)
            while not self._ended.is_set():
                if node := self._next(done):
                    self._running += 1
                    self._steps.begin(node.task.meta["id"])
                    return node
                if not self._running:
                    break
                done = None
                self._change.wait()
        return None

    def _finish(self, node: Any) -> None:
        node.run_status = "successful"
        self._steps.finish(node.task.meta["id"])
        self._running -= 1
        for resource in self._uses(node):
            self._free[resource] += 1
        self._change.notify_all()

    def _next(self, done: Any) -> Any:
        while done or not (ready := self._take_ready()):
            try:
                node = self._nodes.send(done)
            except StopIteration:
                node = "hold on"
            if node == "hold on":
                return self._take_ready()
            is_settled = self._steps.settle(node.task.meta["id"])
            node.run_status, done = ("up-to-date", node) if is_settled else ("run", None)
            if not is_settled:
                self._waiting.setdefault(self._uses(node), deque()).append(node)
        return ready

    def _uses(self, node: Any) -> frozenset[str]:
        return self._plan.uses.get(node.task.meta["id"], frozenset())

    def _take_ready(self) -> Any:
        for resources, nodes in self._waiting.items():
            if nodes and all(self._free[resource] for resource in resources):
                for resource in resources:
                    self._free[resource] -= 1
                return nodes.popleft()
        return None
