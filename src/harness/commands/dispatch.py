"""Opens the project and hands a command line to its command. Each imports only what it needs."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from harness.commands.exits import SUCCESS, guarded
from harness.engine.workspace import Workspace
from harness.errors import HarnessError, choices
from harness.layout import SUITES

_COMMANDS = {
    "run": "run the selected builds and cases, where a change can affect them",
    "list": "print case ids, one a line",
    "why": "say what would run, and what changed",
    "exec": "run one case on the terminal, perhaps under a program: exec CASE [-- gdb --args]",
    "watch": "run the selection, and again on each save",
    "merge": "join the build/reports/ folders of shards: merge FOLDER...",
    "lint": "check the manifests",
    "schema": "print the JSON Schema of manifests, for editors",
    "init": "start suites/ and doit's settings here, from a CMake or pytest project",
    "clean": "remove what the harness made, and nothing else",
}
_WITH_OPTIONS = ("run", "watch", "list", "why", "lint")
_USAGE = "\n".join(
    ["usage: harness COMMAND [SELECTOR...] [OPTIONS]", ""]
    + [f"  {name:<6} {purpose}" for name, purpose in _COMMANDS.items()]
    + [
        "",
        "`harness COMMAND --help` lists a command's options. It also takes the flags of a test script:",
        "",
    ]
    + ["  harness [-u|--ut] [-s|--st] [-m|--module NAME] [-jN] [-c|--cov] [-v]"]
    + ["          [--ascend_install_path=PATH] [--ascend_3rd_lib_path=PATH]", ""]
    + ["`harness -s -m backend` runs st:backend. The module is `all` by default, and the level both."]
)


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
    if not arguments:
        raise HarnessError(_USAGE)
    name, *rest = arguments
    asks_for_help = rest in (["-h"], ["--help"])
    if name in ("-h", "--help") or (asks_for_help and name not in _WITH_OPTIONS):
        print(_USAGE)
        return SUCCESS
    if name.startswith("-"):
        from harness.commands.run import run_old_flags

        return _in_project(root, lambda workspace: run_old_flags(workspace, arguments))
    if name not in _COMMANDS:
        raise HarnessError(f"unknown command '{name}'.{choices(name, _COMMANDS)}")
    if asks_for_help:
        print(help_text(f"harness {name}", selects=name != "lint", runs=name in ("run", "watch")))
        return SUCCESS
    if name == "run":
        return _run(root, "dodo.py", "harness run", rest)
    if name == "clean":
        return _in_project(root, lambda workspace: _clean(workspace, rest))
    if name == "exec":
        from harness.commands.executing import execute

        return _in_project(root, lambda workspace: execute(workspace, rest))
    if name == "watch":
        from harness.commands.watching import watch

        return _in_project(root, lambda workspace: watch(workspace, rest))
    if name == "merge":
        from harness.commands.merging import merge

        return merge(root or os.getcwd(), rest)
    if name in ("init", "schema") and rest:
        raise HarnessError(f"`harness {name}` takes no arguments.")
    if name == "init":
        from harness.commands.starting import init

        return init(os.getcwd())
    from harness.commands import inspection

    if name == "schema":
        return inspection.print_schema()
    command = {"list": inspection.list_cases, "why": inspection.why, "lint": inspection.lint}[name]
    return _in_project(root, lambda workspace: command(workspace, rest))


def help_text(program: str, *, selects: bool, runs: bool) -> str:
    from harness.commands.parser import make_parser

    return make_parser(program, selects=selects, runs=runs).format_help().rstrip()


def _clean(workspace: Workspace, arguments: Sequence[str]) -> int:
    from harness.commands.cleaning import clean

    if arguments:
        raise HarnessError(
            "`harness clean` takes no arguments. To clean some tasks, use `doit clean SELECTOR`."
        )
    clean(workspace)
    return SUCCESS


def _run(root: str | None, dodo_file: str, program: str, arguments: Sequence[str]) -> int:
    from harness.commands.dodo import Dodo
    from harness.commands.run import run

    return _in_project(
        root, lambda workspace: run(workspace, Dodo(workspace.root, dodo_file), program, arguments)
    )


def doit_run(root: str | None, dodo_file: str, arguments: Sequence[str]) -> int:
    return guarded(lambda: _run(root, dodo_file, "doit run", arguments))


def doit_command(root: str | None, dodo_file: str, name: str, params: Any, words: Sequence[str]) -> int:
    from harness.commands import stock
    from harness.commands.dodo import Dodo

    def call(workspace: Workspace) -> int:
        return stock.COMMANDS[name](workspace, Dodo(workspace.root, dodo_file), params, words)

    return guarded(lambda: _in_project(root, call))
