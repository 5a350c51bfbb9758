"""Link the builds and cases of all manifests into a `Project`, and run the checks that span files.

Nothing here is cached, because it depends on all the manifests or on which files exist. Besides checking,
linking adds needs: a task that reads another's output (a consumer) needs the task that makes it (its
producer).
"""

import json
import os
import zlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby, islice, takewhile
from operator import itemgetter
from typing import Any, NamedTuple

from harness.deps.globs import GlobSearch, PatternSet, could_overlap, is_glob, literal_start, with_parents
from harness.errors import suggestion, suggestion_or_list
from harness.layout import INVALID_ID_CHARACTER, OWN_PATHS, STATE, relative
from harness.manifest.graph import CycleError, topological_order
from harness.manifest.nodes import MAX_DEPTH, Problems
from harness.manifest.selection import Selectors
from harness.manifest.shared import KindCatalog, Shared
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
    _check_build_directories(configured, problems)
    for case in tasks.values():
        if case.inputs or case.outputs:
            _check_path_depth(case, "inputs", case.inputs or (), problems)
            _check_path_depth(case, "outputs", case.outputs, problems)
    _check_outputs(root, tasks.values(), problems)
    inputs = _InputChecker(root, tasks, configured, problems)

    @cache
    def built_keys(kind: str) -> Sequence[str]:
        # After an error, a case's kind or its settings may be invalid.
        return () if problems.count or kind.startswith(BUILD_PREFIX) else getattr(catalog[kind], "built", ())

    for case in tasks.values():
        if configured:
            case = _resolve_target_needs(case, tasks)
            if case.coverage_flags:
                case = _redirect_for_coverage(case, built_keys(case.kind), configured, root, problems)
        if case.needs or case.uses:
            _check_references(case, tasks, shared, problems)
        keys = built_keys(case.kind)
        producers = inputs.check(case, keys) if case.inputs or (keys and inputs.has_producers) else ()
        tasks[case.id] = replace(case, needs=(*case.needs, *producers)) if producers else case
    _add_implied_needs(tasks, inputs.implied)
    dependents = [name for name, case in tasks.items() if case.needs]
    try:
        topological_order(dependents, lambda name: [need for need in tasks[name].needs if need in tasks])
    except CycleError as cycle:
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


def _check_outputs(root: str, tasks: Iterable[Case], problems: Problems) -> None:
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


def _check_path_depth(case: Case, key: str, patterns: Sequence[str], problems: Problems) -> None:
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
            advice = partial(suggestion_or_list, name, shared.resources)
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
        self.has_producers = bool(self._producers or configured)
        self._outputs = PatternSet(self._producers)
        self._sorted_outputs = sorted(self._producers)
        self._has_match_cache: dict[str, bool] = {}
        # For each pattern: the producer of an output that contains it, and the outputs that overlap it.
        self._overlap_cache: dict[str, tuple[list[str], list[str]]] = {}
        # Pairs of a consumer and a task that produces a file in one of its input directories or globs.
        self.implied: set[tuple[str, str]] = set()

    def check(self, case: Case, built_keys: Sequence[str]) -> list[str]:
        """Report the task's missing inputs, and return the producers that it must also need.

        The paths under `built_keys`, which is its kind's `built`, count as inputs, but may be missing.
        """
        producers: list[str] = []
        for key in built_keys:
            for path in _paths_at(case.settings, key):
                producers += self._find_producers(relative(self._root, path), case)
        for index, pattern in enumerate(case.inputs or ()):
            if found := self._find_producers(pattern, case):
                producers += found
            elif not self._has_match(pattern) and not case.skip and not unmet_condition(self._root, case):
                message = f"the input '{pattern}' matches nothing, and nothing makes it"
                self._problems.add_unknown_name(
                    case.locate("inputs", index), message, partial(self._advice, pattern), _describe(case)
                )
        return producers and [
            producer
            for producer in dict.fromkeys(producers)
            if producer != case.id and producer not in case.needs
        ]

    def _find_producers(self, pattern: str, consumer: Case) -> list[str]:
        """Return the task, if any, whose output or build directory contains all of the pattern.

        Tasks that produce only some of the pattern's files are added to `implied`.
        """
        if not self.has_producers:
            return []
        if pattern not in self._overlap_cache:
            outputs = list(islice(self._outputs.covering(pattern), 1))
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
                or (is_glob(pattern) and bool(GlobSearch(self._root, pattern).paths))
                or any(could_overlap(pattern, output) for output in self._candidate_outputs(pattern))
            )
        return self._has_match_cache[pattern]

    def _advice(self, pattern: str) -> str:
        """Suggest a similar name in the same directory."""
        siblings = GlobSearch(self._root, os.path.join(os.path.dirname(pattern), "*")).paths
        return suggestion(pattern, siblings[:1000], "Paths are from the project's root.")


