"""Makes the plan of a run: the selected tasks and all their dependencies, in dependency order."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from harness.engine.build_calls import BuildCalls, TargetRequest, split_into_calls, targets_needed
from harness.errors import HarnessError
from harness.kinds.registry import KindRegistry
from harness.manifest.graph import topological_order
from harness.manifest.project import Project, unmet_condition
from harness.model import Case


class Plan(NamedTuple):
    """The task graph of one run. Tasks are named by their ids."""

    # In dependency order.
    tasks: Mapping[str, Case]
    # Each task's direct dependencies, which must pass for it to run.
    needs: Mapping[str, tuple[str, ...]]
    # For each task whose `when` does not hold, the path that is missing.
    unmet: Mapping[str, str]
    # How many tasks may hold each resource at once.
    resources: Mapping[str, int]
    # The resources of each task that holds any.
    uses: Mapping[str, frozenset[str]]
    # For each call of a configured build, its order-only dependencies: they must end first, but may fail.
    after: Mapping[str, tuple[str, ...]]
    # For each such call, the targets that tasks need from it.
    target_requests: Mapping[str, Sequence[TargetRequest]]
    # The configured builds as the manifests declare them, by name.
    configured: Mapping[str, Case]

    def targets(self, case: Case, call: Case) -> list[str]:
        """Return the targets that a task needs from a call of a configured build."""
        return targets_needed(case, self.configured[call.name])

    def prerequisites(self, name: str) -> tuple[str, ...]:
        """Return the tasks that must have ended before this one starts: its `needs` and its `after`."""
        return self.needs[name] + self.after[name] if name in self.after else self.needs[name]

    def upstream(self, case: Case) -> list[Case]:
        """Return the transitive dependencies of a task, in dependency order."""
        needs = self.needs[case.id]
        return (
            [self.tasks[name] for name in topological_order(needs, self.needs.__getitem__)] if needs else []
        )

    def output_folders(self) -> set[str]:
        """Return the directories that directly hold a declared output or a build directory."""
        outputs = [output for case in self.tasks.values() for output in case.outputs]
        outputs += [build.settings["build"] for build in self.configured.values()]
        return {os.path.dirname(output) or "." for output in outputs}


def make_plan(project: Project, kinds: KindRegistry, selected: Iterable[Case]) -> Plan:
    """Return the plan that runs the selected tasks.

    It adds the builds that kinds contribute, and splits configured builds into calls. A task that will be
    skipped gets no dependencies, so nothing is built for it.
    """
    wanted = {case.id: case for case in selected}
    known = {**project.tasks, **wanted}
    needs: dict[str, tuple[str, ...]] = {}
    unmet: dict[str, str] = {}

    def needs_of(name: str) -> tuple[str, ...]:
        case = known[name]
        needs[name] = ()
        if case.skip:
            return ()
        if case.when_exists and (missing := unmet_condition(project.root, case)):
            unmet[name] = missing
            return ()
        if not kinds.requirements(case).builds:
            needs[name] = tuple(dict.fromkeys(case.needs)) if case.needs else ()
            return needs[name]
        contributed = kinds.builds([case])
        for build in contributed.keys() & project.tasks.keys():
            raise HarnessError(
                f"{project.tasks[build].locate()}: the kind '{case.kind}' has its own {build}. Rename this."
            )
        known.update(contributed)
        needs[name] = tuple(dict.fromkeys([*case.needs, *contributed]))
        return needs[name]

    tasks = {name: known[name] for name in topological_order(wanted, needs_of)}
    configured = {build.name: build for build in project.shared.builds if build.is_configured}
    calls = split_into_calls(tasks, needs, wanted) if configured else BuildCalls(tasks, needs, {}, {})
    # The calls are new tasks with new edges, so sort again.
    if calls.after:
        order = topological_order(tasks, lambda name: (*calls.needs[name], *calls.after.get(name, ())))
        tasks = {name: calls.tasks[name] for name in order}
        unmet |= {
            name: unmet[configured[case.name].id]
            for name, case in tasks.items()
            if case.is_configured and configured[case.name].id in unmet
        }

    # A kind's `exclusive` name acts as a resource of which there is one.
    resources, uses = dict(project.shared.resources), {}
    for name, case in tasks.items():
        exclusive = () if case.skip or name in unmet else kinds.requirements(case).exclusive
        if case.uses or exclusive:
            resources |= dict.fromkeys(exclusive, 1)
            uses[name] = frozenset((*case.uses, *exclusive))
    return Plan(tasks, calls.needs, unmet, resources, uses, calls.after, calls.target_requests, configured)
