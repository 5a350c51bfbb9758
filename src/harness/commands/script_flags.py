"""`harness -u -m NAME ...`: runs tests by the flags of the shell script that the harness replaces.

A level (`-u` for `ut`, `-s` for `st`) and a module (`-m`) become the selector `LEVEL:MODULE`. Any other flag
means what it does to `harness run`. The tasks of dodo.py do not run.
"""

from collections.abc import Sequence
from typing import NamedTuple

from harness.commands.parser import Parser, parse_request, split_at_dashes
from harness.engine.workspace import Workspace
from harness.errors import HarnessError
from harness.manifest.project import Project
from harness.manifest.schema import SCRIPT_PARAMS

# The end of `harness --help`.
HELP = """\
Without a command, it takes the flags of a test script:

  harness [-u|--ut] [-s|--st] [-m|--module NAME] [-jN] [-c|--cov] [-v]
          [--ascend_install_path=PATH] [--ascend_3rd_lib_path=PATH]

The module is `all` by default, and the level both.

example: harness run st:backend, or harness -s -m backend"""

_LEVELS = ("ut", "st")
_ALL = "all"


class _Flags(NamedTuple):
    levels: Sequence[str]
    module: str
    # The other flags, as arguments for `harness run`.
    run_arguments: Sequence[str]


def run(workspace: Workspace, arguments: Sequence[str]) -> int:
    """Run the suites that the flags select, and return the exit status."""
    # Every `harness` command imports this module for `HELP`, and most of them run nothing.
    from harness.commands.run_selection import run_selection

    flags = _parse(arguments)
    request = parse_request("harness", "run", flags.run_arguments)
    if request.selectors:
        raise HarnessError(
            f"unexpected '{request.selectors[0]}'. Name a module with -m, or use `harness run SELECTOR`."
        )
    project = workspace.load(request.params, covered=request.options.covered)
    return run_selection(workspace, request._replace(selectors=_selectors(project, flags))).status


def _parse(arguments: Sequence[str]) -> _Flags:
    parser = Parser(prog="harness", add_help=False, allow_abbrev=False)
    parser.add_argument("-u", "--ut", action="store_true")
    parser.add_argument("-s", "--st", action="store_true")
    parser.add_argument("-m", "--module", default=_ALL)
    # `harness run` takes these too. They are declared here so that `-ucj8` and `--NAME PATH` can be read.
    parser.add_argument("-c", "--cov", action="store_true")
    parser.add_argument("-v", action="store_true")
    parser.add_argument("-j")
    for name in SCRIPT_PARAMS:
        parser.add_argument(f"--{name}")
    words, after_dashes = split_at_dashes(arguments)
    given, left_over = parser.parse_known_args(words)

    forwarded = [f"--{name}={value}" for name in SCRIPT_PARAMS if (value := getattr(given, name)) is not None]
    if given.cov:
        forwarded.append("--cov")
    if given.v:
        forwarded.append("-v")
    if given.j is not None:
        forwarded += ["-j", given.j]
    levels = [level for level in _LEVELS if getattr(given, level)] or _LEVELS
    return _Flags(levels, given.module, [*forwarded, *left_over, "--", *after_dashes])


def _selectors(project: Project, flags: _Flags) -> list[str]:
    """Return `LEVEL:MODULE` for each of the levels that has the module.

    The module `all` stands for the group `LEVEL:all` if there is one, and otherwise for the whole level.
    """
    names = {*project.shared.groups, *project.selectors.suites}
    # For each module, its selector at each level. `LEVEL:all` sorts after `LEVEL`, and so replaces it.
    modules: dict[str, dict[str, str]] = {}
    for level, _, module in (name.partition(":") for name in sorted(names)):
        if level in flags.levels:
            modules.setdefault(module or _ALL, {})[level] = f"{level}:{module}" if module else level
    levels = " or ".join(f"{level}:" for level in flags.levels)
    if not modules:
        raise HarnessError(f"no suite or group starts with {levels}. To run any others, use `harness run`.")
    if flags.module not in modules:
        raise HarnessError(
            f"unknown module '{flags.module}' for {levels} Known: {', '.join(sorted(modules))}."
        )
    return list(modules[flags.module].values())
