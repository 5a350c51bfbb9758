"""All the builds and cases of a project, and the checks that span files."""

import os
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby, islice, takewhile
from operator import itemgetter
from typing import NamedTuple

from harness.deps.globs import (
    PatternSet,
    Search,
    could_overlap,
    is_glob,
    literal_start,
    with_parents,
)
from harness.errors import choices, suggestion
from harness.manifest.builds import (
    built_path,
    check_build_directories,
    redirect_for_coverage,
    resolve_target_needs,
)
from harness.manifest.catalog import KindCatalog
from harness.manifest.graph import Cycle, in_dependency_order
from harness.manifest.nodes import MAX_DEPTH, Problems
from harness.manifest.selection import Selectors
from harness.manifest.shared import Shared
from harness.model import BUILD_PREFIX, Case
from harness_hooks.reachability import reachable


class Project(NamedTuple):
    root: str
    shared: Shared
    # Builds and cases, by id.
    tasks: Mapping[str, Case]
    selectors: Selectors
    # Of the manifests as they are saved.
    digest: str = ""


def unmet_condition(root: str, case: Case) -> str | None:
    """The first path that the case's `when` asks for in vain."""
    return next((path for path in case.when_exists if not os.path.exists(os.path.join(root, path))), None)


def link(
    root: str, shared: Shared, cases: Sequence[Case], catalog: KindCatalog, problems: Problems
) -> Project:
    """Raises every error found so far, if there is any."""
    tasks: dict[str, Case] = {}
    for case in (*shared.builds, *cases):
        if (first := tasks.setdefault(case.id, case)) is not case:
            problems.add(case.locate(), f"duplicate id '{case.id}'", f" It is also at {first.locate()}.")
    configured = [build for build in shared.builds if build.is_configured]
    check_build_directories(configured, problems)
    for case in tasks.values():
        for key, patterns in (("inputs", case.inputs), ("outputs", case.outputs)):
            if patterns:
                check_path_depth(case, key, patterns, problems)
    check_outputs(root, tasks.values(), problems)
    inputs = _InputChecker(root, tasks, configured, problems)
    for case in tasks.values():
        if configured:
            case = resolve_target_needs(case, tasks)
            case = redirect_for_coverage(case, configured, root, problems) if case.coverage_flags else case
        if case.needs or case.uses:
            _check_references(case, tasks, shared, problems)
        producers = inputs.check(case)
        tasks[case.id] = replace(case, needs=(*case.needs, *producers)) if producers else case
    _add_implied_needs(tasks, inputs.implied)
    dependents = [name for name, case in tasks.items() if case.needs]
    try:
        in_dependency_order(dependents, lambda name: [need for need in tasks[name].needs if need in tasks])
    except Cycle as cycle:
        problems.add(tasks[cycle.names[0]].locate("needs"), f"a cycle of needs: {cycle}")
    # Kinds must never see a case that is invalid.
    selectors = Selectors(
        tasks, shared.groups, shared.matrix_builds, lambda: {} if problems.count else catalog.builds(cases)
    )
    selectors.check(problems)
    selectors.check_members(shared.coverage.gate, shared.gate_place, "'gate'", problems)
    problems.raise_if_any()
    return Project(root, shared, tasks, selectors)


def _add_implied_needs(tasks: dict[str, Case], implied: Iterable[tuple[str, str]]) -> None:
    """Have each reader need each maker, unless the maker has to wait for the reader."""
    order = {name: position for position, name in enumerate(tasks)} if implied else {}
    # Where two tasks read each other's outputs, the one that is declared first runs first.
    ordered = sorted(implied, key=lambda pair: (-order[pair[0]], order[pair[1]]))
    for consumer, pairs in groupby(ordered, itemgetter(0)):
        needs = dict.fromkeys(tasks[consumer].needs)
        for _, producer in pairs:
            if consumer not in reachable([producer], lambda name: tasks[name].needs if name in tasks else ()):
                needs[producer] = None
        tasks[consumer] = replace(tasks[consumer], needs=tuple(needs))


def check_outputs(root: str, tasks: Iterable[Case], problems: Problems) -> None:
    """Refuse an output that two tasks name: a case that needs the one could be given the other's."""
    producers, real = dict[str, Case](), cache(os.path.realpath)
    for case in tasks:
        if not case.outputs or case.skip or unmet_condition(root, case):
            continue
        for index, output in enumerate(case.outputs):
            directory, name = os.path.split(os.path.join(root, output).rstrip("/"))
            first = producers.setdefault(os.path.normpath(os.path.join(real(directory), name)), case)
            if first is not case:
                message = f"{first.id} and {case.id} both have the output '{output}'"
                advice = f" The other is at {first.locate('outputs')}. Give each a path of its own."
                problems.add(case.locate("outputs", index), message, advice)


