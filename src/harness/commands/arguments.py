"""Reads the selectors, options and params of a command line."""

import argparse
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

from harness.engine.options import Options
from harness.errors import HarnessError, suggestion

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


class Request(NamedTuple):
    selectors: Sequence[str]
    params: Mapping[str, str]
    tags: Sequence[str] = ()
    variants: Sequence[str] = ()
    failed_only: bool = False
    verbose: bool = False
    options: Options = Options()


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise HarnessError(f"{message}. See `{self.prog} --help`.")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of 1 or more")
    return int(text)


def make_parser(program: str, *, selects: bool = True, runs: bool = False) -> argparse.ArgumentParser:
    usage = f"{program}{' [SELECTOR...]' * selects} [OPTIONS] [--PARAM=VALUE...]"
    parser = _Parser(
        prog=program, usage=usage, description=_SELECTORS if selects else None, allow_abbrev=False
    )
    if selects:
        parser.add_argument("--tag", action="append", metavar="T", help="only cases with this tag")
        parser.add_argument("--variant", action="append", metavar="V", help="only cases of this variant")
        parser.add_argument("--failed", action="store_true", help="only the last run's failures")
    if runs:
        parser.add_argument("-j", type=_positive, metavar="N", help="workers; all cores by default")
        parser.add_argument("--repeat", type=_positive, metavar="N", help="run each case N times")
        for switch, meaning in _SWITCHES.items():
            parser.add_argument(switch, action="store_true", help=meaning)
    return parser


def parse(program: str, arguments: Sequence[str], *, selects: bool = True, runs: bool = False) -> Request:
    known, rest = make_parser(program, selects=selects, runs=runs).parse_known_args(arguments)
    selectors, params = [], {}
    for word in rest:
        name, equals, value = word.partition("=")
        if word.startswith("--") and equals:
            params[name[2:]] = value
        elif word.startswith("-"):
            spelled = [f"--{option.replace('_', '-')}" for option in vars(known) if len(option) > 1]
            advice = suggestion(word, spelled, f"A param is set as --NAME=VALUE. See `{program} --help`.")
            raise HarnessError(f"unknown option {word}.{advice}")
        elif selects:
            selectors.append(word)
        else:
            raise HarnessError(f"`{program}` takes no selector, but got '{word}'.")
    if not selects:
        return Request(selectors, params)
    request = Request(selectors, params, known.tag or (), known.variant or (), known.failed)
    if not runs:
        return request
    options = Options(
        known.j or _cores(),
        known.force,
        known.x,
        known.repeat,
        known.no_skips,
        known.build_only,
        known.update,
    )
    return request._replace(verbose=known.v, options=options)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
