"""Defines what is recorded of a build between runs, and loads and saves it.

The file is a pickled `BuildState` in the envelope of `storage.save`, under `_VERSION`. A command build's lies
in `build/harness/builds/`. A configured build's is `harness.state`, in the build system's private directory.
If it is missing, damaged or of another version, the state is empty: every target is then made again, and none
of the old files is deleted.

The pickle names this module and its classes, so change `_VERSION` along with their names or layout.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from harness import storage
from harness.builds.systems.registry import build_system_for
from harness.layout import STATE, id_to_path
from harness.model import Case, Dependency
from harness_hooks.reachability import reachable

_VERSION = "2"


class Product(NamedTuple):
    """A file or symbolic link that a step wrote."""

    # As in a `product` dependency: the file's digest, or the link's text.
    fingerprint: str
    # The build created it, so the harness may remove it while it is unaltered.
    is_removable: bool


class Invocation(NamedTuple):
    """One start of Make or Ninja, with enough to ask that tool again which commands it would run."""

    # `trace.MAKE` or `trace.NINJA`.
    role: str
    program: str
    cwd: str
    # Here and in `variables`, the job's private values are replaced by their digests.
    arguments: Sequence[str]
    # The environment variables that differ from the build's own.
    variables: Mapping[str, str]
    # The makefiles that it read, or Ninja's manifests, as absolute paths.
    scripts: Sequence[str]
    # A change to one of these may change any command, or none. A dry run decides.
    dependencies: Sequence[Dependency]


class Recipe(NamedTuple):
    """The commands that an invocation ran for one target."""

    # A key of `BuildState.invocations`.
    invocation: str
    # Empty under Ninja.
    target: str
    # The result of `digest_commands`.
    commands: str
    # The makefile exported variables to the commands, which a dry run does not show.
    has_exports: bool


class Step(NamedTuple):
    """The unit that is rebuilt: a recipe, a compiler that a script started, or the rest of a script."""

    dependencies: Sequence[Dependency]
    products: Mapping[str, Product]
    # What the enclosing scripts had read when it started. Steps with equal lists share one object.
    inherited: Sequence[Dependency] = ()
    # The names of the enclosing steps, the outermost first.
    within: Sequence[str] = ()
    # The recipes of the enclosing steps, and last its own.
    recipes: Sequence[Recipe] = ()
    # A digest of its commands and the enclosing ones, with the project's root left out.
    signature: str = ""


class Call(NamedTuple):
    """One successful run of the build's command. While its steps hold, its targets are up to date."""

    targets: frozenset[str]
    steps: frozenset[str]
    # What the command read outside those steps.
    dependencies: Sequence[Dependency]


@dataclass
class BuildState:
    """All that is recorded of one build. Paths are from the project's root, or absolute outside it."""

    # A digest of the settings and environment variables that every step ran under.
    setup: str = ""
    steps: dict[str, Step] = field(default_factory=dict)
    invocations: dict[str, Invocation] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    # The directories that steps created.
    directories: set[str] = field(default_factory=set)
    # The files that Make or Ninja looked at, and has no rule for.
    sources: set[str] = field(default_factory=set)
    # The last run of the build system's configure command.
    configure: Step | None = None
    # The digest of each setting that this run left in the build directory.
    settings: dict[str, str] = field(default_factory=dict)
    # For each target whose outputs are all known: those, and the outputs of its transitive dependencies.
    artifacts: dict[str, Sequence[str]] = field(default_factory=dict)

    def products(self, names: Iterable[str] | None = None) -> dict[str, Product]:
        """Return the products of the named steps, by default of all steps."""
        steps = self.steps.values() if names is None else (self.steps[name] for name in names)
        return {path: product for step in steps for path, product in step.products.items()}

    def all_products(self) -> dict[str, Product]:
        """Return the products of all steps, and those of configuring."""
        return {**self.products(), **(self.configure.products if self.configure else {})}

    def producers(self) -> dict[str, list[str]]:
        """Map each product to the names of the steps that wrote it."""
        found = defaultdict(list)
        for name, step in self.steps.items():
            for path in step.products:
                found[path].append(name)
        return found

    def upstream_steps(self, paths: Iterable[str]) -> set[str]:
        """Return the steps that went into these files.

        Those are the steps that made them and, transitively, the steps inside those and the producers of
        their inputs.
        """
        producers, inner = self.producers(), defaultdict(list)
        for name, step in self.steps.items():
            for outer in step.within[1:]:  # The first is the build's own command, which encloses them all.
                inner[outer].append(name)

        def predecessors(name: str) -> Iterator[str]:
            yield from inner[name]
            for path in producers.keys() & input_paths(self.steps[name]):
                yield from producers[path]

        return reachable((name for path in paths for name in producers.get(path, ())), predecessors)

    def products_for(self, targets: Collection[str]) -> dict[str, Product]:
        """Return the products that went into these targets, and perhaps more.

        A target with no `artifacts` stands for every step of the calls that built it, or else for the whole
        build.
        """
        names = self.upstream_steps(path for target in targets for path in self.artifacts.get(target, ()))
        if opaque := set(targets) - self.artifacts.keys():
            calls = [call for call in self.calls if not opaque.isdisjoint(call.targets)]
            is_known = opaque <= {target for call in calls for target in call.targets}
            names.update(*([call.steps for call in calls] if is_known else [self.steps]))
        return self.products(sorted(names & self.steps.keys()))

    def call_dependencies(self, call: Call) -> set[Dependency]:
        """Return all the dependencies that must hold for a repeat of the call to have nothing to do."""
        steps = [self.steps[name] for name in call.steps]
        # By identity, so that a list which many steps inherit is gone through once.
        lists = {id(each): each for step in steps for each in (step.dependencies, step.inherited)}
        invocations = {recipe.invocation for step in steps for recipe in step.recipes}
        return set(call.dependencies).union(
            *lists.values(),
            *(self.invocations[name].dependencies for name in invocations),
            product_dependencies(self.products(call.steps)),
        )


def input_paths(step: Step) -> set[str]:
    """Return the paths that a step depends on, directly or through the scripts that enclose it."""
    return {each.path for each in (*step.dependencies, *step.inherited)}


def product_dependencies(products: Mapping[str, Product]) -> Iterator[Dependency]:
    """Yield for each product a dependency that holds while it exists and is unaltered."""
    return (Dependency("product", path, product.fingerprint) for path, product in products.items())


def state_path(root: str, build: Case) -> str:
    """Return where a build's state is stored.

    A configured build's lies in its build directory, so that deleting the directory deletes the record of it
    too.
    """
    if build.is_configured:
        return os.path.join(
            root, build.settings["build"], build_system_for(build.kind).private_directory, "harness.state"
        )
    return f"{root}/{STATE}/builds/{id_to_path(build.id)}"


def load_state(root: str, build: Case) -> BuildState:
    """Return a build's recorded state, or an empty one."""
    return storage.load(state_path(root, build), _VERSION) or BuildState()


def save_state(root: str, build: Case, state: BuildState) -> None:
    """Replace a build's recorded state atomically."""
    storage.save(state_path(root, build), _VERSION, state)
