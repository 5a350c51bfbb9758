"""Compiles a kernel case with our own compiler, and checks what it expects of the kernels and their C."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from harness import check_text
from kernels.check.checker import Checker, CheckSpec
from kernels.driver.planning import make_plan
from kernels.driver.testing.first_wrong import first_wrong_value
from kernels.driver.testing.interfaces import CheckFailure, Judge, T, Workspace
from kernels.driver.testing.judge import CheckResult, check_plan
from kernels.driver.testing.settings import (
    CaseGraph,
    KernelCase,
    SizesEntry,
    generate_program,
    locating_errors,
)
from kernels.runtime.execute import Launcher
from kernels.runtime.plan import Launch, Plan, as_data, kernel_name
from kernels.runtime.trace import Trace
from kernels.schedule.group import Group


class NativeCase:
    """Implements `interfaces.CompiledCase`. Making one generates the C and compiles it."""

    def __init__(self, case: KernelCase, case_graph: CaseGraph, workspace: Workspace) -> None:
        self._case, self._case_graph, self._workspace = case, case_graph, workspace
        self._program = program = generate_program(case, workspace.root, case_graph)
        self._sources = [kernel.source.text for kernel in program.kernels]
        self._plans: list[Plan] = []
        self.summary = {"target": program.device.name, "kernels": len(program.kernels)}
        workspace.attach("graph", "graph.txt", f"{program.graph}\n\n{program.fused!r}\n")
        for number, source in enumerate(self._sources):
            label = "source" if len(self._sources) == 1 else f"source {number}"
            workspace.attach(label, f"{kernel_name(number)}.c", source)
        self._launcher: Launcher = workspace.build(program)

    def prepare(self, entry: SizesEntry) -> Judge:
        self._check_structure(entry.spec.expect)
        with locating_errors(self._case, *entry.path):
            plan = make_plan(self._program, entry.spec.sizes, entry.tiling, self._time)
        self._plans.append(plan)

        def run(checker: Checker, spec: CheckSpec, trace: Trace | None) -> CheckResult:
            result = check_plan(checker, plan, self._launcher, spec, trace)
            if (inputs := result.failing_inputs) is not None:
                result.problems.extend(first_wrong_value(self._program, plan, self._launcher, inputs, spec))
            return result

        return run

    def cached_verdict(self, run_all: Callable[[], T]) -> T:
        def key() -> list[Any]:
            case = self._case
            return [case.id, case.settings, self._sources, as_data(self._plans), self._model_digest()]

        return self._workspace.cached("run", key, run_all, verdict=True)

    def close(self) -> None:
        """Do nothing, since our kernels run in this process."""

    def _model_digest(self) -> str:
        """Digest a model and its graph, since the importers' code is not in a verdict's key."""
        if "model" not in self._case.settings:
            return ""
        model, graph = self._case_graph.model, self._case_graph.graph
        return hashlib.sha256(
            (model.proto.SerializeToString() if model else b"") + str(graph).encode()
        ).hexdigest()

    def _time(self, launches: Sequence[Launch]) -> list[int]:
        device, launcher = self._program.device, self._launcher
        return self._workspace.cached(
            "measure", lambda: as_data([device, launches]), lambda: launcher.time(launches)
        )

    def _check_structure(self, expect: Mapping[str, Any]) -> None:
        """Check the expected number of kernels, their groups and their C."""
        groups, workspace = self._program.fused.groups, self._workspace
        problems = []
        if expect.get("kernels", len(groups)) != len(groups):
            members = [group.members for group in groups]
            problems.append(f"expected {expect['kernels']} kernel(s), but there are {len(groups)}: {members}")
        if "groups" in expect:
            problems += _wrong_groups(groups, expect["groups"])
        source, expected = "\n".join(self._sources), expect.get("source", {})
        problems += check_text(source, expected, label="the C", root=workspace.root, update=workspace.update)
        if problems:
            raise CheckFailure(problems)


def _wrong_groups(groups: Sequence[Group], expected: Sequence[Any]) -> list[str]:
    """Return how the kernels differ from `expect.groups`.

    An expected group is a list of its members, or a mapping that may also give its inputs and outputs.
    """
    wanted = [each if isinstance(each, Mapping) else {"members": each} for each in expected]
    actual = {tuple(sorted(group.members)): group for group in groups}
    if sorted(actual) != sorted(tuple(sorted(each["members"])) for each in wanted):
        members = [each["members"] for each in wanted]
        return [f"expected the groups {members}, but they are {[group.members for group in groups]}"]
    found = [(each, actual[tuple(sorted(each["members"]))]) for each in wanted]
    return [
        f"expected the {key} of {group.members} to be {names}, but they are {getattr(group, key)}"
        for each, group in found
        for key, names in each.items()
        if sorted(names) != sorted(getattr(group, key))
    ]
