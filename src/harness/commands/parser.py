"""The command line of `harness`: an argparse parser with a subparser for each command.

A command line is read in two steps. `parse_command` finds the command, or prints help. The command then calls
`parse_request` on its own arguments. One step would not do: `run` must first load dodo.py and take out the
options of its tasks, and `run` and `merge` must remove the last run's reports even after a usage error.

Selectors and `--PARAM=VALUE` are not declared to argparse. Selectors may stand anywhere among the options,
and only the manifests know the params' names, so both are picked out of the words that argparse leaves over.
"""

import argparse
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple, NoReturn

from harness.commands.request import Request
from harness.engine.options import Options, available_cores
from harness.errors import HarnessError, suggestion, suggestion_or_list
from harness.layout import REPORTS, SUITES
from harness.manifest.targets import TARGET_PARAM
from harness.model import Shard

_SELECTION = "[SELECTOR...] [OPTIONS] [--PARAM=VALUE...]"
_SELECTOR_HELP = (
    "A selector is a group, a suite, a case id, a prefix that ends before a colon, a glob, a bare case name, "
    "or build:NAME. None selects everything. --PARAM=VALUE sets one of the manifests' params."
)
_RUN_SWITCHES = {
    "--force": "ignore the cache",
    "-x": "stop at the first failure",
    "--no-skips": "fail a case whose `when` is not met",
    "--build-only": "build, generate and compile, but run no case",
    "--update": "rewrite golden files",
    "-v": "show the output of builds and cases",
}


class Parser(argparse.ArgumentParser):
    """A parser that raises `HarnessError` on bad usage, where argparse would print the usage and exit."""

    def error(self, message: str) -> NoReturn:
        raise HarnessError(f"{message}. See `{self.prog} --help`.")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of 1 or more")
    return int(text)


def _count(text: str) -> int:
    return 0 if text == "0" else _positive(text)


def _shard(text: str) -> Shard:
    found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"'{text}' is no shard. Write I/N with I from 1 to N, as in 2/4")
    return Shard(int(found[1]), int(found[2]))


