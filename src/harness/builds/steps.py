"""Divides one run of a build into steps, and works out what each depends on.

A step depends on what its own processes read. It also inherits what the enclosing scripts had read when it
started, since that may have changed its command. Of what Make reads, only hand-written makefiles are
inherited. The rest, and all that Ninja reads, belongs to the invocation: see `invocations.py`.

Only something that leaves a product becomes a step, because removing a product is the only way to make it run
again. The dependencies of anything else are "unattributed". They pass up to the enclosing step, and in the
end to the run as a whole.

A step's name is the same from run to run. It is a digest of the working directory and the target for a recipe
of Make, and of the working directory and the commands for other recipes and for compilers.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from harness.builds.accesses import BuildAccesses
from harness.builds.invocations import InvocationAnalysis
from harness.builds.process_tree import Script, Tool, all_accesses, make_process_tree
from harness.builds.state import BuildState, Invocation, Product, Recipe, Step, product_dependencies
from harness.deps.digests import digest_data
from harness.deps.fingerprints import always_stale
from harness.deps.observer import trace
from harness.deps.observer.trace import Trace
from harness.deps.translator import Translator
from harness.model import Dependency

_ROOT_STEP = "root"
# What a script writes before it starts a tool is a step of its own, named `SCRIPT up to PRODUCT`.
_SEGMENT_SEPARATOR = " up to "

# It never holds, so a step that has it runs again.
_INCOMPLETE = always_stale("a step of it failed or was interrupted")


class ObservedRun(NamedTuple):
    """What one run of the build's command adds to its state."""

    steps: dict[str, Step]
    invocations: dict[str, Invocation]
    # What the run read outside its steps.
    dependencies: list[Dependency]
    # The directories that it created.
    directories: set[str]
    # The products that it wrote or looked at.
    used: set[str]
    # For each invocation, the files that it looked at and that no step is known to make.
    unknown: dict[str, set[str]]


class _Enclosing(NamedTuple):
    """What a step gets from the scripts and tools that it runs under: the last fields of `Step`, in order."""

    inherited: tuple[Dependency, ...] = ()
    within: tuple[str, ...] = ()
    recipes: tuple[Recipe, ...] = ()
    signature: str = ""


