"""Finds the stale steps of a build, and removes their products.

A step is stale if a clean build might not give the same result: a dependency, a product or its command has
changed, or a step upstream is stale. With its products gone, the build tool runs it again whatever the time
stamps say.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from itertools import chain

from harness.builds.accesses import is_externally_managed
from harness.builds.dry_run import DryRun
from harness.builds.state import BuildState, Product, Step, input_paths, product_dependencies
from harness.cache.ownership import is_behind_a_link
from harness.deps.check import DependencyCheck
from harness.process.job import JobContext
from harness_hooks.reachability import reachable


def changed_steps(state: BuildState, names: Collection[str], check: DependencyCheck) -> dict[str, str]:
    """Return those of the named steps whose dependencies or products have changed, each with a reason."""

    def reason(step: Step) -> str:
        changes = check.changes([*step.dependencies, *product_dependencies(step.products)])
        return next(chain(check.shared_changes(step.inherited), changes), "")

    return {name: change for name in names if (change := reason(state.steps[name]))}


def steps_with_changed_commands(
    state: BuildState, names: Collection[str], check: DependencyCheck, dry_run: Callable[[str], DryRun]
) -> dict[str, str]:
    """Return those of the named steps that their tool would now run with another command, or not at all.

    `dry_run` takes an invocation's name. It is called only if that invocation's dependencies have changed.
    Their fingerprints in `state` are then brought up to date, so the caller must discard the steps returned.
    """
    suspect = {name for name, each in state.invocations.items() if any(check.changes(each.dependencies))}
    found = {
        name: "its command has changed"
        for name in names
        if any(
            recipe.invocation in suspect and not dry_run(recipe.invocation).would_run(recipe)
            for recipe in state.steps[name].recipes
        )
    }
    for name in suspect:
        invocation = state.invocations[name]
        now = [each._replace(fingerprint=check.fingerprint(each)) for each in invocation.dependencies]
        state.invocations[name] = invocation._replace(
            dependencies=[each for each in now if each.kind != "always"]
        )
    return found


def with_downstream(state: BuildState, stale: Collection[str]) -> set[str]:
    """Return the stale steps, with all that must transitively run again because of them.

    Those are the steps that read or also write a stale step's product, and the steps that enclose a stale
    step.
    """
    producers, affected = state.producers(), defaultdict(list)
    for name, step in state.steps.items() if stale else ():
        for path in producers.keys() & (input_paths(step) | step.products.keys()):
            for producer in producers[path]:
                affected[producer].append(name)
        for outer in step.within:
            affected[name].append(outer)

    def successors(name: str) -> Iterator[str]:
        return (other for other in affected[name] if other in state.steps)

    return reachable(stale, successors)


def remove_products(
    context: JobContext, products: Mapping[str, Product], check: DependencyCheck, build_dir: str = ""
) -> set[str]:
    """Delete the products that are removable and unaltered, and return the absolute paths that are left.

    Any other product inside `build_dir` is set aside, since a case might run it there. Files that lie behind
    a symbolic link, or are externally managed, stay where they are.
    """
    left = set()
    for dependency, product in zip(product_dependencies(products), products.values(), strict=True):
        path = os.path.join(context.job.root, dependency.path)
        if os.path.lexists(path) and not is_behind_a_link(path):
            is_unaltered = not check.change(dependency)
            if product.is_removable and is_unaltered:
                with suppress(OSError):
                    os.unlink(path)
            elif (
                build_dir
                and path.startswith(build_dir + "/")
                and not is_externally_managed(path.removeprefix(build_dir))
            ):
                context.set_aside.take(path, is_replaceable=is_unaltered)
        if os.path.lexists(path):
            left.add(path)
    return left


def drop_steps(state: BuildState, names: Collection[str]) -> None:
    """Drop steps from the state, with the calls that include them and the invocations that no step uses."""
    for name in names:
        del state.steps[name]
    used = {recipe.invocation for step in state.steps.values() for recipe in step.recipes}
    state.invocations = {name: invocation for name, invocation in state.invocations.items() if name in used}
    state.calls = [call for call in state.calls if call.steps.isdisjoint(names)]