def _size(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([KMGT]?)(?:i?B)?", text, re.IGNORECASE)
    if not found:
        raise argparse.ArgumentTypeError(f"'{text}' is no size. Write it as in 500M or 20G")
    return int(float(found[1]) * (1 << 10 * " KMGT".index(found[2].upper() or " ")))


def _text(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("it is empty")
    return text


def _add_case_options(parser: Parser) -> None:
    parser.add_argument("--variant", action="append", metavar="V", help="only cases of this variant")
    parser.add_argument("--target", metavar="T", help="only kernel cases, each moved to this target")


def _add_selection_options(parser: Parser) -> None:
    parser.add_argument("--tag", action="append", metavar="T", help="only cases with this tag")
    _add_case_options(parser)
    parser.add_argument("--failed", action="store_true", help="only what failed when it last ran")
    parser.add_argument("-c", "--cov", action="store_true", help="with coverage, which has its own passes")
    parser.add_argument("--shard", type=_shard, metavar="I/N", help="one of N stable parts, from 1")


def _add_run_options(parser: Parser) -> None:
    _add_selection_options(parser)
    parser.add_argument("-j", type=_positive, metavar="N", help="workers; all cores by default")
    parser.add_argument(
        "--cov-diff", type=_text, metavar="REF", help="as --cov, and for lines changed since REF"
    )
    parser.add_argument("--repeat", type=_positive, metavar="N", help="run each case N times")
    parser.add_argument("--cache", type=_text, metavar="DIR", help="a cache shared between checkouts")
    parser.add_argument("--cache-size", type=_size, metavar="SIZE", help="its cap; 5G by default")
    parser.add_argument("--cluster", type=_text, metavar="ADDRESS", help="a Dask scheduler to run cases on")
    for switch, meaning in _RUN_SWITCHES.items():
        parser.add_argument(switch, action="store_true", help=meaning)
    group = parser.add_argument_group("doit's options, which go for the tasks of dodo.py too")
    group.add_argument("-n", "--process", type=_count, metavar="N", help="as -j")
    group.add_argument("-a", "--always-execute", action="store_true", help="as --force")
    group.add_argument("--continue", action="store_true", help="after a failure, run what does not need it")


def _add_exec_options(parser: Parser) -> None:
    _add_case_options(parser)
    # These are declared only so that `exec` can say why it rejects them.
    parser.add_argument("-c", "--cov", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--shard", type=_shard, help=argparse.SUPPRESS)


class Command(NamedTuple):
    """The help text and the options of one command."""

    usage: str
    purpose: str
    example: str = ""
    add_options: Callable[[Parser], None] | None = None
    # Whether the words after `--` go to the test runners. `exec` splits its PROGRAM off before it parses.
    takes_runner_arguments: bool = False


COMMANDS = {
    "run": Command(
        f"{_SELECTION} [-- ARGS]",
        "run the selected builds and cases, where a change can affect them",
        "st:backend -j 8 --cov",
        _add_run_options,
        takes_runner_arguments=True,
    ),
    "list": Command(
        _SELECTION, "print case ids, one a line", "'st:*:add_*' --variant v35", _add_selection_options
    ),
    "why": Command(_SELECTION, "say what would run, and what changed", "st:backend", _add_selection_options),
    "history": Command(
        _SELECTION,
        "list the tests that are slowest, flaky, or slower than before",
        "ut",
        _add_selection_options,
    ),
    "exec": Command(
        "CASE [--variant V] [--PARAM=VALUE...] [-- PROGRAM...]",
        "run one case on the terminal, perhaps under a program",
        "ut:math:unit -- gdb --args",
        _add_exec_options,
    ),
    "watch": Command(
        f"{_SELECTION} [-- ARGS]",
        "run the selection, and again on each save",
        "st:backend -x",
        _add_run_options,
        takes_runner_arguments=True,
    ),
    "merge": Command("DIR...", f"join the {REPORTS}/ directories of shards", "shard-1 shard-2"),
    "lint": Command("[--PARAM=VALUE...]", "check the manifests", "--ascend_install_path=/opt/kit"),
    "schema": Command("", "print the JSON Schema of manifests, for editors", "> schema.json"),
    "init": Command("", f"start {SUITES}/ and doit's settings here, from the tests that it finds"),
    "clean": Command("", "remove what the harness made, and nothing else"),
}


@cache
def _make_parser(program: str) -> tuple[Parser, Mapping[str, Parser]]:
    """Return the parser of `harness` or of `doit`, and its subparsers by name."""
    parser = Parser(
        prog=program,
        usage="%(prog)s COMMAND [SELECTOR...] [OPTIONS]",
        description=f"`{program} COMMAND --help` lists a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    subparsers = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", prog=program)
    for name in COMMANDS if program == "harness" else ["run"]:  # doit parses its other commands itself.
        command = COMMANDS[name]
        description = f"{command.purpose[0].upper()}{command.purpose[1:]}."
        subparser = subparsers.add_parser(
            name,
            help=command.purpose,
            usage=f"%(prog)s {command.usage}".rstrip(),
            description=f"{description} {_SELECTOR_HELP}" if _SELECTION in command.usage else description,
            epilog=f"example: {program} {name} {command.example}",
            allow_abbrev=False,
        )
        if command.add_options:
            command.add_options(subparser)
    return parser, subparsers.choices


def parse_command(arguments: Sequence[str], epilog: str) -> str | None:
    """Return the command that the arguments of `harness` name, or None if they start with an option.

    If `-h` or `--help` stands anywhere before `--`, argparse prints the help and raises `SystemExit`. The
    overview of the commands ends with `epilog`.
    """
    parser, _ = _make_parser("harness")
    parser.epilog = epilog
    if not arguments:
        raise HarnessError(parser.format_help().rstrip())
    name = [] if arguments[0].startswith("-") else [arguments[0]]
    help_flags = [word for word in split_at_dashes(arguments)[0] if word in ("-h", "--help")]
    try:
        command: str | None = parser.parse_args([*name, *help_flags]).command
    except HarnessError:
        raise HarnessError(
            f"unknown command '{arguments[0]}'.{suggestion_or_list(arguments[0], COMMANDS)}"
        ) from None
    return command


def parse_request(program: str, name: str, arguments: Sequence[str]) -> Request:
    """Parse the arguments of the command `name`. `program` is `harness` or `doit`."""
    _, subparsers = _make_parser(program)
    parser = subparsers[name]
    if "--" in arguments and not COMMANDS[name].takes_runner_arguments:
        raise HarnessError(f"`{parser.prog}` runs nothing, so it takes no arguments after `--`.")
    words, after_dashes = split_at_dashes(arguments)
    given, left_over = parser.parse_known_args(words)

    selectors, params = [], {}
    for word in left_over:
        param, equals, value = word.partition("=")
        if word.startswith("--") and equals:
            params[param[2:]] = value
        elif word.startswith("-"):
            known = [f"--{option.replace('_', '-')}" for option in vars(given) if len(option) > 1]
            advice = suggestion(word, known, f"A param is set as --NAME=VALUE. See `{parser.prog} --help`.")
            raise HarnessError(f"unknown option {word}.{advice}")
        else:
            selectors.append(word)
    # Every option is one of `run`'s. Those that this command lacks get their defaults from there.
    options = subparsers["run"].parse_args([], given)
    if options.target is not None:
        params[TARGET_PARAM] = options.target
    return _make_request(selectors, params, options, after_dashes)


def _make_request(
    selectors: Sequence[str],
    params: Mapping[str, str],
    given: argparse.Namespace,
    after_dashes: Sequence[str],
) -> Request:
    if given.cache_size is not None and not given.cache:
        raise HarnessError("--cache-size caps a shared cache. Name its directory with --cache DIR.")
    if given.cluster and given.update:
        raise HarnessError("--update would rewrite the workers' golden files. Leave out --cluster.")
    options = Options(
        # To doit, `-n 0` means no worker processes, and so one task at a time.
        jobs=given.j or (available_cores() if given.process is None else max(given.process, 1)),
        force=given.force or given.always_execute,
        stop_at_failure=given.x,
        repeat=given.repeat,
        no_skips=given.no_skips,
        build_only=given.build_only,
        update=given.update,
        covered=given.cov or bool(given.cov_diff),
        arguments=tuple(after_dashes),
        cache=given.cache or "",
        cache_bytes=given.cache_size,
    )
    doit_options = []
    if options.force:
        doit_options.append("--always-execute")
    if getattr(given, "continue"):
        doit_options.append("--continue")
    if given.process is not None:
        doit_options.append(f"--process={given.process}")
    return Request(
        selectors,
        params,
        tags=given.tag or (),
        variants=given.variant or (),
        failed_only=given.failed,
        verbose=given.v,
        options=options,
        shard=given.shard,
        cluster=given.cluster or "",
        doit_options=doit_options,
        diff_ref=given.cov_diff or "",
    )


def split_at_dashes(arguments: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """Return the words before the first `--`, and those after it."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return arguments[:end], arguments[end + 1 :]


def takes_value(word: str) -> bool:
    """Return whether the word is an option of `run` whose value is the next word."""
    # argparse has no public way to look an option up.
    action = _make_parser("doit")[1]["run"]._option_string_actions.get(word)
    return action is not None and action.nargs != 0


def doit_run_help() -> str:
    """Return the text of `doit help run`."""
    return _make_parser("doit")[1]["run"].format_help().rstrip()
