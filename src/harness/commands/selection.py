"""Turns a request's selectors and filters into the builds, cases and inner tests that it asks for."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from harness.commands.failure_log import load_failures
from harness.commands.request import Request
from harness.engine.plan import make_plan
from harness.engine.workspace import Workspace
from harness.errors import HarnessError, suggestion_or_list
from harness.kinds.inner.items import is_within
from harness.layout import SUITES, relative
from harness.manifest.project import Project
from harness.model import Case
from harness.remote.shards import select_shard


def select_tasks(workspace: Workspace, project: Project, request: Request) -> list[Case]:
    """Return the tasks that a request selects, without their dependencies and whatever its --shard.

    No selector selects everything. A selector, tag or variant that matches nothing is an error, so only
    --failed can leave the list empty.
    """
    found = [
        case for selector in request.selectors for case in resolve_selector(workspace, project, selector)
    ]
    selected = _merge_duplicates(found) if found else list(project.tasks.values())
    if not selected:
        raise HarnessError(f"there is nothing to select: no manifest in {SUITES}/ has a case or a build.")
    if project.shared.target:
        selected = [case for case in selected if case.target]
        if not selected:
            raise HarnessError("--target is for kernel cases, and none is selected.")
    for tag in request.tags:
        _check_present("--tag", tag, {each for case in selected for each in case.tags})
    if request.tags:
        selected = [case for case in selected if set(case.tags) & set(request.tags)]
    for variant in request.variants:
        _check_present("--variant", variant, {case.variant for case in selected if case.variant})
    if request.variants:
        selected = [case for case in selected if case.variant in request.variants]
    if request.failed_only and (failures := load_failures(project.root)) is not None:
        failed = (case for case in selected if case.id in failures)
        selected = [replace(case, tests=case.tests or tuple(failures[case.id])) for case in failed]
    if any(case.tests for case in selected):
        # A case that another task depends on must run whole.
        needed = {
            name for own in make_plan(project, workspace.kinds, selected).needs.values() for name in own
        }
        selected = [replace(case, tests=()) if case.id in needed else case for case in selected]
    return selected


def select_tasks_of_shard(workspace: Workspace, project: Project, request: Request) -> list[Case]:
    """Return the tasks that a request selects, narrowed to its --shard if it has one."""
    selected = select_tasks(workspace, project, request)
    if request.shard is None:
        return selected
    plan = make_plan(project, workspace.kinds, selected)
    return select_shard(plan, selected, request.shard, workspace.kinds, request.options)


def resolve_selector(workspace: Workspace, project: Project, selector: str) -> list[Case]:
    """Return the tasks that one selector stands for, or raise `HarnessError` if there are none.

    It is tried as a name, as `CASES::TEST`, and then as a path from the current directory or the root. A case
    of which only some inner tests are selected has them in `tests`.
    """
    if found := project.selectors.find(selector):
        return found
    head, separator, name = selector.partition("::")
    if name and (found := project.selectors.find(head)):
        if runners := [replace(case, tests=(name,)) for case in found if workspace.kinds.runner(case)]:
            return runners
        raise HarnessError(f"'{head}' has no tests inside it, so it takes no '::{name}'.")
    places = (os.path.normpath(os.path.join(start, head)) for start in (workspace.started_in, project.root))
    # The selector matches nothing, and `select` raises the error that suggests a close name.
    if not head or (place := next(filter(os.path.exists, places), None)) is None:
        return project.selectors.select(head if name else selector)
    path, root = relative(project.root, place), Path(project.root)
    found = [
        case
        for case in project.tasks.values()
        if not name and any(is_within(each, path) for each in case.files)
    ]
    found += [
        replace(case, tests=(path + separator + name,))
        for case in project.tasks.values()
        if (runner := workspace.kinds.runner(case)) and runner.may_hold(case, path, root)
    ]
    if not found:
        raise HarnessError(f"no case has tests in {path}. `harness list` prints every case.")
    return found


def _merge_duplicates(cases: Iterable[Case]) -> list[Case]:
    """Return each case once, with all the inner tests that were asked of it. No `tests` means all."""
    joined: dict[str, Case] = {}
    for case in cases:
        if (first := joined.setdefault(case.id, case)) is not case and first.tests:
            tests = tuple(dict.fromkeys(first.tests + case.tests)) if case.tests else ()
            joined[case.id] = replace(case, tests=tests)
    return list(joined.values())


def _check_present(option: str, value: str, present: set[str]) -> None:
    if value not in present:
        raise HarnessError(f"{option} {value} matches no selected case.{suggestion_or_list(value, present)}")