def check_path_depth(case: Case, key: str, patterns: Sequence[str], problems: Problems) -> None:
    for index, pattern in enumerate(patterns):
        if pattern.count("/") > MAX_DEPTH:
            problems.abort(case.locate(key, index), f"the path is over the limit of {MAX_DEPTH} levels")


def _describe(case: Case) -> str:
    return f"{'build' if case.is_build else 'case'} '{case.name}'"


def _check_references(case: Case, tasks: Mapping[str, Case], shared: Shared, problems: Problems) -> None:
    for index, need in enumerate(case.needs):
        if need not in tasks:
            name = need.removeprefix(BUILD_PREFIX)
            known = (each.removeprefix(BUILD_PREFIX) for each in tasks)
            otherwise = "It takes builds, BUILD:TARGET for a target of a build, and full ids of cases."
            advice = partial(suggestion, name, known, otherwise)
            problems.add_unknown_name(
                case.locate("needs", index), f"unknown need '{name}'", advice, _describe(case)
            )
    for index, name in enumerate(case.uses):
        if name not in shared.resources:
            advice = partial(choices, name, shared.resources)
            problems.add_unknown_name(
                case.locate("uses", index), f"unknown resource '{name}'", advice, _describe(case)
            )


class _InputChecker:
    """Checks that every input is there or is made by something."""

    def __init__(
        self, root: str, tasks: Mapping[str, Case], configured: Sequence[Case], problems: Problems
    ) -> None:
        self._root = root
        self._problems = problems
        self._producers = {output: case.id for case in tasks.values() for output in case.outputs}
        self._configured = configured
        self._outputs = PatternSet(self._producers)
        self._sorted_outputs = sorted(self._producers)
        self._has_match_cache: dict[str, bool] = {}
        self._overlap_cache: dict[str, tuple[list[str], list[str]]] = {}
        # Each reader, with a task that makes a file in one of its input folders or globs.
        self.implied: set[tuple[str, str]] = set()

    def check(self, case: Case) -> list[str]:
        """Returns the tasks that make one of the case's inputs and are not yet among its needs."""
        built = built_path(case, self._root)
        producers = self._find_producers(built, case) if built else []
        for index, pattern in enumerate(case.inputs or ()):
            if found := self._find_producers(pattern, case):
                producers += found
            elif not self._has_match(pattern) and not case.skip and not unmet_condition(self._root, case):
                message = f"the input '{pattern}' matches nothing, and nothing makes it"
                self._problems.add_unknown_name(
                    case.locate("inputs", index), message, partial(self._advice, pattern), _describe(case)
                )
        return [
            producer
            for producer in dict.fromkeys(producers)
            if producer != case.id and producer not in case.needs
        ]

    def _find_producers(self, pattern: str, consumer: Case) -> list[str]:
        """Return the tasks whose output holds the pattern, and those that make a file which it stands for."""
        if not self._producers and not self._configured:
            return []
        if pattern not in self._overlap_cache:
            outputs = list(islice(self._outputs.around(pattern), 1))
            overlapping = [
                output for output in self._candidate_outputs(pattern) if could_overlap(pattern, output)
            ]
            self._overlap_cache[pattern] = [self._producers[path] for path in outputs], overlapping
        enclosing, overlapping = self._overlap_cache[pattern]
        if not enclosing:
            owners = [
                build.id for build in self._configured if build.settings["build"] in with_parents(pattern)
            ]
            enclosing = sorted(owners, key=lambda name: name != consumer.id and name not in consumer.needs)[
                :1
            ]
        # A wide input such as `.` may hold the outputs of tasks that come after the reader, or beside it.
        self.implied.update((consumer.id, self._producers[output]) for output in overlapping)
        self.implied.update(
            (consumer.id, build.id)
            for build in self._configured
            if could_overlap(pattern, build.settings["build"])
        )
        return enclosing

    def _candidate_outputs(self, pattern: str) -> list[str]:
        """Return the outputs that agree with the pattern as far as neither has a wildcard."""
        start = "" if pattern == "." else literal_start(pattern)
        later = map(
            self._sorted_outputs.__getitem__,
            range(bisect_left(self._sorted_outputs, start), len(self._sorted_outputs)),
        )
        below = takewhile(lambda output: output.startswith(start), later)
        above = (path for path in with_parents(start) if path in self._producers)
        return [*below, *self._outputs.globs_starting_like(start), *above]

    def _has_match(self, pattern: str) -> bool:
        if pattern not in self._has_match_cache:
            self._has_match_cache[pattern] = (
                os.path.exists(os.path.join(self._root, pattern))
                or (is_glob(pattern) and bool(Search(self._root, pattern).paths))
                or any(could_overlap(pattern, output) for output in self._candidate_outputs(pattern))
            )
        return self._has_match_cache[pattern]

    def _advice(self, pattern: str) -> str:
        siblings = Search(self._root, os.path.join(os.path.dirname(pattern), "*")).paths
        return suggestion(pattern, siblings[:1000], "Paths are from the project's root.")
