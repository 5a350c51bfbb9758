"""The options of the commands, as an argparse parser."""

import argparse
import re
from typing import NoReturn

from harness.commands.help import command_of, example_of
from harness.errors import HarnessError
from harness.model import Shard

_SELECTORS = (
    "A selector is a group, a suite, a case id, a prefix that ends before a colon, a glob, a bare case name, "
    "or build:NAME. None selects everything. --PARAM=VALUE sets one of the manifests' params."
)
_SWITCHES = {
    "--force": "ignore the cache",
    "-x": "stop at the first failure",
    "--no-skips": "fail a case whose `when` is not met",
    "--build-only": "build, generate and compile, but run no case",
    "--update": "rewrite golden files",
    "-v": "show the output of builds and cases",
}


class Parser(argparse.ArgumentParser):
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


def make_parser(program: str, *, selects: bool = True, runs: bool = False) -> argparse.ArgumentParser:
    operands, purpose, _ = command_of(program)
    parser = Parser(
        prog=program,
        usage=f"{program} {operands}",
        description=f"{purpose[0].upper()}{purpose[1:]}. {_SELECTORS * selects}",
        epilog=example_of(program),
        allow_abbrev=False,
    )
    if selects:
        parser.add_argument("--tag", action="append", metavar="T", help="only cases with this tag")
        parser.add_argument("--variant", action="append", metavar="V", help="only cases of this variant")
        parser.add_argument("--failed", action="store_true", help="only what failed when it last ran")
        parser.add_argument(
            "-c", "--cov", action="store_true", help="with coverage, which has its own passes"
        )
        parser.add_argument("--shard", type=_shard, metavar="I/N", help="one of N stable parts, from 1")
    if runs:
        parser.add_argument("-j", type=_positive, metavar="N", help="workers; all cores by default")
        parser.add_argument("--repeat", type=_positive, metavar="N", help="run each case N times")
        parser.add_argument("--cache", type=_text, metavar="DIR", help="a cache shared between checkouts")
        parser.add_argument("--cache-size", type=_size, metavar="SIZE", help="its cap; 5G by default")
        parser.add_argument(
            "--cluster", type=_text, metavar="ADDRESS", help="a Dask scheduler to run cases on"
        )
        for switch, meaning in _SWITCHES.items():
            parser.add_argument(switch, action="store_true", help=meaning)
        of_doit = parser.add_argument_group("doit's options, which go for the tasks of dodo.py too")
        of_doit.add_argument("-n", "--process", type=_count, metavar="N", help="as -j")
        of_doit.add_argument("-a", "--always-execute", action="store_true", help="as --force")
        of_doit.add_argument(
            "--continue", action="store_true", help="after a failure, run what does not need it"
        )
    return parser


def takes_value(word: str) -> bool:
    """Whether it is an option of `harness run` whose value is the next word."""
    action = make_parser("harness run", runs=True)._option_string_actions.get(word)
    return action is not None and action.nargs != 0
