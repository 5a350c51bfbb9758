"""The flags of the shell script that the harness replaces, as arguments for `harness run`."""

from collections.abc import Sequence

from harness.commands.parser import Parser
from harness.errors import HarnessError
from harness.manifest.old_params import OLD_PARAMS
from harness.manifest.project import Project

_ALL = "all"


class ScriptFlags:
    def __init__(self, arguments: Sequence[str]) -> None:
        parser = Parser(prog="harness", add_help=False, allow_abbrev=False)
        for flags in (("-u", "--ut"), ("-s", "--st"), ("-c", "--cov"), ("-v",)):
            parser.add_argument(*flags, action="store_true")
        parser.add_argument("-m", "--module")
        for flag in ("-j", *(f"--{name}" for name in OLD_PARAMS)):
            parser.add_argument(flag)
        end = arguments.index("--") if "--" in arguments else len(arguments)
        known, rest = parser.parse_known_args(arguments[:end])
        given = vars(known)
        self._levels = [level for level in ("ut", "st") if given[level]] or ["ut", "st"]
        self._module = _ALL if known.module is None else known.module
        self.arguments = [
            *["--cov"] * known.cov,
            *["-v"] * known.v,
            *(("-j", known.j) if known.j is not None else ()),
            *(f"--{name}={given[name]}" for name in OLD_PARAMS if given[name] is not None),
            *rest,
            *arguments[end:],
        ]

    def selectors(self, project: Project) -> list[str]:
        """`LEVEL:MODULE` for each level that has the module. `all` is the level, unless it is a group."""
        names = {*project.shared.groups, *project.selectors.suites}
        modules: dict[str, dict[str, str]] = {}
        for level, _, module in (name.partition(":") for name in sorted(names)):
            if level in self._levels:
                modules.setdefault(module or _ALL, {})[level] = f"{level}:{module}" if module else level
        levels = " or ".join(f"{level}:" for level in self._levels)
        if not modules:
            raise HarnessError(
                f"no suite or group starts with {levels}. To run any others, use `harness run`."
            )
        if self._module not in modules:
            raise HarnessError(
                f"unknown module '{self._module}' for {levels} Known: {', '.join(sorted(modules))}."
            )
        return list(modules[self._module].values())