def instrumented_directory(plain: str) -> str:
    """Return the directory that a build uses under --cov, given its plain one.

    It lies beside the plain one, so that relative paths out of it stay valid. The exception is `build`, whose
    instrumented directory is `build/cov`.
    """
    return f"{plain}/cov" if plain == os.path.dirname(STATE) else f"{plain}-cov"


def _check_build_directories(builds: Iterable[Case], problems: Problems) -> None:
    """Report each configured build whose directory is unsafe or is shared with a different build.

    A directory is unsafe if it contains the sources or lies among the harness's own files.
    """
    first: dict[str, Case] = {}
    for build in builds:
        directory, source = build.settings["plain"], build.settings["source"]
        other, system = first.setdefault(directory, build), build.kind.removeprefix(BUILD_PREFIX)
        if (source + "/").startswith(directory + "/") or directory == ".":
            message = f"the build directory '{directory}' holds the sources"
            problems.add(
                build.locate(system, "build"), message, f" Choose another, such as build/{build.name}."
            )
        if own := next((path for path in OWN_PATHS if f"{directory}/".startswith(f"{path}/")), None):
            message = f"the build directory '{directory}' is in {own}, which is the harness's own"
            problems.add(build.locate(system, "build"), message, " Choose another.")
        # Builds that share a directory may differ only in their targets.
        for key in (system, *sorted({*build.settings, *other.settings} - {"build", "targets"})):
            is_other_system = key == system and build.kind != other.kind
            if is_other_system or (build.settings.get(key) or None) != (other.settings.get(key) or None):
                message = (
                    f"the builds '{other.name}' and '{build.name}' share {directory}, but differ in '{key}'"
                )
                problems.add(
                    build.locate(system, key),
                    message,
                    f" Make it as at {other.locate()}, or use two directories.",
                )


def _resolve_target_needs(case: Case, tasks: Mapping[str, Case]) -> Case:
    """Return the case with each need of `BUILD:TARGET` split into a need of the build and a target.

    A need of a whole configured build gets the empty target.
    """
    needs, targets = [], []
    for need in case.needs:
        name, _, target = need.removeprefix(BUILD_PREFIX).partition(":")
        build = tasks.get(BUILD_PREFIX + name)
        is_target = build is not None and build.is_configured and (need == build.id or need not in tasks)
        needs.append(BUILD_PREFIX + name if is_target else need)
        if is_target:
            targets.append((needs[-1], target))
    return replace(case, needs=tuple(needs), targets=tuple(targets)) if targets else case


def _paths_at(settings: Any, key: str) -> Sequence[str]:
    """Return the path or the paths under a key, which has dots in it if it is nested."""
    for name in key.split("."):
        if (settings := settings.get(name)) is None:
            return ()
    return [settings] if isinstance(settings, str) else list(settings)


def _with_paths_changed(settings: Any, names: Sequence[str], change: Callable[[str], str]) -> Any:
    """Return settings with `change` applied to each path under the nested keys `names`."""
    if not names:
        return change(settings) if isinstance(settings, str) else list(map(change, settings))
    if names[0] not in settings:
        return settings
    return {**settings, names[0]: _with_paths_changed(settings[names[0]], names[1:], change)}


