"""Opens the project and hands a command line to its command. Each imports only what it needs."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import takewhile
from typing import Any

from harness.commands.exits import SUCCESS, guarded
from harness.engine.workspace import Workspace
from harness.errors import HarnessError, choices
from harness.layout import SUITES
from harness.reports.files import withdraw_reports


def _in_project(root: str | None, command: Callable[[Workspace], int]) -> int:
    started_in = os.getcwd()
    if root is None:
        raise HarnessError(
            f"there is no {SUITES}/ folder in {started_in} or above it. Start one with `harness init`."
        )
    os.chdir(root)
    with closing(Workspace(root, started_in)) as workspace:
        return command(workspace)


def harness_command(root: str | None, arguments: Sequence[str]) -> int:
    return guarded(lambda: _harness_command(root, arguments))


def _harness_command(root: str | None, arguments: Sequence[str]) -> int:
    from harness.commands.help import COMMANDS, OVERVIEW, help_text

    if not arguments:
        raise HarnessError(OVERVIEW)
    name, *rest = arguments
    if not {"-h", "--help"}.isdisjoint(takewhile("--".__ne__, arguments)):
        print(help_text(f"harness {name}") if name in COMMANDS else OVERVIEW)
        return SUCCESS
    if name.startswith("-"):
        from harness.commands.run import run_old_flags

        with _withdrawing_reports_on_error(root):
            return _in_project(root, lambda workspace: run_old_flags(workspace, arguments))
    if name not in COMMANDS:
        raise HarnessError(f"unknown command '{name}'.{choices(name, COMMANDS)}")
    if name == "run":
        return _run(root, "dodo.py", "harness run", rest)
    if name == "clean":
        return _in_project(root, lambda workspace: _clean(workspace, rest))
    if name == "exec":
        from harness.commands.exec import execute

        return _in_project(root, lambda workspace: execute(workspace, rest))
    if name == "watch":
        from harness.commands.watch import watch

        return _in_project(root, lambda workspace: watch(workspace, rest))
    if name == "merge":
        from harness.commands.merge import merge

        with _withdrawing_reports_on_error(root or os.getcwd()):
            return merge(root or os.getcwd(), rest)
    if name in ("init", "schema") and rest:
        raise HarnessError(f"`harness {name}` takes no arguments.")
    if name == "init":
        from harness.commands.init import init

        return init(os.getcwd())
    from harness.commands import inspection

    if name == "schema":
        return inspection.print_schema()
    command = {"list": inspection.list_cases, "why": inspection.why, "lint": inspection.lint}[name]
    return _in_project(root, lambda workspace: command(workspace, rest))


def _clean(workspace: Workspace, arguments: Sequence[str]) -> int:
    from harness.commands.clean import clean

    if arguments:
        raise HarnessError(
            "`harness clean` takes no arguments. To clean some tasks, use `doit clean SELECTOR`."
        )
    clean(workspace)
    return SUCCESS


def _run(root: str | None, dodo_file: str, program: str, arguments: Sequence[str]) -> int:
    from harness.commands.dodo import Dodo
    from harness.commands.run import run

    with _withdrawing_reports_on_error(root):
        return _in_project(
            root, lambda workspace: run(workspace, Dodo(workspace.root, dodo_file), program, arguments)
        )


@contextmanager
def _withdrawing_reports_on_error(root: str | None) -> Iterator[None]:
    """CI publishes the reports after a failure too, and must not find green ones of an earlier run."""
    try:
        yield
    except BaseException:
        if root:
            with suppress(OSError):
                withdraw_reports(root, whole=False)
        raise


def doit_run(root: str | None, dodo_file: str, arguments: Sequence[str]) -> int:
    return guarded(lambda: _run(root, dodo_file, "doit run", arguments))


def doit_command(root: str | None, dodo_file: str, name: str, params: Any, words: Sequence[str]) -> int:
    from harness.commands import doit_commands
    from harness.commands.dodo import Dodo

    def call(workspace: Workspace) -> int:
        return doit_commands.run(name, workspace, Dodo(workspace.root, dodo_file), params, words)

    return guarded(lambda: _in_project(root, call))
