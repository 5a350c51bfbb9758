"""Divides one run of a build into steps, and works out what each depends on.

A step depends on what its own processes read, and on what the scripts around it had read when it started,
since that may have changed its command. Of what Make reads, only a hand-written makefile counts so. The rest,
and all that Ninja reads, belongs to the invocation: if it changes, the tool is asked about its commands.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from harness.builds.accesses import BuildAccesses
from harness.builds.invocations import ToolAccesses
from harness.builds.scopes import Script, Tool, all_accesses, tree_of
from harness.builds.state import BuildState, Invocation, Product, Recipe, Step, product_dependencies
from harness.deps.dependencies import always
from harness.deps.digests import digest_data
from harness.deps.observer import trace
from harness.deps.observer.trace import Trace
from harness.deps.translation import Translator
from harness.model import Dependency

ROOT = "root"
# What a script writes before it starts a tool is a step apart, named by the script, this, and a product.
_PART = " up to "

_UNSOUND = always("a step of it failed or was interrupted")


class Run(NamedTuple):
    steps: dict[str, Step]
    invocations: dict[str, Invocation]
    # What the run read outside its steps.
    dependencies: list[Dependency]
    directories: set[str]
    # The products that it wrote or looked at.
    used: set[str]
    # For each invocation, the files that it looked at and that no step is known to make.
    unknown: dict[str, set[str]]


class _Around(NamedTuple):
    """What a step gets from the scripts and tools that it runs under."""

    inherited: tuple[Dependency, ...] = ()
    within: tuple[str, ...] = ()
    recipes: tuple[Recipe, ...] = ()
    signature: str = ""


class Divider:
    """`hidden` are the absolute paths that seemed missing to the build's tools, and `folder` is CMake's."""

    def __init__(
        self,
        observed: Trace,
        translator: Translator,
        state: BuildState,
        environment: Mapping[str, str],
        *,
        folder: str,
        outputs: Collection[str],
        hidden: Collection[str],
    ) -> None:
        self._root_script = tree_of(observed)
        self._translator, self._state, self._environment = translator, state, environment
        self._accesses = BuildAccesses(observed, translator, state, folder)
        self._outputs = outputs
        self._unclaimed = set(hidden) - self._accesses.changes.keys()
        self._has_succeeded = observed.scopes[0].status == 0
        self._run = Run({}, {}, [], self._accesses.new_directories(), set(), defaultdict(set))
        # For a file that is gone again, such as one that Make removes as intermediate: what its writers read.
        self._behind: dict[str, set[Dependency]] = defaultdict(set)

    def run(self) -> Run:
        accesses, name = self._accesses, self._translator.name
        loose = self._script(self._root_script, ROOT, _Around())
        own = self._root_script.accesses()
        # The build's script may go by time stamps too.
        loose += [*accesses.dependencies(own, stat_as=trace.READ), *accesses.compared(own)]
        self._run.dependencies.extend(self._translator.completed(loose))
        paths = {accesses.path(index) for index in set(all_accesses(self._root_script))}
        self._run.used.update(map(name, paths & accesses.own))
        return self._run

    def _script(
        self, script: Script, name: str, around: _Around, extra: Sequence[int] = ()
    ) -> list[Dependency]:
        """Record its steps, and return what it read that no product of its own stands for."""
        accesses, own = self._accesses, [*script.accesses(), *extra]
        products = accesses.products(own, self._outputs) | self._claimed(own, script)
        loose = self._inner_steps(script, name, around, products)
        dependencies = self._own_dependencies(own) + loose
        for path in accesses.written_by(own):
            if not accesses.changes[path].after:
                self._behind[path].update(dependencies, around.inherited)
        if self._record(name, dependencies, products, around, self._is_sound(script)):
            return loose if name == ROOT else []
        return dependencies

    def _inner_steps(
        self, script: Script, name: str, around: _Around, products: dict[str, Product]
    ) -> list[Dependency]:
        """Record the steps of the tools that a script starts, and of what it finished writing before each.

        Those are taken out of its `products`, so that an edit to a source does not undo `./configure`.
        """
        accesses, parts = self._accesses, script.parts()
        if len(parts) == 1:
            return []
        last_writes = {
            path: number
            for number, (own, _) in enumerate(parts)
            for path in accesses.products(own, self._outputs)
        }
        # This time it may read less, because of what it left before.
        earlier = (step for other, step in self._state.steps.items() if other.startswith(name + _PART))
        found = [each for step in earlier for each in step.dependencies if not accesses.is_own(each.path)]
        inside, known_steps = around._replace(within=(*around.within, name)), len(self._run.steps)
        seen: list[int] = []
        loose: list[Dependency] = []
        for number, (own, inner) in enumerate(parts):
            if inner is None:
                break
            seen += own
            if done := {path: products.pop(path) for path, last in last_writes.items() if last == number}:
                made = {
                    path: each
                    for step in list(self._run.steps.values())[known_steps:]
                    for path, each in step.products.items()
                }
                dependencies = [*self._own_dependencies(seen), *loose, *product_dependencies(made)]
                self._record(name + _PART + min(done), dependencies, done, around, not script.interrupted)
            if isinstance(inner, Tool):
                # `cmake --build` reads this only to find the tool, whose commands are checked by themselves.
                own = [index for index in own if accesses.path(index) != f"{inner.scope.cwd}/CMakeCache.txt"]
            # Only its own step depends on a file's size, or an edit to one source would spoil them all.
            found += [*accesses.dependencies(own, stat_as=trace.MODE), *[_UNSOUND] * script.interrupted]
            inside, found = self._inheriting(inside, found), []
            loose += self._tool(inner, inside) if isinstance(inner, Tool) else self._compiler(inner, inside)
        return loose

    def _is_sound(self, script: Script) -> bool:
        """A build that succeeded may have had commands whose failure it ignores."""
        return not script.interrupted and (
            self._has_succeeded or all(each.status == 0 for each in script.scopes)
        )

    def _own_dependencies(self, indices: Sequence[int]) -> list[Dependency]:
        accesses = self._accesses
        found = [*accesses.dependencies(indices), *accesses.compared(indices)]
        if self._behind:
            read = (accesses.path(index) for index in indices if accesses.operation(index) == trace.READ)
            found += [each for path in read for each in self._behind.get(path, ())]
        return found

    def _claimed(self, indices: Iterable[int], script: Script) -> dict[str, Product]:
        """A recipe that was made to run may find its target right, and leave it. It is still its product."""
        if not self._unclaimed or script is self._root_script:
            return {}
        paths = self._unclaimed.intersection(map(self._accesses.path, indices))
        self._unclaimed -= paths
        return {name: self._accesses.product(name, False) for name in map(self._translator.name, paths)}

    def _record(
        self,
        name: str,
        found: list[Dependency],
        products: dict[str, Product],
        around: _Around,
        is_sound: bool,
    ) -> bool:
        """Return whether it is on record as a step, which takes a product."""
        earlier = self._run.steps.get(name) or self._state.steps.get(name)
        dependencies = self._translator.completed(found)
        if earlier and not earlier.products.keys() <= products.keys():
            # It may have done less this time, because of what it left before.
            dependencies, products = [*earlier.dependencies, *dependencies], {**earlier.products, **products}
        if not is_sound:
            dependencies.append(_UNSOUND)
        if products:
            own = tuple(each for each in dict.fromkeys(dependencies) if each.path not in products)
            self._run.steps[name] = Step(own, products, *around)
        return bool(products)

    def _signed(self, around: _Around, script: Script) -> _Around:
        cwd = [scope.cwd for scope in script.scopes[:1]]
        return around._replace(
            signature=digest_data([around.signature, cwd, script.commands()], self._translator.root)
        )

    def _compiler(self, script: Script, around: _Around) -> list[Dependency]:
        around = self._signed(around, script)
        return self._script(script, around.signature, around)

    def _tool(self, tool: Tool, around: _Around) -> list[Dependency]:
        """Record the steps of its recipes, and return what it read that none of their products stands for."""
        accesses, own = (
            self._accesses,
            ToolAccesses(tool, self._accesses, self._translator, self._environment),
        )
        self._run.invocations[own.name] = own.invocation
        self._run.unknown[own.name] |= own.unknown_files()
        if tool.scope.role == trace.MAKE:
            found = [*accesses.dependencies(own.hand_written), *[_UNSOUND] * tool.helpers.interrupted]
            around = self._inheriting(around, found)
        # What it writes outside any recipe, as by `$(shell)`, is a step of its own.
        found = [*accesses.dependencies(own.looks + own.hand_written, stat_as=trace.TYPE)]
        products = accesses.products(own.own + own.helpers, self._outputs)
        is_sound = self._is_sound(Script([tool.scope], interrupted=tool.helpers.interrupted))
        self._record(own.name, found + self._own_dependencies(own.helpers), products, around, is_sound)

        loose = [*accesses.dependencies(own.looks + own.hand_written), *own.invocation.dependencies]
        for script in tool.recipes:
            recipe = own.recipe(script)
            inside = self._signed(around, script)._replace(recipes=(*around.recipes, recipe))
            name = digest_data([script.scopes[0].cwd, script.target or script.commands()])
            loose += self._script(script, name, inside, own.searches_for(script))
        return loose

    def _inheriting(self, around: _Around, found: Iterable[Dependency]) -> _Around:
        """Steps go on sharing one object for as long as nothing is added."""
        inherited = tuple(dict.fromkeys([*around.inherited, *self._translator.completed(found)]))
        return around._replace(inherited=inherited) if len(inherited) > len(around.inherited) else around
