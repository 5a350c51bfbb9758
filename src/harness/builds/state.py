"""What is on record of a build: its steps, each with what it read and the products that it wrote."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from harness import storage
from harness.builds.systems.registry import system_of
from harness.layout import STATE, path_of_id
from harness.model import Case, Dependency
from harness_hooks.reachability import reachable

_VERSION = "2"


class Product(NamedTuple):
    # That of a `product` dependency.
    fingerprint: str
    # The build created it, so the harness may remove it while it is unaltered.
    is_removable: bool


class Invocation(NamedTuple):
    """One start of Make or Ninja, with enough to ask that tool again which commands it would run."""

    role: str
    program: str
    cwd: str
    # In these two, the job's private values are stood for by their digests.
    arguments: Sequence[str]
    # Those that differ from the build's own.
    variables: Mapping[str, str]
    # The makefiles that it read, or Ninja's manifests, as absolute paths.
    scripts: Sequence[str]
    # A change to one of these may change any command, or none. The tool is asked.
    dependencies: Sequence[Dependency]


class Recipe(NamedTuple):
    """The commands that an invocation ran for one target, which has no name under Ninja."""

    invocation: str
    target: str
    # As `tools.digest_of_commands` gives it.
    commands: str
    # The makefile gave them variables, which a dry run does not show.
    has_exports: bool


class Step(NamedTuple):
    """A recipe of Make or Ninja, a compiler that a script started, or a script's own work."""

    dependencies: Sequence[Dependency]
    products: Mapping[str, Product]
    # What the scripts around it had read when it started. Steps share one object.
    inherited: Sequence[Dependency] = ()
    # The names of the steps around it, the outermost first.
    within: Sequence[str] = ()
    # Those of the steps around it, and last its own.
    recipes: Sequence[Recipe] = ()
    # Its commands, and those around it, with the project's root left out.
    signature: str = ""


class Call(NamedTuple):
    """A run of the build that succeeded."""

    targets: frozenset[str]
    steps: frozenset[str]
    # What it read outside those steps.
    dependencies: Sequence[Dependency]


@dataclass
class BuildState:
    """Paths are from the project's root."""

    # A digest of the settings and variables that every step ran under.
    setup: str = ""
    steps: dict[str, Step] = field(default_factory=dict)
    invocations: dict[str, Invocation] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    # Those that steps created.
    directories: set[str] = field(default_factory=set)
    # The files that Make or Ninja looked at, and has no rule for.
    sources: set[str] = field(default_factory=set)
    # The build system's own run.
    configure: Step | None = None
    # The digest of each setting that it left in the folder.
    settings: dict[str, str] = field(default_factory=dict)
    # For each target that makes only known files, those of it and of all that it needs.
    artifacts: dict[str, Sequence[str]] = field(default_factory=dict)

    def products(self, names: Iterable[str] | None = None) -> dict[str, Product]:
        steps = self.steps.values() if names is None else (self.steps[name] for name in names)
        return {path: product for step in steps for path, product in step.products.items()}

    def all_products(self) -> dict[str, Product]:
        """Return those of the build system's own run too."""
        return {**self.products(), **(self.configure.products if self.configure else {})}

    def makers(self) -> dict[str, list[str]]:
        """Return the names of the steps that wrote each product."""
        found = defaultdict(list)
        for name, step in self.steps.items():
            for path in step.products:
                found[path].append(name)
        return found

    def upstream_steps(self, paths: Iterable[str]) -> set[str]:
        """Return the steps that made these files, those inside them, and those that made what they read."""
        producers, inner = self.makers(), defaultdict(list)
        for name, step in self.steps.items():
            for outer in step.within[1:]:
                inner[outer].append(name)

        def predecessors(name: str) -> Iterator[str]:
            yield from inner[name]
            for path in producers.keys() & input_paths(self.steps[name]):
                yield from producers[path]

        return reachable((name for path in paths for name in producers.get(path, ())), predecessors)

    def products_for(self, targets: Collection[str]) -> dict[str, Product]:
        """Return all that went into these targets, and for some of them perhaps more."""
        names = self.upstream_steps(path for target in targets for path in self.artifacts.get(target, ()))
        if opaque := set(targets) - self.artifacts.keys():
            calls = [call for call in self.calls if not opaque.isdisjoint(call.targets)]
            is_known = opaque <= {target for call in calls for target in call.targets}
            names.update(*([call.steps for call in calls] if is_known else [self.steps]))
        return self.products(sorted(names & self.steps.keys()))

    def call_dependencies(self, call: Call) -> set[Dependency]:
        """Return all that must hold for the call to have nothing to do."""
        steps = [self.steps[name] for name in call.steps]
        lists = {id(each): each for step in steps for each in (step.dependencies, step.inherited)}
        invocations = {recipe.invocation for step in steps for recipe in step.recipes}
        return set(call.dependencies).union(
            *lists.values(),
            *(self.invocations[name].dependencies for name in invocations),
            product_dependencies(self.products(call.steps)),
        )


def input_paths(step: Step) -> set[str]:
    return {each.path for each in (*step.dependencies, *step.inherited)}


def product_dependencies(products: Mapping[str, Product]) -> Iterator[Dependency]:
    return (Dependency("product", path, product.fingerprint) for path, product in products.items())


def state_path(root: str, build: Case) -> str:
    """A configured build's lies in its folder, so the two come and go together."""
    if build.is_configured:
        return os.path.join(
            root, build.settings["build"], system_of(build.kind).private_directory, "harness.state"
        )
    return f"{root}/{STATE}/builds/{path_of_id(build.id)}"


def load_state(root: str, build: Case) -> BuildState:
    return storage.load(state_path(root, build), _VERSION) or BuildState()


def save_state(root: str, build: Case, state: BuildState) -> None:
    storage.save(state_path(root, build), _VERSION, state)
