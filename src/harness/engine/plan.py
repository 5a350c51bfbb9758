"""The part of the task graph that a selection needs."""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from harness.errors import HarnessError
from harness.kinds.registry import Kinds
from harness.manifest.graph import in_dependency_order
from harness.manifest.project import Project, unmet_condition
from harness.model import Case


class Plan(NamedTuple):
    # Each comes after all that it needs.
    tasks: Mapping[str, Case]
    needs: Mapping[str, tuple[str, ...]]
    # For each task whose `when` does not hold, the path that is missing.
    unmet: Mapping[str, str]
    resources: Mapping[str, int]

    def upstream(self, case: Case) -> list[Case]:
        """All that a task needs, indirectly too."""
        needs = self.needs[case.id]
        return (
            [self.tasks[name] for name in in_dependency_order(needs, self.needs.__getitem__)] if needs else []
        )

    def output_folders(self) -> set[str]:
        return {os.path.dirname(output) or "." for case in self.tasks.values() for output in case.outputs}


def make_plan(project: Project, kinds: Kinds, selected: Iterable[Case]) -> Plan:
    wanted = {case.id: case for case in selected}
    known = {**project.tasks, **wanted}
    needs: dict[str, tuple[str, ...]] = {}
    unmet: dict[str, str] = {}

    def needs_of(name: str) -> tuple[str, ...]:
        case = known[name]
        needs[name] = ()
        if case.skip:
            return ()
        if missing := unmet_condition(project.root, case):
            unmet[name] = missing
            return ()
        contributed = kinds.builds([case])
        for build in contributed.keys() & project.tasks.keys():
            raise HarnessError(
                f"{project.tasks[build].locate()}: the kind '{case.kind}' has its own {build}. Rename this."
            )
        known.update(contributed)
        needs[name] = (*case.needs, *contributed)
        return needs[name]

    order = in_dependency_order(wanted, needs_of)
    return Plan({name: known[name] for name in order}, needs, unmet, project.shared.resources)
