"""What `--help` says of each command."""

from typing import NamedTuple

from harness.layout import REPORTS, SUITES


class Command(NamedTuple):
    operands: str
    purpose: str
    example: str


_SELECTION = "[SELECTOR...] [OPTIONS] [--PARAM=VALUE...]"
COMMANDS = {
    "run": Command(
        f"{_SELECTION} [-- ARGS]",
        "run the selected builds and cases, where a change can affect them",
        "st:backend -j 8 --cov",
    ),
    "list": Command(_SELECTION, "print case ids, one a line", "'st:*:add_*' --variant v35"),
    "why": Command(_SELECTION, "say what would run, and what changed", "st:backend"),
    "exec": Command(
        "CASE [--variant V] [--PARAM=VALUE...] [-- PROGRAM...]",
        "run one case on the terminal, perhaps under a program",
        "ut:math:unit -- gdb --args",
    ),
    "watch": Command(f"{_SELECTION} [-- ARGS]", "run the selection, and again on each save", "st:backend -x"),
    "merge": Command("FOLDER...", f"join the {REPORTS}/ folders of shards", "shard-1 shard-2"),
    "lint": Command("[--PARAM=VALUE...]", "check the manifests", "--ascend_install_path=/opt/kit"),
    "schema": Command("", "print the JSON Schema of manifests, for editors", "> schema.json"),
    "init": Command("", f"start {SUITES}/ and doit's settings here, from a CMake or pytest project", ""),
    "clean": Command("", "remove what the harness made, and nothing else", ""),
}

_LISTING = "\n".join(f"  {name:<6} {command.purpose}" for name, command in COMMANDS.items())
OVERVIEW = f"""\
usage: harness COMMAND [SELECTOR...] [OPTIONS]

{_LISTING}

`harness COMMAND --help` lists a command's options. It also takes the flags of a test script:

  harness [-u|--ut] [-s|--st] [-m|--module NAME] [-jN] [-c|--cov] [-v]
          [--ascend_install_path=PATH] [--ascend_3rd_lib_path=PATH]

The module is `all` by default, and the level both.

example: harness run st:backend, or harness -s -m backend"""


def command_of(program: str) -> Command:
    """`program` is as in `harness why`. Alone, `harness` and `doit` run."""
    return COMMANDS[program.partition(" ")[2] or "run"]


def example_of(program: str) -> str:
    return f"example: {program} {command_of(program).example}".rstrip()


def help_text(program: str) -> str:
    from harness.commands.parser import make_parser

    operands, purpose, _ = command_of(program)
    if operands.startswith(_SELECTION):
        return make_parser(program, runs=operands != _SELECTION).format_help().rstrip()
    usage = f"usage: {program} {operands}".rstrip()
    return f"{usage}\n\n{purpose[0].upper()}{purpose[1:]}.\n\n{example_of(program)}"
