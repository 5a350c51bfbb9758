"""Asks Make or Ninja, without building anything, which command it would run for each of its targets."""

import json
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

from harness.builds.state import Invocation, Recipe
from harness.deps.observer import trace
from harness.process.job import JobContext, Program

# What CMake has the build tool run to show progress, and to keep the tool's own files up to date.
_BOOKKEEPING = re.compile(
    r"cmake\S* (-E cmake_(echo_color|progress_\w+|depends) |.*--(check-build-system|regenerate-during-build)"
    r"|-P .*/VerifyGlobs\.cmake)"
)
_JOB_OPTIONS = re.compile(r"(^| )(-j\d*|--jobserver-\w+=\S+)(?= |$)")
# It stands for $(MAKE), so that a dry run starts no other.
_NO_MAKE = "true harness-make"
_MAKE_SECTION = re.compile(
    r"^ *Must remake target ['`](.*)'\.\n((?s:.*?))^ *Successfully remade target file ['`]\1'\.$",
    re.MULTILINE,
)
_QUOTING = re.compile(r"""['"\\]""")


def command_text(arguments: Sequence[str]) -> str:
    """Return a command as the tool's script has it. The tool gave that to a shell, or split it by itself."""
    is_shell = len(arguments) > 2 and arguments[0].endswith("sh") and re.fullmatch(r"-\w*c", arguments[-2])
    return arguments[-1] if is_shell else shlex.join(arguments)


def is_bookkeeping(command: str) -> bool:
    return _BOOKKEEPING.search(command) is not None


def without_job_options(text: str) -> str:
    return _JOB_OPTIONS.sub("", text)


class DryRun:
    """What an invocation would run if all its targets were out of date, or nothing if the tool fails."""

    def __init__(self, invocation: Invocation, context: JobContext) -> None:
        self._is_make = invocation.role == trace.MAKE
        self._directory = _directory_of(invocation)
        # The commands of each target, in a form that does not depend on how they are quoted.
        self._commands: Mapping[str, str] = {}
        with suppress(OSError, ValueError):
            self._commands = (_ask_make if self._is_make else _ask_ninja)(invocation, context)
        self._all = set(self._commands.values())

    def would_run(self, recipe: Recipe) -> bool:
        ran = _words(recipe.commands)
        return not recipe.has_exports and (
            self._commands.get(recipe.target) == ran if self._is_make else ran in self._all
        )

    def targets(self) -> set[str]:
        """Return the absolute paths of the files that a command makes."""
        paths = (
            os.path.split(os.path.join(self._directory, name)) for name, own in self._commands.items() if own
        )
        return {os.path.join(os.path.realpath(directory), name) for directory, name in paths}


def _words(commands: Iterable[str]) -> str:
    """Return the words of the commands, each followed by NUL."""
    words = []
    for command in commands:
        for line in () if is_bookkeeping(command) else command.replace("\\\n", "").splitlines():
            try:
                words += shlex.split(line) if _QUOTING.search(line) else line.split()
            except ValueError:
                words.append(line)
    return "".join(f"{word}\0" for word in words)


def _values_of(invocation: Invocation, short: str, long: str = "\0") -> list[str]:
    """Return the values of an option, written as `-C x`, `-Cx`, `--directory x` or `--directory=x`."""
    words = [word.replace(f"{long}=", short, 1) if word != long else short for word in invocation.arguments]
    return [word[2:] or following for word, following in pairwise([*words, ""]) if word.startswith(short)]


def _directory_of(invocation: Invocation) -> str:
    return os.path.join(invocation.cwd, *_values_of(invocation, "-C", "--directory"))


def _output_of(invocation: Invocation, context: JobContext, arguments: Sequence[str]) -> str:
    environment = {**context.environment, **invocation.variables, "LANGUAGE": "C"}
    command = [invocation.program, *arguments]
    program = Program(command, environment, capture=True, quiet=True, cwd=invocation.cwd, is_observed=False)
    return os.fsdecode(context.run(program).stdout)


def _ask_make(invocation: Invocation, context: JobContext) -> dict[str, str]:
    directory = _directory_of(invocation)
    # Even a dry run remakes the makefiles, unless they are said to be old, under the names that Make knows.
    old = [
        f"--old-file={name}"
        for path in invocation.scripts
        for name in (path, os.path.relpath(path, directory))
    ]
    options = ["--just-print", "--always-make", "--keep-going", "--jobs=1", "--debug=b", f"MAKE={_NO_MAKE}"]
    output = _output_of(invocation, context, [*old, *invocation.arguments[1:], *options])
    commands: dict[str, str] = defaultdict(str)
    for target, text in _MAKE_SECTION.findall(output.replace(_NO_MAKE, invocation.arguments[0])):
        commands[target] += _words(text.replace("\\\n", "").splitlines())
    return commands


def _ask_ninja(invocation: Invocation, context: JobContext) -> dict[str, str]:
    manifest = [word for name in _values_of(invocation, "-f") for word in ("-f", name)]
    output = _output_of(invocation, context, ["-C", _directory_of(invocation), *manifest, "-t", "compdb"])
    return {
        entry["output"]: _words([entry["command"]]) for entry in json.loads(output[output.index("[\n") :])
    }
