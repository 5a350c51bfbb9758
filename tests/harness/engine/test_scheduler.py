"""The scheduler keeps to dependencies, resources and `-j`, on random graphs."""

import threading
import time
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.engine.plan import Plan
from harness.engine.scheduler import schedule
from harness.model import Case

RESOURCES = {"board": 1, "licence": 2}
TASK = st.tuples(
    st.sets(st.integers(0, 11), max_size=3), st.sets(st.sampled_from(list(RESOURCES))), st.booleans()
)


class Recorder:
    def __init__(self, plan, cached, jobs):
        self.plan = plan
        self.cached = cached
        self.jobs = jobs
        self.running = set()
        self.performed = []
        self.done = []

    def resolve(self, name):
        assert set(self.plan.needs[name]) <= set(self.done)
        if name in self.cached:
            self.done.append(name)
        return name in self.cached

    def begin(self, name):
        self.running.add(name)
        assert len(self.running) <= self.jobs
        held = Counter(resource for each in self.running for resource in self.plan.tasks[each].uses)
        assert held <= Counter(RESOURCES)

    def perform(self, name):
        self.performed.append(name)

    def finish(self, name):
        self.running.remove(name)
        self.done.append(name)


@pytest.mark.slow
@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(TASK, min_size=1, max_size=12), st.integers(1, 4))
def test_each_task_is_done_once_after_its_needs_and_within_the_limits(drawn, jobs):
    tasks, needs, cached = {}, {}, set()
    for index, (earlier, uses, is_cached) in enumerate(drawn):
        name = f"s:*={index}"
        tasks[name] = Case(name, "command", {}, uses=tuple(uses))
        needs[name] = tuple(f"s:*={each}" for each in earlier if each < index)
        if is_cached:
            cached.add(name)
    uses = {name: frozenset(case.uses) for name, case in tasks.items()}
    plan = Plan(tasks, needs, {}, RESOURCES, uses, {}, {}, {})
    recorder = Recorder(plan, cached, jobs)
    schedule(plan, list(tasks)[::-1], recorder, jobs)
    assert sorted(recorder.done) == sorted(tasks)
    assert sorted(recorder.performed) == sorted(tasks.keys() - cached)


def test_an_error_stops_the_other_tasks_and_lets_them_tidy_up():
    class Failing(Recorder):
        started, stopped = threading.Event(), threading.Event()

        def perform(self, name):
            if name == "s:bad":
                self.started.wait()
                raise OSError("full")
            self.started.set()
            if self.stopped.wait(30):
                time.sleep(0.05)
                self.performed.append(name)

        def interrupt(self):
            self.stopped.set()

    tasks = {name: Case(name, "command", {}) for name in ("s:slow", "s:bad", "s:later")}
    plan = Plan(tasks, dict.fromkeys(tasks, ()), {}, {}, {}, {}, {}, {})
    steps = Failing(plan, set(), 2)
    with pytest.raises(OSError, match="full"):
        schedule(plan, list(tasks), steps, 2)
    assert (steps.performed, steps.done) == (["s:slow"], [])
