"""Link the builds and cases of all manifests into a `Project`, and run the checks that span files.

Nothing here is cached, because it depends on all the manifests or on which files exist. Besides checking,
linking adds needs: a task that reads another's output (a consumer) needs the task that makes it (its
producer).
"""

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
    """A project's tasks and shared declarations, fully loaded and checked."""

    root: str
    shared: Shared
    # Builds and cases, by id.
    tasks: Mapping[str, Case]
    selectors: Selectors
    # The digest of the bytes of all the manifests.
    digest: str = ""


def unmet_condition(root: str, case: Case) -> str | None:
    """Return the first path in the task's `when` that does not exist, or None if all do."""
    return next((path for path in case.when_exists if not os.path.exists(os.path.join(root, path))), None)


def link(
    root: str, shared: Shared, cases: Sequence[Case], catalog: KindCatalog, problems: Problems
) -> Project:
    """Check the tasks against one another, add the needs that their inputs imply, and return the project.

    If any error has been found, here or in an earlier step, raise them all.
    """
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
    # A kind must never see an invalid case, so after an error none is asked for its builds.
    selectors = Selectors(
        tasks, shared.groups, shared.matrix_builds, lambda: {} if problems.count else catalog.builds(cases)
    )
    selectors.check(problems)
    selectors.check_members(shared.coverage.gate, shared.gate_place, "'gate'", problems)
    problems.raise_if_any()
    return Project(root, shared, tasks, selectors)


def _add_implied_needs(tasks: dict[str, Case], implied: Iterable[tuple[str, str]]) -> None:
    """Make each consumer need each of its producers, unless that would create a cycle."""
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
    """Report an output that two tasks name, since a case that needs one could get the other's file.

    Skipped tasks do not count. Links among the parent directories are resolved.
    """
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
    """Abort loading if one of a key's patterns has too many levels for the recursive glob matcher."""
    for index, pattern in enumerate(patterns):
        if pattern.count("/") > MAX_DEPTH:
            problems.abort(case.locate(key, index), f"the path is over the limit of {MAX_DEPTH} levels")


def _describe(case: Case) -> str:
    return f"{'build' if case.is_build else 'case'} '{case.name}'"


def _check_references(case: Case, tasks: Mapping[str, Case], shared: Shared, problems: Problems) -> None:
    """Report the task's needs and resources that are not declared."""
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
    """A check that every input exists or is produced by some task, which also finds those tasks."""

    def __init__(
        self, root: str, tasks: Mapping[str, Case], configured: Sequence[Case], problems: Problems
    ) -> None:
        self._root = root
        self._problems = problems
        # The id of the task that names each output.
        self._producers = {output: case.id for case in tasks.values() for output in case.outputs}
        self._configured = configured
        self._outputs = PatternSet(self._producers)
        self._sorted_outputs = sorted(self._producers)
        self._has_match_cache: dict[str, bool] = {}
        # For each pattern: the producer of an output that contains it, and the outputs that overlap it.
        self._overlap_cache: dict[str, tuple[list[str], list[str]]] = {}
        # Pairs of a consumer and a task that produces a file in one of its input directories or globs.
        self.implied: set[tuple[str, str]] = set()

    def check(self, case: Case) -> list[str]:
        """Report the task's missing inputs, and return the producers that it must also need.

        What a test runner's case runs (see `built_path`) counts as an input, but may be missing.
        """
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
        """Return the task, if any, whose output or build directory contains all of the pattern.

        Tasks that produce only some of the pattern's files are added to `implied`.
        """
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
            # Several builds may share a directory. Prefer one that the consumer already is or needs.
            enclosing = sorted(owners, key=lambda name: name != consumer.id and name not in consumer.needs)[
                :1
            ]
        # These become needs only where no cycle results: a wide input such as `.` may contain the outputs of
        # tasks that run after the consumer, or beside it.
        self.implied.update((consumer.id, self._producers[output]) for output in overlapping)
        self.implied.update(
            (consumer.id, build.id)
            for build in self._configured
            if could_overlap(pattern, build.settings["build"])
        )
        return enclosing

    def _candidate_outputs(self, pattern: str) -> list[str]:
        """Return the outputs that agree with the pattern up to the first wildcard of either."""
        start = "" if pattern == "." else literal_start(pattern)
        later = map(
            self._sorted_outputs.__getitem__,
            range(bisect_left(self._sorted_outputs, start), len(self._sorted_outputs)),
        )
        below = takewhile(lambda output: output.startswith(start), later)
        above = (path for path in with_parents(start) if path in self._producers)
        return [*below, *self._outputs.globs_starting_like(start), *above]

    def _has_match(self, pattern: str) -> bool:
        """Return whether the pattern matches an existing path, or could match a task's output."""
        if pattern not in self._has_match_cache:
            self._has_match_cache[pattern] = (
                os.path.exists(os.path.join(self._root, pattern))
                or (is_glob(pattern) and bool(Search(self._root, pattern).paths))
                or any(could_overlap(pattern, output) for output in self._candidate_outputs(pattern))
            )
        return self._has_match_cache[pattern]

    def _advice(self, pattern: str) -> str:
        """Suggest a similar name in the same directory."""
        siblings = Search(self._root, os.path.join(os.path.dirname(pattern), "*")).paths
        return suggestion(pattern, siblings[:1000], "Paths are from the project's root.")
