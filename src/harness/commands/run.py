"""`harness run`, `doit SELECTOR...`, and `harness` with the old script's flags."""

from collections.abc import Sequence
from itertools import takewhile

from harness.commands.arguments import parse
from harness.commands.dodo import Dodo
from harness.commands.exits import SUCCESS
from harness.commands.running import run_selection
from harness.engine.workspace import Workspace
from harness.errors import HarnessError


def run(workspace: Workspace, dodo: Dodo, program: str, arguments: Sequence[str]) -> int:
    """The manifests' tasks go first. Then doit runs the ordinary tasks of dodo.py in its usual way."""
    leading = list(takewhile(lambda word: not word.startswith("-"), arguments))
    # After ordinary tasks alone, the options are those tasks' own.
    only_ordinary = bool(leading) and all(map(dodo.has, leading))
    request = parse(program, leading if only_ordinary else arguments, runs=True)
    words = request.selectors or dodo.default_tasks
    if not words:
        narrowed = (
            request.tags
            or request.variants
            or request.failed_only
            or request.shard
            or request.options.build_only
        )
        return run_selection(workspace, request) or dodo.run([] if narrowed else dodo.names)

    ordinary = [word for word in words if dodo.has(word)]
    selectors = [word for word in words if word not in ordinary] + dodo.selectors_needed_by(ordinary)
    status = run_selection(workspace, request._replace(selectors=selectors)) if selectors else SUCCESS
    return status or dodo.run(arguments if only_ordinary else ordinary)


def run_old_flags(workspace: Workspace, arguments: Sequence[str]) -> int:
    from harness.commands.old_flags import OldFlags

    flags = OldFlags(arguments)
    request = parse("harness", flags.arguments, runs=True)
    if request.selectors:
        raise HarnessError(
            f"unexpected '{request.selectors[0]}'. Name a module with -m, or use `harness run SELECTOR`."
        )
    project = workspace.load(request.params, covered=request.options.covered)
    return run_selection(workspace, request._replace(selectors=flags.selectors(project)))
