"""Hands a command line of `harness` or `doit` to the function that carries out its command.

Each handler imports its command's module only when it is called, so that a command loads only what it needs.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from harness.commands.exit_status import SUCCESS, run_reporting_errors
from harness.engine.workspace import Workspace
from harness.errors import HarnessError
from harness.layout import SUITES
from harness.reports.files import remove_reports


def harness_command(root: str | None, arguments: Sequence[str]) -> int:
    """Run `harness ARGUMENTS...` and return its exit status. `root` is None outside a project."""
    return run_reporting_errors(lambda: _dispatch(root, arguments))


def run_for_program(program: Sequence[str], root: str, arguments: Sequence[str]) -> int:
    """Do as `harness run` for a program that has written a project, and that takes the same arguments."""
    from harness.commands.parser import parse_request
    from harness.commands.run_selection import run_selection

    def call() -> int:
        with _remove_reports_on_error(root), _open_project(root) as workspace:
            request = parse_request("harness", "run", arguments)._replace(program=program)
            return run_selection(workspace, request).status

    return run_reporting_errors(call)


def run_with_workers_of(warm: Workspace, arguments: Sequence[str]) -> int:
    """Do as `harness run`, with the workers that another workspace has started."""
    return run_reporting_errors(lambda: _run(warm.root, arguments, warm=warm))


def doit_run(root: str | None, dodo_file: str, arguments: Sequence[str]) -> int:
    """Run `doit SELECTOR...` and return its exit status."""
    return run_reporting_errors(lambda: _run(root, arguments, "doit", dodo_file))


def doit_command(root: str | None, dodo_file: str, name: str, params: Any, words: Sequence[str]) -> int:
    """Run another command of doit's, such as `list`. doit has already parsed its options into `params`."""
    from harness.commands import doit_commands
    from harness.commands.dodo import Dodo

    def call() -> int:
        with _open_project(root) as workspace:
            return doit_commands.run(name, workspace, Dodo(workspace.root, dodo_file), params, words)

    return run_reporting_errors(call)


def _dispatch(root: str | None, arguments: Sequence[str]) -> int:
    from harness.commands import script_flags
    from harness.commands.parser import parse_command

    try:
        name = parse_command(arguments, script_flags.HELP)
    except SystemExit:  # argparse has printed the help.
        return SUCCESS
    if name is None:
        with _remove_reports_on_error(root), _open_project(root) as workspace:
            return script_flags.run(workspace, arguments)
    return _HANDLERS[name](root, arguments[1:])


@contextmanager
def _open_project(root: str | None) -> Iterator[Workspace]:
    """Change to the project's root and yield its workspace, or raise if there is no project."""
    started_in = os.getcwd()
    if root is None:
        raise HarnessError(
            f"there is no {SUITES}/ directory in {started_in} or above it. Start one with `harness init`."
        )
    os.chdir(root)
    with closing(Workspace(root, started_in)) as workspace:
        yield workspace


@contextmanager
def _remove_reports_on_error(root: str | None) -> Iterator[None]:
    """Remove the reports if the block raises.

    CI publishes the reports after a failure too, and must not find the green ones of an earlier run.
    """
    try:
        yield
    except BaseException as error:
        # argparse ends `--help` by raising this.
        is_help = isinstance(error, SystemExit) and not error.code
        if root and not is_help:
            with suppress(OSError):
                remove_reports(root, whole=False)
        raise


def _run(
    root: str | None,
    arguments: Sequence[str],
    program: str = "harness",
    dodo_file: str = "dodo.py",
    warm: Workspace | None = None,
) -> int:
    from harness.commands.dodo import Dodo
    from harness.commands.run import run

    with _remove_reports_on_error(root), _open_project(root) as workspace:
        if warm:
            workspace.take_workers(warm)
        return run(workspace, Dodo(workspace.root, dodo_file), program, arguments)


def _list(root: str | None, arguments: Sequence[str]) -> int:
    from harness.commands.inspection import list_cases

    with _open_project(root) as workspace:
        return list_cases(workspace, arguments)


def _why(root: str | None, arguments: Sequence[str]) -> int:
    from harness.commands.inspection import why

    with _open_project(root) as workspace:
        return why(workspace, arguments)


def _history(root: str | None, arguments: Sequence[str]) -> int:
    from harness.commands.history import history

    with _open_project(root) as workspace:
        return history(workspace, arguments)


def _exec(root: str | None, arguments: Sequence[str]) -> int:
    from harness.commands.exec import exec_case

    with _open_project(root) as workspace:
        return exec_case(workspace, arguments)


def _watch(root: str | None, arguments: Sequence[str]) -> int:
    from harness.commands.watch import watch

    with _open_project(root) as workspace:
        return watch(workspace, arguments)


def _merge(root: str | None, arguments: Sequence[str]) -> int:
    from harness.commands.merge import merge

    root = root or os.getcwd()  # Shards can be merged outside any project.
    with _remove_reports_on_error(root):
        return merge(root, arguments)


def _lint(root: str | None, arguments: Sequence[str]) -> int:
    from harness.commands.inspection import lint

    with _open_project(root) as workspace:
        return lint(workspace, arguments)


def _schema(root: str | None, arguments: Sequence[str]) -> int:
    from harness.commands.inspection import print_schema

    _reject_arguments("schema", arguments)
    return print_schema()


def _init(root: str | None, arguments: Sequence[str]) -> int:
    from harness.commands.init import init

    _reject_arguments("init", arguments)
    return init(os.getcwd())


def _clean(root: str | None, arguments: Sequence[str]) -> int:
    from harness.commands.clean import clean

    with _open_project(root) as workspace:
        _reject_arguments("clean", arguments, " To clean some tasks, use `doit clean SELECTOR`.")
        clean(workspace)
    return SUCCESS


def _reject_arguments(name: str, arguments: Sequence[str], advice: str = "") -> None:
    if arguments:
        raise HarnessError(f"`harness {name}` takes no arguments.{advice}")


# One for each of `parser.COMMANDS`. It takes the project's root and the words after the command's name.
_HANDLERS: dict[str, Callable[[str | None, Sequence[str]], int]] = {
    "run": _run,
    "list": _list,
    "why": _why,
    "history": _history,
    "exec": _exec,
    "watch": _watch,
    "merge": _merge,
    "lint": _lint,
    "schema": _schema,
    "init": _init,
    "clean": _clean,
}
