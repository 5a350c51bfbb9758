"""Picks the builds and cases that a request asks for."""

from collections.abc import Iterable

from harness.cache import storage
from harness.commands.arguments import Request
from harness.engine.plan import make_plan
from harness.engine.shards import share_of
from harness.engine.workspace import Workspace
from harness.errors import HarnessError, choices
from harness.layout import STATE, SUITES
from harness.manifest.project import Project
from harness.model import Case

_FAILURES = f"{STATE}/failures"


def last_failures(root: str) -> set[str]:
    return storage.load(f"{root}/{_FAILURES}", "1") or set()


def save_failures(root: str, failures: Iterable[str]) -> None:
    if (ids := set(failures)) != last_failures(root):
        storage.save(f"{root}/{_FAILURES}", "1", ids)


def choose(project: Project, request: Request) -> list[Case]:
    """Only --failed can leave the choice empty."""
    found = [case for selector in request.selectors for case in project.selectors.select(selector)]
    chosen = list({case.id: case for case in found or project.tasks.values()}.values())
    if not chosen:
        raise HarnessError(f"there is nothing to select: no manifest in {SUITES}/ has a case or a build.")
    for tag in request.tags:
        _require("--tag", tag, {each for case in chosen for each in case.tags})
    if request.tags:
        chosen = [case for case in chosen if set(case.tags) & set(request.tags)]
    for variant in request.variants:
        _require("--variant", variant, {case.variant for case in chosen if case.variant})
    if request.variants:
        chosen = [case for case in chosen if case.variant in request.variants]
    if request.failed_only:
        failures = last_failures(project.root)
        chosen = [case for case in chosen if case.id in failures]
    return chosen


def choose_with_shard(workspace: Workspace, project: Project, request: Request) -> list[Case]:
    chosen = choose(project, request)
    if request.shard is None:
        return chosen
    return share_of(make_plan(project, workspace.kinds, chosen), chosen, request.shard)


def _require(option: str, value: str, present: set[str]) -> None:
    if value not in present:
        raise HarnessError(f"{option} {value} matches no selected case.{choices(value, present)}")