class StepExtractor:
    """A walk over the process tree of one run, which records its steps. It does not change `state`.

    `outputs` are the build's declared outputs, and `hidden` the absolute paths that were made to seem
    missing. `build_dir` is empty for a command build.
    """

    def __init__(
        self,
        observed: Trace,
        translator: Translator,
        state: BuildState,
        environment: Mapping[str, str],
        *,
        build_dir: str,
        outputs: Collection[str],
        hidden: Collection[str],
    ) -> None:
        self._root_script = make_process_tree(observed)
        self._translator, self._state, self._environment = translator, state, environment
        self._accesses = BuildAccesses(observed, translator, state, build_dir)
        self._outputs = outputs
        self._unclaimed = set(hidden) - self._accesses.changes.keys()
        self._has_succeeded = observed.scopes[0].status == 0
        self._run = ObservedRun({}, {}, [], self._accesses.new_directories(), set(), defaultdict(set))
        # What the writers of each file read, if the file is gone again, as Make's intermediate files are.
        self._intermediates: dict[str, set[Dependency]] = defaultdict(set)

    def extract(self) -> ObservedRun:
        """Walk the tree, and return the steps and all else that was learnt. Call it once."""
        accesses, name = self._accesses, self._translator.name
        unattributed = self._record_script(self._root_script, _ROOT_STEP, _Enclosing())
        indices = self._root_script.accesses()
        # The build's script may go by time stamps too.
        unattributed += accesses.dependencies(indices, stat_as=trace.READ)
        unattributed += accesses.timestamp_dependencies(indices)
        self._run.dependencies.extend(self._translator.finalize(unattributed))
        paths = {accesses.path(index) for index in set(all_accesses(self._root_script))}
        self._run.used.update(map(name, paths & accesses.own_paths))
        return self._run

    def _record_script(
        self, script: Script, name: str, enclosing: _Enclosing, extra: Sequence[int] = ()
    ) -> list[Dependency]:
        """Record a script and the steps inside it, and return the unattributed dependencies.

        `extra` are accesses that the build tool made on the script's behalf.
        """
        accesses, indices = self._accesses, [*script.accesses(), *extra]
        products = accesses.products(indices, self._outputs) | self._claim_hidden(indices, script)
        unattributed = self._record_inner_steps(script, name, enclosing, products)
        dependencies = self._direct_dependencies(indices) + unattributed
        for path in accesses.written_paths(indices):
            if not accesses.changes[path].after:
                self._intermediates[path].update(dependencies, enclosing.inherited)
        if self._record_step(name, dependencies, products, enclosing, self._is_complete(script)):
            return unattributed if name == _ROOT_STEP else []
        return dependencies

    def _record_inner_steps(
        self, script: Script, name: str, enclosing: _Enclosing, products: dict[str, Product]
    ) -> list[Dependency]:
        """Record the tools and compilers that a script starts, and return their unattributed dependencies.

        The files that the script had finished writing before each of them become a step of their own, and are
        taken out of `products`. So in `./configure && make`, an edit to a source does not undo `./configure`.
        """
        accesses, segments = self._accesses, script.segments()
        if len(segments) == 1:
            return []
        # For each product, the number of the segment that wrote it last.
        last_writes = {
            path: number
            for number, (indices, _) in enumerate(segments)
            for path in accesses.products(indices, self._outputs)
        }
        prefix, known_steps = name + _SEGMENT_SEPARATOR, len(self._run.steps)
        # The script may read less this time, because of what it left before, so its earlier reads count too.
        earlier = (step for other, step in self._state.steps.items() if other.startswith(prefix))
        found = [
            each for step in earlier for each in step.dependencies if not accesses.is_own_path(each.path)
        ]
        inside = enclosing._replace(within=(*enclosing.within, name))
        so_far: list[int] = []
        unattributed: list[Dependency] = []
        for number, (indices, inner) in enumerate(segments):
            if inner is None:
                break
            so_far += indices
            if finished := {path: products.pop(path) for path, last in last_writes.items() if last == number}:
                # These products may depend on all that the script read, or had its tools make, until now.
                steps = list(self._run.steps.values())[known_steps:]
                made = {path: product for step in steps for path, product in step.products.items()}
                read = [*self._direct_dependencies(so_far), *unattributed, *product_dependencies(made)]
                self._record_step(prefix + min(finished), read, finished, enclosing, not script.interrupted)
            if isinstance(inner, Tool):
                # `cmake --build` reads this only to find the tool, whose commands are checked by themselves.
                cmake_cache = f"{inner.scope.cwd}/CMakeCache.txt"
                indices = [index for index in indices if accesses.path(index) != cmake_cache]
            # File sizes are not inherited, or an edit to one source would make every inner step stale.
            found += accesses.dependencies(indices, stat_as=trace.MODE)
            if script.interrupted:
                found.append(_INCOMPLETE)
            inside, found = self._inherit(inside, found), []
            if isinstance(inner, Tool):
                unattributed += self._record_tool(inner, inside)
            else:
                unattributed += self._record_compiler(inner, inside)
        return unattributed

    def _is_complete(self, script: Script) -> bool:
        """Say whether a script finished its work, so that its products can be trusted.

        A failed command counts against it only if the build failed too: otherwise the build ignores that
        failure.
        """
        return not script.interrupted and (
            self._has_succeeded or all(each.status == 0 for each in script.scopes)
        )

    def _direct_dependencies(self, indices: Sequence[int]) -> list[Dependency]:
        """Return the dependencies of these accesses, and of any intermediate files that they read."""
        accesses = self._accesses
        found = [*accesses.dependencies(indices), *accesses.timestamp_dependencies(indices)]
        if self._intermediates:
            read = (accesses.path(index) for index in indices if accesses.operation(index) == trace.READ)
            found += [each for path in read for each in self._intermediates.get(path, ())]
        return found

    def _claim_hidden(self, indices: Iterable[int], script: Script) -> dict[str, Product]:
        """Return the hidden files that a script looked at and left unchanged, as products of that script.

        A recipe that is forced to run may find its target right, and not write it. The first to look at it
        claims it.
        """
        if not self._unclaimed or script is self._root_script:
            return {}
        paths = self._unclaimed.intersection(map(self._accesses.path, indices))
        self._unclaimed -= paths
        return {name: self._accesses.product(name, False) for name in map(self._translator.name, paths)}

    def _record_step(
        self,
        name: str,
        found: list[Dependency],
        products: dict[str, Product],
        enclosing: _Enclosing,
        is_complete: bool,
    ) -> bool:
        """Record a step if it has any product, and say whether it had."""
        earlier = self._run.steps.get(name) or self._state.steps.get(name)
        dependencies = self._translator.finalize(found)
        if earlier and not earlier.products.keys() <= products.keys():
            # It may have done less this time, because of what it left before, so keep the earlier record too.
            dependencies, products = [*earlier.dependencies, *dependencies], {**earlier.products, **products}
        if not is_complete:
            dependencies.append(_INCOMPLETE)
        if products:
            inputs = tuple(each for each in dict.fromkeys(dependencies) if each.path not in products)
            self._run.steps[name] = Step(inputs, products, *enclosing)
        return bool(products)

    def _with_signature(self, enclosing: _Enclosing, script: Script) -> _Enclosing:
        """Add a script's working directory and commands to the signature."""
        cwd = [scope.cwd for scope in script.scopes[:1]]
        return enclosing._replace(
            signature=digest_data([enclosing.signature, cwd, script.commands()], self._translator.root)
        )

    def _record_compiler(self, script: Script, enclosing: _Enclosing) -> list[Dependency]:
        enclosing = self._with_signature(enclosing, script)
        return self._record_script(script, enclosing.signature, enclosing)

    def _record_tool(self, tool: Tool, enclosing: _Enclosing) -> list[Dependency]:
        """Record an invocation of Make or Ninja and its recipes, and return the unattributed dependencies."""
        accesses, interrupted = self._accesses, tool.side_commands.interrupted
        analysis = InvocationAnalysis(tool, accesses, self._translator, self._environment)
        self._run.invocations[analysis.name] = analysis.invocation
        self._run.unknown[analysis.name] |= analysis.unknown_files()
        if tool.scope.role == trace.MAKE:
            makefiles = list(accesses.dependencies(analysis.hand_written))
            enclosing = self._inherit(enclosing, [*makefiles, _INCOMPLETE] if interrupted else makefiles)

        # What the tool writes outside any recipe, as by `$(shell)`, is a step of its own.
        read = analysis.lookups + analysis.hand_written
        found = [*accesses.dependencies(read, stat_as=trace.TYPE)]
        products = accesses.products(analysis.indices + analysis.side_commands, self._outputs)
        found += self._direct_dependencies(analysis.side_commands)
        is_complete = self._is_complete(Script([tool.scope], interrupted=interrupted))
        self._record_step(analysis.name, found, products, enclosing, is_complete)

        unattributed = [*accesses.dependencies(read), *analysis.invocation.dependencies]
        for script in tool.recipes:
            recipes = (*enclosing.recipes, analysis.recipe(script))
            inside = self._with_signature(enclosing, script)._replace(recipes=recipes)
            name = digest_data([script.scopes[0].cwd, script.target or script.commands()])
            unattributed += self._record_script(script, name, inside, analysis.path_searches(script))
        return unattributed

    def _inherit(self, enclosing: _Enclosing, found: Iterable[Dependency]) -> _Enclosing:
        """Add to the dependencies that inner steps inherit."""
        inherited = tuple(dict.fromkeys([*enclosing.inherited, *self._translator.finalize(found)]))
        if len(inherited) == len(enclosing.inherited):
            # Steps go on sharing one tuple, which is then stored and checked only once.
            return enclosing
        return enclosing._replace(inherited=inherited)
