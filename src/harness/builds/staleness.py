"""Finds the steps of a build that a clean build would not repeat, and removes their products.

The build tool then makes those again, whatever their time stamps say.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from itertools import chain

from harness.builds.accesses import is_managed
from harness.builds.state import BuildState, Product, Step, paths_of, product_dependencies
from harness.builds.tools import DryRun
from harness.cache.ownership import is_behind_a_link
from harness.deps.check import DependencyCheck
from harness.process.job import JobContext
from harness_hooks.reachability import reachable


def changed_steps(state: BuildState, names: Collection[str], check: DependencyCheck) -> dict[str, str]:
    """Return those of the steps whose dependencies or products have changed, each with a reason."""

    def reason(step: Step) -> str:
        own = check.changes([*step.dependencies, *product_dependencies(step.products)])
        return next(chain(check.shared_changes(step.inherited), own), "")

    return {name: why for name in names if (why := reason(state.steps[name]))}


def steps_with_other_commands(
    state: BuildState, names: Collection[str], check: DependencyCheck, dry_run: Callable[[str], DryRun]
) -> dict[str, str]:
    """Return those of the steps that their tool would now run with another command, or not at all."""
    doubted = {name for name, own in state.invocations.items() if any(check.changes(own.dependencies))}
    found = {
        name: "its command has changed"
        for name in names
        if any(
            recipe.invocation in doubted and not dry_run(recipe.invocation).would_run(recipe)
            for recipe in state.steps[name].recipes
        )
    }
    for name in doubted:
        invocation = state.invocations[name]
        now = [each._replace(fingerprint=check.fingerprint(each)) for each in invocation.dependencies]
        state.invocations[name] = invocation._replace(
            dependencies=[each for each in now if each.kind != "always"]
        )
    return found


def with_affected(state: BuildState, stale: Collection[str]) -> set[str]:
    """Add the steps that read a stale step's products or lie around one, and so on."""
    makers, affected = state.makers(), defaultdict(list)
    for name, step in state.steps.items() if stale else ():
        for path in makers.keys() & (paths_of(step) | step.products.keys()):
            for maker in makers[path]:
                affected[maker].append(name)
        for outer in step.within:
            affected[name].append(outer)

    def after(name: str) -> Iterator[str]:
        return (other for other in affected[name] if other in state.steps)

    return reachable(stale, after)


def remove_products(
    context: JobContext, products: Mapping[str, Product], check: DependencyCheck, folder: str = ""
) -> set[str]:
    """Remove those that are ours and unaltered, and return those that are left.

    None is left in a configured build's `folder`, where a case would run it. The others there are set aside.
    """
    left = set()
    for dependency, product in zip(product_dependencies(products), products.values(), strict=True):
        path = os.path.join(context.job.root, dependency.path)
        if os.path.lexists(path) and not is_behind_a_link(path):
            is_unaltered = not check.change(dependency)
            if product.is_ours and is_unaltered:
                with suppress(OSError):
                    os.unlink(path)
            elif folder and path.startswith(folder + "/") and not is_managed(path.removeprefix(folder)):
                context.set_aside.take(path, is_replaceable=is_unaltered)
        if os.path.lexists(path):
            left.add(path)
    return left


def forget(state: BuildState, names: Collection[str]) -> None:
    for name in names:
        del state.steps[name]
    used = {recipe.invocation for step in state.steps.values() for recipe in step.recipes}
    state.invocations = {name: own for name, own in state.invocations.items() if name in used}
    state.calls = [call for call in state.calls if call.steps.isdisjoint(names)]
