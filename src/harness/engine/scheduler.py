"""Runs tasks on a pool of threads, in dependency order and within the limits of their resources.

doit's graph says which tasks are ready. It is not asked which are up to date, because its `file_dep` check is
not safe: `Steps.resolve` decides that.
"""

import threading
from collections import deque
from collections.abc import Sequence
from typing import Protocol

from harness.engine.doit_adapter import TaskGraph
from harness.engine.plan import Plan


class Steps(Protocol):
    """What the scheduler does with a task, by id. Only `perform` and `interrupt` overlap with other calls."""

    def resolve(self, name: str) -> bool:
        """Try to give a task that is ready its result without running it, and return whether that worked."""

    def begin(self, name: str) -> None:
        """Note that a task has got a thread and its resources."""

    def perform(self, name: str) -> None:
        """Run a task. The scheduler's lock is not held."""

    def finish(self, name: str) -> None:
        """Record the result of a task that has run."""

    def interrupt(self) -> None:
        """Make every call of `perform` return soon."""


def schedule(plan: Plan, names: Sequence[str], steps: Steps, jobs: int) -> None:
    """Run the named tasks on up to `jobs` threads, and return when all are done.

    Of the tasks that are ready, the first in `names` goes first. A prerequisite that is not named must be
    done already. An exception in one task interrupts the others, and is raised once they have stopped.
    """
    pending = set(names)
    graph = TaskGraph(
        {name: [each for each in plan.prerequisites(name) if each in pending] for name in names}
    )
    _Runner(plan, steps, graph).run(min(jobs, len(names)))


class _Runner:
    """A pool of threads, each of which fetches its own next task.

    doit's runner has the main thread hand tasks out, and for a quick command those two thread switches cost
    as much as all the rest.
    """

    def __init__(self, plan: Plan, steps: Steps, graph: TaskGraph) -> None:
        self._plan = plan
        self._steps = steps
        self._graph = graph
        self._free = dict(plan.resources)
        # Ready tasks, by the resources that they use. They wait here so that they do not hold up a thread.
        self._waiting: dict[frozenset[str], deque[str]] = {}
        # It guards the graph, the resources, and every call of `Steps` but `perform` and `interrupt`.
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
            # Wait for the other threads, since exiting under them could leave a file half written.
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
        """Finish the task `done`, if there is one, and wait for the next. Return None once all are done."""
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
            # A task that is resolved without running is reported to the graph on the next turn.
            done = name if self._steps.resolve(name) else None
            if not done:
                self._waiting.setdefault(self._uses(name), deque()).append(name)
        return ready

    def _uses(self, name: str) -> frozenset[str]:
        return self._plan.uses.get(name, frozenset())

    def _take_ready(self) -> str | None:
        """Take a waiting task whose resources are all free, and reserve them."""
        for resources, names in self._waiting.items():
            if names and all(self._free[resource] for resource in resources):
                for resource in resources:
                    self._free[resource] -= 1
                return names.popleft()
        return None
