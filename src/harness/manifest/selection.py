"""Find the builds and cases that a selector stands for.

A selector is tried as each of these in turn:

1. A group, whose members are selectors too.
2. A task's id.
3. A suite, with the suites below it: `st` includes `st:backend`.
4. `build:NAME` for all the builds of a matrix, or `build:` and a glob.
5. A case's name without its suite, with or without its matrix and variant suffixes.
6. A glob over the ids, suites and names of cases, or the word `build` for all builds.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cached_property, partial
from itertools import groupby
from operator import attrgetter

from harness.deps.globs import is_glob
from harness.errors import HarnessError, suggestion
from harness.manifest.graph import CycleError, topological_order
from harness.manifest.nodes import Problems
from harness.manifest.shared import Group, MatrixBuilds
from harness.model import BUILD_PREFIX, Case


def _prefixes(suite: str) -> Iterator[str]:
    """Yield a suite and each suite above it: `a:b`, then `a`."""
    while suite:
        yield suite
        suite = suite.rpartition(":")[0]


class Selectors:
    """An index of a project's tasks by the names that select them.

    `kind_builds` returns the builds that kinds contribute. It asks the kind of every case, so it is called
    only when a selector names builds.
    """

    def __init__(
        self,
        tasks: Mapping[str, Case],
        groups: Mapping[str, Group],
        matrix_builds: MatrixBuilds,
        kind_builds: Callable[[], Mapping[str, Case]],
    ) -> None:
        self._tasks = tasks
        self._groups = groups
        self._matrix_builds = matrix_builds
        self._kind_builds = kind_builds
        # The cases of each suite, with those of the suites below it.
        self.suites: dict[str, list[Case]] = {}
        for suite, group in groupby(tasks.values(), attrgetter("suite")):
            cases = list(group)
            for prefix in _prefixes(suite):
                self.suites.setdefault(prefix, []).extend(cases)

    @cached_property
    def builds(self) -> dict[str, Case]:
        """All builds by id, those that kinds contribute included."""
        return {name: case for name, case in self._tasks.items() if case.is_build} | dict(self._kind_builds())

    @cached_property
    def _by_bare_name(self) -> dict[str, list[Case]]:
        index: dict[str, list[Case]] = {}
        for case in self._tasks.values():
            if not case.is_build:
                for name in {case.name, case.id.rpartition(":")[2]}:
                    index.setdefault(name, []).append(case)
        return index

    def select(self, selector: str) -> list[Case]:
        """Return the tasks that a selector stands for, or raise `HarnessError` if there are none."""
        found = self.find(selector)
        if not found:
            raise HarnessError(f"the selector '{selector}' matches nothing.{self._advice(selector)}")
        return found

    def find(self, selector: str) -> list[Case]:
        """Return the tasks that a selector stands for, if any. A group may give a task more than once."""
        reached = topological_order([selector], self._members)
        return [case for name in reached if name not in self._groups for case in self._match(name)]

    def check(self, problems: Problems) -> None:
        """Report names that would be ambiguous, group members that match nothing, and cycles of groups."""
        for name in self.suites.keys() & self._tasks.keys():
            problems.add(
                self._tasks[name].locate(), f"the id '{name}' is also a suite", " Rename one of them."
            )
        for name, group in self._groups.items():
            if name in self._tasks or name in self.suites:
                problems.add(
                    group.place, f"the group '{name}' hides a suite or a case", " Rename one of them."
                )
            self.check_members(group.members, group.place, f"group '{name}'", problems)
        try:
            topological_order(self._groups, self._members)
        except CycleError as cycle:
            problems.add(self._groups[cycle.names[0]].place, f"a cycle of groups: {cycle}")

    def check_members(self, members: Iterable[str], place: str, context: str, problems: Problems) -> None:
        """Report each of these selectors that matches nothing."""
        for member in members:
            # After an error, the builds that kinds contribute are unknown.
            cannot_check = problems.count and member.startswith(BUILD_PREFIX)
            if member not in self._groups and not cannot_check and not self._match(member):
                problems.add_unknown_name(
                    place, f"the selector '{member}' matches nothing", partial(self._advice, member), context
                )

    def _members(self, name: str) -> tuple[str, ...]:
        return self._groups[name].members if name in self._groups else ()

    def _match(self, selector: str) -> list[Case]:
        """Return the tasks for a selector that is not a group."""
        if selector in self._tasks:
            return [self._tasks[selector]]
        if selector in self.suites:
            return self.suites[selector]
        if selector.startswith(BUILD_PREFIX):
            if members := self._matrix_builds.get(selector.removeprefix(BUILD_PREFIX)):
                return [self._tasks[BUILD_PREFIX + name] for name in members]
            return [case for name, case in self.builds.items() if fnmatchcase(name, selector)]
        if selector in self._by_bare_name:
            return self._by_bare_name[selector]
        if not is_glob(selector):
            return list(self.builds.values()) if f"{selector}:" == BUILD_PREFIX else []
        return [
            case
            for case in self._tasks.values()
            if not case.is_build
            and any(fnmatchcase(name, selector) for name in (case.id, case.suite, case.id.rpartition(":")[2]))
        ]

    def _advice(self, selector: str) -> str:
        known = [*self._groups, *self.suites, *self._tasks, *self._by_bare_name]
        return suggestion(selector, known, "`harness list` prints every case.")
