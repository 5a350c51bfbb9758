"""Asks Make or Ninja, without building anything, which commands it would run for its targets.

A recipe's observed commands and those of a dry run are reduced to the same form, so that their digests can be
compared: unquoted words, without the build system's bookkeeping commands.
"""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Protocol

from harness.builds.state import Invocation, Recipe
from harness.deps.digests import digest_data
from harness.deps.observer import trace
from harness.process.job import JobContext, Program

# What CMake and Meson have the build tool run to show progress, and to keep the tool's own files up to date.
_BOOKKEEPING = re.compile(
    r"cmake\S* (-E cmake_(echo_color|progress_\w+|depends) |.*--(check-build-system|regenerate-during-build)"
    r"|-P .*/VerifyGlobs\.cmake)|meson\S* --internal regenerate"
)
_JOB_OPTIONS = re.compile(r"(^| )(-j\d*|--jobserver-\w+=\S+)(?= |$)")
_MAKE_DRY_RUN_ARGUMENTS = (
    "--just-print",
    "--always-make",
    "--keep-going",
    "--jobs=1",
    "--debug=b",
    f"{trace.TARGET_VARIABLE}=$@",
    # Even a dry run executes the recipes that remake makefiles, and lines with `+` or $(MAKE). These flags
    # have the shell skip any command that has a target, so that only $(shell) really runs.
    f""".SHELLFLAGS=-c 'test -n "$${trace.TARGET_VARIABLE}" || eval "$$0"'""",
)
_MAKE_SECTION = re.compile(
    r"^ *Must remake target ['`](.*)'\.\n((?s:.*?))^ *Successfully remade target file ['`]\1'\.$",
    re.MULTILINE,
)
# The most targets to put on one command line.
_MAX_TARGETS = 2000
_QUOTING = re.compile(r"""['"\\]""")


def command_text(arguments: Sequence[str]) -> str:
    """Return a command as the makefile or manifest has it, given the arguments of its process.

    The build tool either gave that text to a shell, or split it into words by itself.
    """
    is_shell = len(arguments) > 2 and arguments[0].endswith("sh") and re.fullmatch(r"-\w*c", arguments[-2])
    return arguments[-1] if is_shell else shlex.join(arguments)


def is_bookkeeping(command: str) -> bool:
    """Say whether a command only shows progress, or keeps the build system's generated files up to date."""
    return _BOOKKEEPING.search(command) is not None


def digest_commands(commands: Iterable[str]) -> str:
    """Return a digest of commands that does not depend on how they are quoted.

    Only the digest is stored, since the text may hold a secret.
    """
    return digest_data(_normalize(commands))


def hide_private_values(invocation: Invocation, private: Collection[str]) -> Invocation:
    """Replace the job's private values in an invocation by their digests, so that it can be stored."""
    # The longest first, since one value may be part of another.
    values = sorted(private, key=len, reverse=True)
    return _substitute(invocation, {value: _placeholder(value) for value in values})


def _restore_private_values(invocation: Invocation, private: Collection[str]) -> Invocation:
    return _substitute(invocation, {_placeholder(value): value for value in private})


def _substitute(invocation: Invocation, replacements: Mapping[str, str]) -> Invocation:
    def replace(text: str) -> str:
        for old, new in replacements.items():
            text = text.replace(old, new)
        return text

    return invocation._replace(
        arguments=[replace(word) for word in invocation.arguments],
        variables={name: replace(value) for name, value in invocation.variables.items()},
    )


def _placeholder(value: str) -> str:
    return f"<{digest_data(value)}>"


def without_job_options(text: str) -> str:
    """Remove `-j` and Make's jobserver options, which differ between runs and change no product."""
    return _JOB_OPTIONS.sub("", text)


class DryRun(Protocol):
    """What an invocation would run if all its targets were out of date, or nothing if the tool fails."""

    def would_run(self, recipe: Recipe) -> bool:
        """Say whether the tool would run a recorded recipe with exactly the same commands."""

    def targets_among(self, paths: Collection[str]) -> set[str]:
        """Return those of the absolute paths that the tool has a command to make."""


def dry_run(invocation: Invocation, context: JobContext) -> DryRun:
    """Start the tool of a recorded invocation in a mode that builds nothing, and return its answers."""
    invocation = _restore_private_values(invocation, context.job.private)
    if invocation.role == trace.MAKE:
        return _MakeDryRun(invocation, context)
    return _NinjaDryRun(invocation, context)