def _instrumented_path(build: Case, root: str, written: str) -> str:
    """Return a path as it is, or moved out of a build's plain directory into its instrumented one."""
    plain, instrumented, path = (
        build.settings["plain"],
        build.settings["build"],
        relative(root, written) + "/",
    )
    if path.startswith(plain + "/") and not path.startswith(instrumented + "/"):
        return f"{instrumented}{path.removeprefix(plain)[:-1]}"
    return written


def _redirect_for_coverage(
    case: Case, built_keys: Sequence[str], builds: Iterable[Case], root: str, problems: Problems
) -> Case:
    """Return the case with the paths under `built_keys` moved into the instrumented build directory.

    Under --cov nothing keeps a plain directory up to date, so no case may run what is in it. A case that
    needs a build and names its plain directory in any other way is reported.
    """
    for build in builds:
        plain, move = build.settings["plain"], partial(_instrumented_path, build, root)
        for key in built_keys:
            case = replace(case, settings=_with_paths_changed(case.settings, key.split("."), move))
        # As JSON, all of its strings can be searched at once. In it a path ends in /, a quote, a space or a
        # colon.
        written = json.dumps(
            [case.settings, case.env, case.prepend, case.cwd, case.tools], ensure_ascii=False
        )
        is_named = any(plain + end in written for end in '/" :') and not STATE.startswith(plain + "/")
        if is_named and build.id in case.needs:
            advice = f" Write ${{{{ builds.{build.name}.dir }}}} instead."
            problems.add(case.locate(), f"{case.id} names {plain}, which is not built under --cov", advice)
    return case


def expand_per_file(root: str, cases: list[Case], catalog: KindCatalog, problems: Problems) -> list[Case]:
    """Return the cases, with each one whose kind has `per_file` replaced by a case for each file.

    A need of a replaced case becomes a need of all its replacements.
    """
    kinds = {case.kind for case in cases}
    per_file = {kind: key_and_suffix for kind in kinds if (key_and_suffix := catalog.per_file(kind))}
    # After an error, a case's settings may be invalid.
    if not per_file or problems.count:
        return cases
    expanded: list[Case] = []
    ids: dict[str, list[str]] = {}
    for case in cases:
        own = _per_file_cases(root, case, *per_file[case.kind], problems) if case.kind in per_file else [case]
        expanded += own
        ids[case.id] = [each.id for each in own]
    for index, case in enumerate(expanded):
        if case.needs:
            needs = tuple(each for need in case.needs for each in ids.get(need, [need]))
            expanded[index] = replace(case, needs=needs)
    return expanded


def _per_file_cases(root: str, case: Case, key: str, suffix: str, problems: Problems) -> Sequence[Case]:
    """Return a case for each file that the globs under `key` match, or the case itself if none does."""
    labels: dict[str, str] = {}
    _check_path_depth(case, key, case.settings.get(key, ()), problems)
    for index, written in enumerate(case.settings.get(key, ())):
        pattern = relative(root, written)
        search = GlobSearch(root, pattern)
        paths = [p for p in search.paths if p.endswith(suffix) and not os.path.isdir(os.path.join(root, p))]
        if not paths and not case.skip and not unmet_condition(root, case):
            message = f"'{written}' matches no {suffix} file"
            problems.add(
                case.locate(key, index), message, " Paths are from the project's root.", f"case '{case.name}'"
            )
        # A label is the path below the pattern's last literal directory, so it does not change when other
        # files come or go.
        directory = pattern
        while (is_glob(directory) and not search.is_literal) or directory in paths:
            directory = os.path.dirname(directory)
        for path in paths:
            label = os.path.relpath(path, directory or ".").removesuffix(suffix)
            labels.setdefault(path, INVALID_ID_CHARACTER.sub("_", label))
    head, uses = f"{case.suite}:{case.name}", Counter(labels.values())
    # Paths that come to the same label are told apart by a checksum.
    for path in (path for path, label in labels.items() if uses[label] > 1):
        labels[path] += f"-{zlib.crc32(os.fsencode(path)):08x}"
    return [
        replace(case, id=f"{head}-{label}{case.id[len(head) :]}", settings={**case.settings, key: [path]})
        for path, label in labels.items()
    ] or [case]
