"""The doit plug-ins that replace doit's own commands, so that they work on the manifests' tasks too.

A project names them in `[tool.doit.plugins.command]` or in doit.cfg. Each installs the bytecode cache before
it imports `harness.commands`, where the work is done.
"""

import os
import sys
from typing import Any

from doit import cmd_clean, cmd_forget, cmd_ignore, cmd_info, cmd_list
from doit.cmd_base import Command

from harness import bytecode


def _start(loader_options: Any) -> tuple[str | None, str]:
    """Prepare the process, and return the project's root and dodo file, by doit's `-f` and `-d`."""
    file = loader_options.get("dodoFile")
    root = bytecode.set_up_main_process(
        os.path.realpath(loader_options.get("cwdPath") or os.path.dirname(file or ""))
    )
    return root, os.path.abspath(file) if file and file != "dodo.py" else "dodo.py"


def _as_typed(words: list[str]) -> list[str]:
    """Restore the words that doit has dropped: a leading `--`, and each that it took for a NAME=VALUE.

    It matches `words` against the end of `sys.argv`, and returns them unchanged if they are not there.
    """
    left, start = list(words), len(sys.argv)
    while start > 1:
        word = sys.argv[start - 1]
        if left and word == left[-1]:
            left.pop()
        elif word != "--" and (word.startswith("-") or "=" not in word):
            break
        start -= 1
    return words if left else sys.argv[start:]


class Run(Command):  # type: ignore[misc]
    """`doit run`, which is also plain `doit SELECTOR...`. The harness parses its arguments itself."""

    doc_purpose = "run the selected builds, cases and tasks"

    def parse_execute(self, in_args: list[str]) -> int:
        root, file = _start(self.opt_vals)
        from harness.commands.dispatch import doit_run

        return doit_run(root, file, _as_typed(in_args))

    def help(self) -> str:
        from harness.commands.parser import doit_run_help

        return doit_run_help()


class _WithManifests:
    """A mixin that lets doit parse a command's options, and then hands the command to the harness."""

    name: str
    example: str

    def parse_execute(self, in_args: list[str]) -> int:
        if "--help" in in_args:
            print(self.help())
            return 0
        return int(Command.parse_execute(self, in_args) or 0)

    def help(self) -> str:
        return f"{Command.help(self)}\n\nexample: doit {self.name} {self.example}"

    def execute(self, params: Any, args: list[str]) -> int:
        root, file = _start(params)
        from harness.commands.dispatch import doit_command

        return doit_command(root, file, self.name, params, _as_typed(args))


class List(_WithManifests, cmd_list.List):  # type: ignore[misc]
    """`doit list`: lists the suites, groups and builds beside the tasks of dodo.py."""

    example = "--all --status"


class Info(_WithManifests, cmd_info.Info):  # type: ignore[misc]
    """`doit info`: shows a task's dependencies, and why it would run."""

    example = "st:backend"


class Clean(_WithManifests, cmd_clean.Clean):  # type: ignore[misc]
    """`doit clean`: removes what tasks made."""

    example = "build:tool"


class Forget(_WithManifests, cmd_forget.Forget):  # type: ignore[misc]
    """`doit forget`: drops cached passes, and undoes `doit ignore`."""

    example = "st:backend"


class Ignore(_WithManifests, cmd_ignore.Ignore):  # type: ignore[misc]
    """`doit ignore`: has tasks skipped from now on."""

    example = "st:backend:add_abs_test_e2e_v2"
