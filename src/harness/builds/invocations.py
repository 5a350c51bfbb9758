"""Classifies what one invocation of Make or Ninja read, by how it can affect the commands that it runs.

If every recipe depended on all that its build tool read, adding one source would rebuild everything. So only
hand-written makefiles count for every recipe. Generated files, wildcards and `$(shell)` count for the
invocation: when one changes, a dry run shows which recipes now have other commands.
"""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import cached_property

from harness.builds.accesses import BuildAccesses
from harness.builds.dry_run import digest_commands, without_job_options
from harness.builds.process_tree import Script, Tool, all_accesses
from harness.builds.state import Invocation, Recipe
from harness.deps.digests import digest_data
from harness.deps.observer import trace
from harness.deps.translator import Translator

# Make sets these environment variables by itself.
_MAKE_VARIABLES = (
    "MAKEFLAGS",
    "MAKELEVEL",
    "MAKEOVERRIDES",
    "MFLAGS",
    "MAKE_TERMOUT",
    "MAKE_TERMERR",
    "GNUMAKEFLAGS",
)
_SHARED_LIBRARY = re.compile(r"\.so(\.[\w.]+)?$")


class _Origin(Enum):
    """Where a file that the build tool read came from, which decides what depends on it."""

    # A hand-written makefile, or the tool's own program. It counts for every recipe.
    HAND_WRITTEN = 1
    # A makefile that CMake wrote, or a file of Ninja's. It can change only commands, which a dry run shows.
    GENERATED = 2
    # A compiler's list of prerequisites, which can change no command.
    DEPFILE = 3


class InvocationAnalysis:
    """The accesses of one invocation outside its recipes, sorted into groups, and its `Invocation` record.

    Accesses are indices into the trace. `environment` is that of the whole build.
    """

    def __init__(
        self, tool: Tool, accesses: BuildAccesses, translator: Translator, environment: Mapping[str, str]
    ) -> None:
        self._scope, self._accesses, self._translator = tool.scope, accesses, translator
        # The accesses of the tool's own process, and of the commands that it ran outside any recipe.
        self.indices = list(dict.fromkeys(tool.scope.indices))
        self.side_commands = list(dict.fromkeys(all_accesses(tool.side_commands)))
        read = (
            index
            for index in self.indices
            if accesses.operation(index) == trace.READ and accesses.existed(index)
        )
        origins = {index: self._classify(accesses.path(index)) for index in read}
        generated = [index for index, origin in origins.items() if origin is _Origin.GENERATED]
        self.hand_written = [index for index, origin in origins.items() if origin is _Origin.HAND_WRITTEN]
        # CMake's makefiles have no wildcards, and Ninja has none at all.
        has_wildcards = tool.scope.role == trace.MAKE and not generated
        # All but the reads: time stamps, missing files, and the listings behind wildcards.
        self.lookups = [
            index
            for index in self.indices
            if index not in origins and (has_wildcards or accesses.operation(index) != trace.LIST)
        ]
        command_inputs = [*generated, *(self.lookups if has_wildcards else ()), *self.side_commands]
        self.invocation = self._invocation(list(origins), command_inputs, environment)
        arguments = without_job_options(" ".join(tool.scope.arguments))
        # The key in `BuildState.invocations`. It is the same from run to run, whatever `-j` is.
        self.name = digest_data([tool.scope.cwd, arguments, self.invocation.variables])

    def _classify(self, path: str) -> _Origin:
        if self._scope.role == trace.NINJA:
            is_manifest = path.endswith(".ninja") or self._translator.name(path)[0] != "/"
            return _Origin.GENERATED if is_manifest else _Origin.HAND_WRITTEN
        if "/CMakeFiles/" in path:
            return _Origin.GENERATED
        with suppress(OSError), open(path, "rb") as file:
            if file.read(22) == b"# CMAKE generated file":
                return _Origin.GENERATED
            if path in self._accesses.own_paths:
                # A file that the build wrote, with no variable, recipe or include in it, lists prerequisites.
                file.seek(0)
                text = file.read()
                if not any(mark in text for mark in (b"=", b"$", b"\n\t", b";", b"include ")):
                    return _Origin.DEPFILE
        return _Origin.HAND_WRITTEN

    def _invocation(
        self, read: Sequence[int], command_inputs: Sequence[int], environment: Mapping[str, str]
    ) -> Invocation:
        """Make the record from the tool's reads, and from the accesses that may change its commands."""
        scope, accesses = self._scope, self._accesses
        variables = {
            name: without_job_options(value) if name in _MAKE_VARIABLES else value
            for name, _, value in (each.partition("=") for each in scope.environment)
            if value != environment.get(name) and name != trace.TARGET_VARIABLE
        }
        # The first access of a tool's scope is to its program.
        program, *others = map(accesses.path, read)
        scripts = [path for path in others if not _SHARED_LIBRARY.search(path)]
        dependencies = self._translator.finalize(accesses.dependencies(command_inputs, stat_as=trace.TYPE))
        return Invocation(scope.role, program, scope.cwd, scope.arguments, variables, scripts, dependencies)

    def unknown_files(self) -> set[str]:
        """Return the files whose time stamps the tool checked, and that no step is known to make."""
        accesses = self._accesses
        return {
            accesses.path(index) for index in self.lookups if accesses.operation(index) == trace.TIME
        } - accesses.own_paths

    def recipe(self, script: Script) -> Recipe:
        """Return the record of one of the invocation's recipes."""
        # Make also exports the variables of its command line, but those are not the makefile's.
        flags = (each for each in self._scope.environment if each.startswith("MAKEFLAGS="))
        given = set(re.findall(r"([\w.-]+):?=", " ".join([*self._scope.arguments, *flags])))
        names = {each.partition("=")[0] for scope in script.scopes for each in scope.environment}
        has_exports = bool(names.difference(given, _MAKE_VARIABLES, [trace.TARGET_VARIABLE]))
        return Recipe(self.name, script.target, digest_commands(script.commands()), has_exports)

    def path_searches(self, script: Script) -> list[int]:
        """Return Make's searches of PATH for a recipe's programs, which it may start without a shell."""
        programs = (scope.arguments[0] for scope in script.scopes if scope.arguments)
        return [index for program in programs for index in self._lookups_by_name.get(program, ())]

    @cached_property
    def _lookups_by_name(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for index in self.lookups if self._scope.role == trace.MAKE else ():
            found[os.path.basename(self._accesses.path(index))].append(index)
        return found