class _MakeDryRun:
    """The output of `make -n`, divided among the targets by the lines that `--debug=b` adds."""

    def __init__(self, invocation: Invocation, context: JobContext) -> None:
        self._directory = _working_directory(invocation)
        name, *arguments = invocation.arguments
        output = _run_tool(invocation, context, [*arguments, *_MAKE_DRY_RUN_ARGUMENTS, f"MAKE={name}"])
        self._commands: dict[str, str] = defaultdict(str)
        for target, text in _MAKE_SECTION.findall(output):
            self._commands[target] += _normalize(text.replace("\\\n", "").splitlines())

    def would_run(self, recipe: Recipe) -> bool:
        return not recipe.has_exports and digest_data(self._commands.get(recipe.target)) == recipe.commands

    def targets_among(self, paths: Collection[str]) -> set[str]:
        targets = {_resolve(self._directory, name) for name, words in self._commands.items() if words}
        return targets.intersection(paths)


class _NinjaDryRun:
    """The output of `ninja -t targets` and `ninja -t commands`."""

    def __init__(self, invocation: Invocation, context: JobContext) -> None:
        self._invocation, self._context, self._directory = invocation, context, _working_directory(invocation)
        rows = (line.rpartition(": ") for line in self._query("targets", "all").splitlines())
        self._outputs = [name for name, _, rule in rows if name and rule != "phony"]

    def _query(self, *tool: str) -> str:
        manifest = [word for name in _option_values(self._invocation, "-f") for word in ("-f", name)]
        return _run_tool(self._invocation, self._context, ["-C", self._directory, *manifest, "-t", *tool])

    @cached_property
    def _commands(self) -> set[str]:
        batches = (
            self._outputs[start : start + _MAX_TARGETS]
            for start in range(0, len(self._outputs), _MAX_TARGETS)
        )
        return {
            digest_commands([line])
            for batch in batches
            for line in self._query("commands", "-s", *batch).splitlines()
        }

    def would_run(self, recipe: Recipe) -> bool:
        return recipe.commands in self._commands

    def targets_among(self, paths: Collection[str]) -> set[str]:
        # A source that is only marked GENERATED has a rule too, but its command is empty.
        names = {path: name for name in self._outputs if (path := _resolve(self._directory, name)) in paths}
        return {
            path
            for path, name in names.items()
            if path.endswith(".o") or self._query("commands", "-s", name).strip()
        }


def _resolve(directory: str, name: str) -> str:
    """Return a target's absolute path as the observer spells it: with its directory's links resolved."""
    directory, name = os.path.split(os.path.join(directory, name))
    return os.path.join(os.path.realpath(directory), name)


def _normalize(commands: Iterable[str]) -> str:
    """Return the unquoted words of the commands, each followed by NUL. Bookkeeping commands are left out."""
    words = []
    for command in commands:
        for line in () if is_bookkeeping(command) else command.replace("\\\n", "").splitlines():
            try:
                words += shlex.split(line) if _QUOTING.search(line) else line.split()
            except ValueError:
                words.append(line)
    return "".join(f"{word}\0" for word in words)


def _option_values(invocation: Invocation, short: str, long: str = "\0") -> list[str]:
    """Return the values of an option, written as `-C x`, `-Cx`, `--directory x` or `--directory=x`."""
    words = [word.replace(f"{long}=", short, 1) if word != long else short for word in invocation.arguments]
    return [word[2:] or following for word, following in pairwise([*words, ""]) if word.startswith(short)]


def _working_directory(invocation: Invocation) -> str:
    """Return the directory that the tool worked in, after its `-C` options."""
    return os.path.join(invocation.cwd, *_option_values(invocation, "-C", "--directory"))


def _run_tool(invocation: Invocation, context: JobContext, arguments: Sequence[str]) -> str:
    """Run an invocation's program unobserved with other arguments, and return its output, if any."""
    # Make's messages are parsed, so they must not be translated.
    environment = {**context.environment, **invocation.variables, "LANGUAGE": "C"}
    command = [invocation.program, *arguments]
    program = Program(command, environment, capture=True, quiet=True, cwd=invocation.cwd, is_observed=False)
    with suppress(OSError):
        return os.fsdecode(context.run(program).stdout)
    return ""
