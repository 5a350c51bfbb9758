"""The commands that `[tool.doit.plugins.command]` puts in the place of doit's own."""

import os
import sys
from typing import Any

from doit import cmd_clean, cmd_forget, cmd_ignore, cmd_info, cmd_list
from doit.cmd_base import Command

from harness import bytecode


def _start(loader_options: Any) -> tuple[str | None, str]:
    """The project's root and its dodo file, by doit's `-f` and `-d`."""
    file = loader_options.get("dodoFile")
    root = bytecode.start_in(os.path.realpath(loader_options.get("cwdPath") or os.path.dirname(file or "")))
    return root, os.path.abspath(file) if file and file != "dodo.py" else "dodo.py"


def _as_typed(words: list[str]) -> list[str]:
    """Put back what doit has dropped: a leading `--`, and each word that it took for a NAME=VALUE."""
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
    doc_purpose = "run the selected builds, cases and tasks"

    def parse_execute(self, in_args: list[str]) -> int:
        root, file = _start(self.opt_vals)
        from harness.commands.dispatch import doit_run

        return doit_run(root, file, _as_typed(in_args))

    def help(self) -> str:
        from harness.commands.parser import doit_run_help

        return doit_run_help()


class _WithManifests:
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
    example = "--all --status"


class Info(_WithManifests, cmd_info.Info):  # type: ignore[misc]
    example = "st:backend"


class Clean(_WithManifests, cmd_clean.Clean):  # type: ignore[misc]
    example = "build:tool"


class Forget(_WithManifests, cmd_forget.Forget):  # type: ignore[misc]
    example = "st:backend"


class Ignore(_WithManifests, cmd_ignore.Ignore):  # type: ignore[misc]
    example = "st:backend:add_abs_test_e2e_v2"
