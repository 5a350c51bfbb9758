"""`harness list`, `why`, `lint` and `schema`: the commands that run nothing, and work in a read-only tree."""

import json
from collections.abc import Iterator, Sequence

from harness.commands.exit_status import SUCCESS
from harness.commands.parser import parse_request
from harness.commands.selection import select_tasks_of_shard
from harness.engine.dry_run import dry_run
from harness.engine.plan import make_plan
from harness.engine.workspace import Workspace
from harness.errors import HarnessError, summary
from harness.kinds.registry import KindRegistry
from harness.manifest.schema import editor_schema
from harness.model import Case


def list_cases(workspace: Workspace, arguments: Sequence[str]) -> int:
    """Print the id of each selected task. Without a selector, builds are left out."""
    request = parse_request("harness", "list", arguments)
    project = workspace.load(request.params)
    for case in select_tasks_of_shard(workspace, project, request):
        if request.selectors or not case.is_build:
            print(case.id)
    return SUCCESS


def why(workspace: Workspace, arguments: Sequence[str]) -> int:
    """Print for each selected task, and each of its dependencies, whether it would run and why."""
    request = parse_request("harness", "why", arguments)
    project = workspace.load(request.params, covered=request.options.covered)
    for each in dry_run(
        workspace, make_plan(project, workspace.kinds, select_tasks_of_shard(workspace, project, request))
    ):
        print(f"{each.case.id}: {each.text}")
    return SUCCESS


def lint(workspace: Workspace, arguments: Sequence[str]) -> int:
    """Load the manifests, plan every task, and have each kind check its cases."""
    request = parse_request("harness", "lint", arguments)
    if request.selectors:
        raise HarnessError(f"`harness lint` takes no selector, but got '{request.selectors[0]}'.")
    project = workspace.load(request.params)
    make_plan(project, workspace.kinds, project.tasks.values())
    cases = [case for case in project.tasks.values() if not case.is_build]
    if errors := dict.fromkeys(error for case in cases for error in _lint_case(workspace, case)):
        raise HarnessError("\n".join(errors))
    print(f"No errors in {len(cases)} case{'' if len(cases) == 1 else 's'}.")
    return SUCCESS


def print_schema() -> int:
    """Print the JSON Schema of manifests, with the keys of every kind that can be loaded."""
    kinds = KindRegistry("")
    schemas = {name: kind.schema for name, kind in kinds.loadable().items()}
    print(json.dumps(editor_schema(schemas, kinds.build_systems()), indent=2))
    return SUCCESS


def _lint_case(workspace: Workspace, case: Case) -> Iterator[str]:
    """Yield the errors that a case's kind finds in it, if the kind has a `lint` method."""
    check = getattr(workspace.kinds[case.kind], "lint", None)
    try:
        yield from check(case) if check else ()
    except Exception as error:
        yield f"{case.locate()}: the kind '{case.kind}' could not check {case.id}: {summary(error)}"
