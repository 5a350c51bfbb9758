"""Parses the `kernels` command's arguments. The compiler is imported only once they have been read."""

import argparse
import io
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module

from kernels.ir.errors import GraphError, KernelsError

STAGES = ("graph", "groups", "schedule", "tiling", "c")
_TARGETS = (
    "base, v35, host, a chip file, onnxruntime, jax, torch, torch_compile, FILE.py:CLASS or run:COMMAND"
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand. Return 0 if all is well, 1 if a check failed, and 2 for bad usage or input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _parser()
    options, rest = parser.parse_known_args(arguments)
    if rest and options.command != "conform":
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    options.rest = rest
    from kernels.driver.testing.settings import CaseError

    try:
        status: int = getattr(import_module(f"kernels.cli.{options.command}"), options.command)(options)
        sys.stdout.flush()
    except (KernelsError, CaseError) as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kernels",
        description="Checks kernels and compilers against graphs, and shows what our compiler makes of them.",
        epilog="example: kernels run softmax.graph --size n=64 --size m=1000",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    _add_case_commands(commands)
    _add_fuzz(commands)
    _add_conform(commands)
    _add_export(commands)
    _add_replay(commands)
    return parser


def _add_fuzz(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    fuzz = commands.add_parser(
        "fuzz",
        help="check random graphs, or one case at random sizes, and print a failure at its smallest",
        epilog="example: kernels fuzz --seed 7 --seconds 300 --target v35",
    )
    fuzz.add_argument(
        "source", nargs="?", metavar="FILE_OR_CASE", help="keep this graph, and draw only its sizes and data"
    )
    fuzz.add_argument("--keep-going", action="store_true", help="go on after a fault, and group like faults")
    fuzz.add_argument("--seed", type=int, help="the same seed gives the same graphs (default: a new one)")
    fuzz.add_argument("--seconds", type=_positive, help="when to stop (default: 60, unless --count is given)")
    fuzz.add_argument("--count", type=_positive, help="stop after this many graphs or runs")
    fuzz.add_argument(
        "--target", action="append", help=f"{_TARGETS}; it may be repeated (default: our three)"
    )
    _add_numerics(fuzz)
    for what, example in (("ops", "add,sub,abs"), ("dtypes", "f32,i32")):
        fuzz.add_argument(
            f"--{what}",
            action="extend",
            type=_names,
            default=[],
            metavar="NAMES",
            help=f"draw only these, as in {example} (default: all that the target takes)",
        )


def _add_conform(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    conform = commands.add_parser(
        "conform",
        help="run the shipped cases on a target, and print a table of ops by dtypes",
        description="Other arguments go to `harness run`, such as the selectors st:backend and st:ops.",
        epilog="example: kernels conform --target onnxruntime 'st:ops:sum-*'",
        allow_abbrev=False,
    )
    conform.add_argument("--target", required=True, help=_TARGETS)
    conform.add_argument("--known-faults", metavar="FILE", help="a manifest with the key known_faults")
    conform.add_argument("--dir", help="where the cache and the reports go (default: build/conform/TARGET)")
    _add_numerics(conform)


def _add_export(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    export = commands.add_parser(
        "export", help="write a graph as ONNX", epilog="example: kernels export softmax.graph -o softmax.onnx"
    )
    export.add_argument("source", metavar="FILE_OR_CASE", help="a file of graph text, or a kernel case's id")
    export.add_argument("-o", "--output", metavar="FILE", help="the file to write (default: NAME.onnx)")


def _add_numerics(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--numerics",
        type=_numerics,
        metavar="RULES",
        help="what counts as right: strict, relaxed, or a mapping as in '{base: relaxed, finite_only: true}'",
    )


def _numerics(text: str) -> object:
    from kernels.driver.testing.settings import parse_numerics

    try:
        return parse_numerics(text)
    except GraphError as error:
        raise argparse.ArgumentTypeError(error.message) from None


def _seed(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number, 0 or more")
    return int(text)


def _names(text: str) -> list[str]:
    if not (names := text.replace(",", " ").split()):
        raise argparse.ArgumentTypeError("give at least one name, with commas between them")
    return names


def _positive(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]*)?", text) or not float(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive number")
    return float(text)


def _add_replay(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    replay = commands.add_parser(
        "replay",
        help="run recorded cases, and judge each by its own criteria",
        epilog="example: kernels replay gen_case --target v35",
    )
    replay.add_argument("paths", nargs="+", metavar="PATH", help="prototxt files, or directories of them")
    replay.add_argument("--target", default="base", help=f"{_TARGETS} (default: base)")
    replay.add_argument("--to-yaml", action="store_true", help="print each as a kernel case, and run nothing")


def _add_case_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    """Add `run`, `show`, `draw` and `shrink`, which all take one graph or case."""
    run = commands.add_parser(
        "run",
        help="check it, or all that a selector matches, against the reference",
        epilog="example: kernels run st:backend:add_abs_test_e2e --trace trace.json",
    )
    show = commands.add_parser(
        "show",
        help="print each stage: graph, groups, schedule, tiling, C",
        epilog="example: kernels show softmax.graph --size n=64,m=1000 --stage tiling",
    )
    draw = commands.add_parser(
        "draw",
        help="draw the graph before and after fusion: DOT, and SVG if Graphviz is installed",
        epilog="example: kernels draw softmax.graph --fusion classic -o pictures",
    )
    draw.add_argument(
        "-o", "--output", default=".", metavar="FOLDER", help="where before.dot and after.dot go"
    )
    shrink = commands.add_parser(
        "shrink",
        help="make a failing case as small as it can be, and print it",
        epilog="example: kernels shrink st:backend:add_abs_test_e2e",
    )
    for command in (run, show, draw, shrink):
        command.add_argument(
            "source",
            metavar="FILE_OR_CASE",
            help="a file of graph text, a model (.onnx, .pdmodel or Paddle's .json), or a kernel case's id",
        )
        command.add_argument("--target", help=f"{_TARGETS} (default: the case's, or base)")
        command.add_argument("--fusion", metavar="POLICY", help="auto, classic or none")
        command.add_argument("--tiling", choices=("auto", "measure"), help="how the tiling is chosen")
        command.add_argument(
            "--size",
            "--sizes",
            action="append",
            type=_sizes,
            metavar="NAME=N",
            help="a size's value; repeat it for each",
        )
    for command in (run, shrink):
        _add_numerics(command)
        command.add_argument(
            "--seed", type=_seed, help="another number gives other random data (default: the case's, or 0)"
        )
    run.add_argument("--trace", metavar="FILE", help="save the last run's timeline as a Chrome trace")
    show.add_argument(
        "--stage", action="append", choices=STAGES, help="print only this stage; it may be repeated"
    )


def _sizes(text: str) -> dict[str, int]:
    pairs = [re.fullmatch(r"\s*(\w+)\s*=\s*([0-9]{1,18})\s*", part) for part in text.split(",")]
    if not all(pairs):
        raise argparse.ArgumentTypeError(f"'{text}' is not a size; write it as n=32")
    return {pair[1]: int(pair[2]) for pair in pairs if pair}
