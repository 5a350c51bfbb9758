"""`harness history`: prints the selected cases' slowest tests, the flaky ones, and those that have slowed."""

from collections.abc import Sequence

from harness.commands.exit_status import SUCCESS
from harness.commands.parser import parse_request
from harness.commands.selection import select_tasks_of_shard
from harness.engine.workspace import Workspace
from harness.reports.history import History


def history(workspace: Workspace, arguments: Sequence[str]) -> int:
    """Print the three lists. It runs nothing, and works in a read-only tree."""
    request = parse_request("harness", "history", arguments)
    project = workspace.load(request.params, covered=request.options.covered)
    slowest, flaky, slower = History(workspace.root).findings(
        select_tasks_of_shard(workspace, project, request)
    )
    if not slowest:
        other = "without" if request.options.covered else "with"
        print(f"None of these cases has a history yet. That of runs {other} --cov is kept apart.")
        return SUCCESS
    _print_list("Slowest", [(f"{test.seconds:.2f} s", test.name) for test in slowest])
    rates = [
        f"{test.flakes} of {len(test.verdicts)} runs ({test.flakes / len(test.verdicts):.0%})"
        for test in flaky
    ]
    _print_list("Flaky", [(rate, test.name) for rate, test in zip(rates, flaky, strict=True)])
    _print_list(
        "Slower", [(f"{test.earlier_seconds:.2f} s -> {test.seconds:.2f} s", test.name) for test in slower]
    )
    return SUCCESS


def _print_list(title: str, rows: Sequence[tuple[str, str]]) -> None:
    print(f"{title}:" if rows else f"{title}: none")
    width = max((len(figure) for figure, _ in rows), default=0)
    for figure, name in rows:
        print(f"  {figure:>{width}}  {name}")
