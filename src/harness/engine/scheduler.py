"""Runs a plan on doit's task graph, with a thread for each job, within the limits of its resources."""

import threading
from collections import deque
from collections.abc import Sequence
from typing import Protocol

from harness.engine.doit_adapter import TaskGraph
from harness.engine.plan import Plan


class Steps(Protocol):
    """What to do with a task, by id. Only calls of `perform` and `interrupt` overlap with others."""

    def resolve(self, name: str) -> bool:
        """Whether the task got its verdict without running."""

    def begin(self, name: str) -> None: ...
    def perform(self, name: str) -> None: ...
    def finish(self, name: str) -> None: ...

    def interrupt(self) -> None:
        """Makes every call of `perform` return soon."""


def schedule(plan: Plan, names: Sequence[str], steps: Steps, jobs: int) -> None:
    """Of the tasks that are ready, the first in `names` goes first. Any that are not named must be done."""
    pending = set(names)
    graph = TaskGraph(
        {name: [each for each in plan.prerequisites(name) if each in pending] for name in names}
    )
    _Runner(plan, steps, graph).run(min(jobs, len(names)))


class _Runner:
    """doit orders the tasks. Its `file_dep` is not safe, so `Steps` decides which run.

    Each thread fetches its own next task. doit's runner has the main thread do that, and for a quick
    command the two changes of thread cost as much as all the rest.
    """

    def __init__(self, plan: Plan, steps: Steps, graph: TaskGraph) -> None:
        self._plan = plan
        self._steps = steps
        self._graph = graph
        self._free = dict(plan.resources)
        # Set aside until their resources are free, so that they do not hold up a thread.
        self._waiting: dict[frozenset[str], deque[str]] = {}
        self._change = threading.Condition()
        self._running = 0
        self._error: BaseException | None = None
        self._ended = threading.Event()

    def run(self, jobs: int) -> None:
        threads = [threading.Thread(target=self._thread_loop, daemon=True) for _ in range(jobs)]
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

    def _thread_loop(self) -> None:
        name = None
        try:
            while name := self._finish_and_take_next(name):
                self._steps.perform(name)
        except BaseException as error:
            self._error = self._error or error
        self._ended.set()

    def _finish_and_take_next(self, done: str | None) -> str | None:
        """Hands in a task, and waits for the next. None once all are done."""
        with self._change:
            if done and not self._ended.is_set():
                self._finish(done)
            while not self._ended.is_set():
                if name := self._next(done):
                    self._running += 1
                    self._steps.begin(name)
                    return name
                if not self._running:
                    break
                done = None
                self._change.wait()
        return None

    def _finish(self, name: str) -> None:
        self._steps.finish(name)
        self._running -= 1
        for resource in self._uses(name):
            self._free[resource] += 1
        self._change.notify_all()

    def _next(self, done: str | None) -> str | None:
        """Tell the graph that `done` has finished, and return a task whose resources are free, if any is."""
        while done or not (ready := self._take_ready()):
            name = self._graph.next(done)
            if name is None:
                return self._take_ready()
            done = name if self._steps.resolve(name) else None
            if not done:
                self._waiting.setdefault(self._uses(name), deque()).append(name)
        return ready

    def _uses(self, name: str) -> frozenset[str]:
        return self._plan.uses.get(name, frozenset())

    def _take_ready(self) -> str | None:
        for resources, names in self._waiting.items():
            if names and all(self._free[resource] for resource in resources):
                for resource in resources:
                    self._free[resource] -= 1
                return names.popleft()
        return None
