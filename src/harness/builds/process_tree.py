"""Arranges the scopes of a build's trace into a tree of scripts and build tools.

A scope is the observer's record of one part of the process tree. The observer starts one for Make and Ninja,
for each command that they run, and for each compiler. Make runs each line of a recipe as a process of its
own, so the lines are grouped again by the target's name, which the harness has Make export.

Accesses are indices into the trace.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from harness.builds.dry_run import command_text, is_bookkeeping
from harness.deps.footprint import WRITES
from harness.deps.observer import trace
from harness.deps.observer.trace import Scope, Trace, lstat_stamp


@dataclass
class Script:
    """A candidate for a step: the build's own command, a recipe, or a compiler that a script started."""

    # One for each command, such as each line of a recipe.
    scopes: list[Scope] = field(default_factory=list)
    # In the order of time: stretches of its own accesses, and the tools and compilers that it started.
    timeline: "list[Sequence[int] | Script | Tool]" = field(default_factory=list)
    # For a recipe of Make, the name of its target.
    target: str = ""
    # A signal may have made one of its system calls fail.
    interrupted: bool = False

    def accesses(self) -> list[int]:
        """Return its own accesses, without those of the tools and compilers that it started."""
        return _distinct(item for item in self.timeline if not isinstance(item, Script | Tool))

    def segments(self) -> "list[tuple[list[int], Script | Tool | None]]":
        """Split the timeline at each tool or compiler, and pair that with the accesses just before it.

        The last pair has the remaining accesses, and None.
        """
        segments: list[tuple[list[int], Script | Tool | None]] = []
        runs: list[Sequence[int]] = []
        for item in self.timeline:
            if isinstance(item, Script | Tool):
                segments.append((_distinct(runs), item))
                runs = []
            else:
                runs.append(item)
        return [*segments, (_distinct(runs), None)]

    def commands(self) -> list[str]:
        """Return the text of each of its commands, as the makefile or manifest has it."""
        return [command_text(scope.arguments) for scope in self.scopes]


@dataclass
class Tool:
    """One invocation of Make or Ninja, with the commands that it ran."""

    scope: Scope
    recipes: list[Script]
    # What it ran outside any recipe, as by `$(shell)`. That is everything, if MAKEFLAGS did not reach it.
    side_commands: Script


def _distinct(runs: Iterable[Sequence[int]]) -> list[int]:
    return list(dict.fromkeys(index for run in runs for index in run))


def all_accesses(node: Script | Tool) -> Iterator[int]:
    """Yield the accesses of a node and of everything below it, some perhaps more than once."""
    if isinstance(node, Tool):
        yield from node.scope.indices
    for item in node.timeline if isinstance(node, Script) else [node.side_commands, *node.recipes]:
        yield from all_accesses(item) if isinstance(item, Script | Tool) else item


def make_process_tree(observed: Trace) -> Script:
    """Return the root of the tree: the script that stands for the build's own command."""
    return _TreeBuilder(observed).root()


class _TreeBuilder:
    def __init__(self, observed: Trace) -> None:
        self._observed = observed
        self._children: dict[int, list[int]] = defaultdict(list)
        for number, scope in enumerate(observed.scopes[1:], 1):
            if scope.role != trace.ORPHANS:
                self._children[scope.parent].append(number)

    def root(self) -> Script:
        """Return the root script, whose timeline starts with the processes that lost their parent.

        Such a process may have worked for any step. By coming first, what it read is inherited by them all.
        """
        root = Script([self._observed.scopes[0]])
        for number, scope in enumerate(self._observed.scopes):
            if scope.role == trace.ORPHANS:
                self._add(number, root)
        self._add(0, root)
        return root

    def _add(self, number: int, script: Script) -> None:
        """Append the accesses of a scope, and the scopes below it, to a script's timeline."""
        scopes = self._observed.scopes
        indices, position = scopes[number].indices, 0
        script.interrupted |= scopes[number].interrupted
        for child in self._children[number]:
            script.timeline.append(indices[position : scopes[child].start])
            position = scopes[child].start
            if scopes[child].role in (trace.MAKE, trace.NINJA):
                script.timeline.append(self._tool(child))
            elif scopes[child].role == trace.COMPILER and self._leaves_a_file(scopes[child]):
                script.timeline.append(compiler := Script([scopes[child]]))
                self._add(child, compiler)
            else:
                self._add(child, script)
        script.timeline.append(indices[position:])

    def _leaves_a_file(self, scope: Scope) -> bool:
        """Say whether a compiler succeeded and left a file, which makes it a step of its own.

        Any other was run for its output or status. The script may act on that, so its reads are the script's.
        """
        accesses = (self._observed.accesses[index] for index in set(scope.indices))
        return scope.status == 0 and any(each[0] in WRITES and lstat_stamp(each[1]) for each in accesses)

    def _tool(self, number: int) -> Tool:
        """Group the commands of Make by their targets. Under Ninja, each command is a recipe."""
        scopes = self._observed.scopes
        recipes: dict[str | int, Script] = {}
        side_commands = Script()
        for child in self._children[number]:
            scope = scopes[child]
            if is_bookkeeping(command_text(scope.arguments)):
                continue
            variables = dict(each.partition("=")[::2] for each in scope.environment)
            target = variables.get(trace.TARGET_VARIABLE, "")
            if target or scopes[number].role == trace.NINJA:
                script = recipes.setdefault(target or child, Script(target=target))
                script.scopes.append(scope)
            else:
                script = side_commands
            self._add(child, script)
        return Tool(scopes[number], list(recipes.values()), side_commands)
