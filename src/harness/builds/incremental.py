"""Runs a build's command so that it does only what it must, and leaves what a clean build would.

`remove_stale` deletes the products of stale steps, and `build` runs the command and records the new steps.
One run of the command is usually enough. It is repeated in two cases:

- The build tool took a file for up to date that no recorded step made, as in a tree that the user has built
  by hand. In the next round that file is hidden from the tool, which therefore makes it.
- A step that did not run has become stale, because another step rewrote one of its inputs.
"""

import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cache, cached_property

from harness.builds.dry_run import dry_run, hide_private_values
from harness.builds.staleness import (
    changed_steps,
    drop_steps,
    remove_products,
    steps_with_changed_commands,
    with_downstream,
)
from harness.builds.state import BuildState, Call, Product, load_state, product_dependencies, save_state
from harness.builds.steps import ObservedRun, StepExtractor
from harness.deps.fingerprints import always_stale
from harness.deps.observer.trace import TARGET_VARIABLE
from harness.deps.recorder import Recorder
from harness.model import BUILD_PREFIX, Case, Completed
from harness.process.job import JobContext

# Runs the build's command with these environment variables added.
Start = Callable[[Mapping[str, str]], Completed]

_MAX_ROUNDS = 4
_MAX_REASONS_SHOWN = 10
_MAX_FILES_SHOWN = 5
# Autotools projects ship these files. Their rules need programs that few machines have, so none is forced.
_AUTOTOOLS_DISTRIBUTED = re.compile(r".*/(configure|aclocal\.m4|[^/]*\.in)")


def with_make_flag(environment: Mapping[str, str], flag: str) -> dict[str, str]:
    """Return the environment variable MAKEFLAGS, with an option or a `NAME=value` added to its value."""
    # MAKEFLAGS has the form `OPTIONS -- VARIABLES`.
    options, _, variables = f" {environment.get('MAKEFLAGS', '')} ".partition(" -- ")
    if "=" in flag:
        variables += f" {flag}"
    else:
        options += f" {flag}"
    return {"MAKEFLAGS": f"{options.strip()} -- {variables.strip()}".strip().removesuffix(" --")}


class IncrementalBuild:
    """One observed build, with the state that it loads, updates and saves.

    `setup` is a digest of all that affects every step but shows in no trace, such as environment variables.
    If it differs from the recorded one, all steps are discarded at once. `build_dir` is empty for a command
    build.
    """

    def __init__(
        self, case: Case, context: JobContext, recorder: Recorder, setup: str, build_dir: str = ""
    ) -> None:
        self._case, self._context, self._recorder, self._build_dir = case, context, recorder, build_dir
        self._root, self._translator = context.job.root, recorder.translator
        self.state = load_state(self._root, case)
        # The absolute paths of stale products that the harness may not remove.
        self._unremoved: set[str] = set()
        # Stale products that held exactly what a step wrote, and so need no copy before they are remade.
        self._unaltered: set[str] = set()
        # Whether any step has written a product.
        self.has_built = False
        if self.state.setup != setup:
            self._discard(set(self.state.steps))
            self.state = BuildState(
                setup,
                configure=self.state.configure,
                settings=self.state.settings,
                directories=self.state.directories,
            )

    def save(self) -> None:
        save_state(self._root, self._case, self.state)

    def remove_stale(self) -> None:
        """Remove the products and records of the stale steps, and of the steps downstream of them."""
        state, check = self.state, self._translator.check()
        stale = changed_steps(state, state.steps, check)
        cached_dry_run = cache(lambda name: dry_run(state.invocations[name], self._context))
        stale |= steps_with_changed_commands(
            state, state.steps.keys() - with_downstream(state, stale), check, cached_dry_run
        )
        for reason in sorted(set(stale.values()))[:_MAX_REASONS_SHOWN]:
            self._context.log(f"out of date: {reason}")
        state.calls = [call for call in state.calls if not any(check.changes(call.dependencies))]
        self._discard(with_downstream(state, stale))

    def _discard(self, names: Collection[str]) -> None:
        """Remove these steps' products and records. Once no step is left, remove empty directories too."""
        products = self.state.products(names)
        check = self._translator.check()
        self._unremoved |= remove_products(self._context, products, check, self._build_dir)
        unaltered = (each.path for each in product_dependencies(products) if not check.change(each))
        self._unaltered.update(os.path.join(self._root, path) for path in unaltered)
        drop_steps(self.state, names)
        if names and not self.state.steps:
            for directory in sorted(self.state.directories, reverse=True):
                with suppress(OSError):
                    os.rmdir(os.path.join(self._root, directory))

    def build(self, start: Start, targets: Collection[str] = ()) -> tuple[Completed, Call | None]:
        """Run the command until no product is stale, and return how it ended and the record of the call.

        Call `remove_stale` first. The call is None if the command failed. A build that has not settled after
        `_MAX_ROUNDS` fails too, with a call that is never up to date.
        """
        hidden: set[str] = set()
        tried: set[str] = set()
        for _ in range(_MAX_ROUNDS):
            ended, run = self._run_once(start, hidden)
            state = self.state
            # A configured build's state also holds the steps of targets that this call did not ask for.
            names = state.upstream_steps(run.used) if self._case.is_configured else set(state.steps)
            tried |= hidden  # A file that was hidden and still not made is not tried again.
            hidden = self._untracked_targets(run, has_failed=bool(ended.status)) - tried
            # A step that did not run may have read what another has now made anew.
            outdated = not ended.status and changed_steps(
                state, names - run.steps.keys(), self._translator.check()
            )
            if not (hidden or outdated):
                call = None if ended.status else Call(frozenset(targets), frozenset(names), run.dependencies)
                break
            named = sorted(map(self._translator.name, hidden)) or ["what read the files that have changed"]
            if len(named) > _MAX_FILES_SHOWN:
                named[_MAX_FILES_SHOWN:] = ["..."]
            self._context.log(f"--- Once more, to make {', '.join(named)} ---")
            self.remove_stale()
        else:
            call = Call(
                frozenset(), frozenset(), [always_stale("its products did not settle when it last ran")]
            )
            ended = ended._replace(
                status=ended.status or 1, stderr=b"error: each run left another product stale"
            )
        if call:
            # It replaces every call whose targets it covers.
            others = [each for each in self.state.calls if not each.targets <= call.targets]
            self.state.calls = [*others, call]
        self.save()
        return ended, call

    def _run_once(self, start: Start, hidden: Collection[str]) -> tuple[Completed, ObservedRun]:
        """Run the command with these absolute paths hidden from it, and record its steps."""
        self.save()
        # Hiding a file makes the tool overwrite it. Keep a copy, since the user may have edited it.
        for path in set(hidden) - self._unaltered:
            self._context.set_aside.take(path, keeps_original=True)
        self._recorder.hidden = hidden
        try:
            # Make then exports each target's name to its recipe, which tells the recipes apart in the trace.
            ended = start(with_make_flag(self._context.environment, f"{TARGET_VARIABLE}=$$@"))
        finally:
            # Even after an interrupt, what was built stays built.
            self._recorder.hidden = ()
            run = self._record_run(hidden)
            self.save()
        return ended, run

    def _record_run(self, hidden: Collection[str]) -> ObservedRun:
        """Divide the trace of the command that has just ended into steps, and add them to the state."""
        state, observed = self.state, self._recorder.take()
        if not observed.scopes:
            return ObservedRun({}, {}, [always_stale("it could not be observed")], set(), set(), {})
        run = StepExtractor(
            observed,
            self._translator,
            state,
            self._context.environment,
            build_dir=self._build_dir,
            outputs=self._case.outputs,
            hidden=hidden,
        ).extract()
        made = {path: product for step in run.steps.values() for path, product in step.products.items()}
        self.has_built |= bool(made)
        self._unremoved -= {os.path.join(self._root, path) for path in made}
        self._update_earlier_writers(made)
        state.steps |= run.steps
        state.directories |= run.directories
        for name, invocation in run.invocations.items():
            state.invocations[name] = hide_private_values(invocation, self._context.job.private)
        return run

    def _update_earlier_writers(self, made: Mapping[str, Product]) -> None:
        """Keep the steps that wrote these files before from looking stale, now that they were rewritten."""
        state = self.state
        # Two steps may write one file.
        for name, step in state.steps.items():
            if rewritten := {path: made[path] for path in step.products.keys() & made.keys()}:
                state.steps[name] = step._replace(products={**step.products, **rewritten})
        if configure := state.configure:
            # A step may write a file for which configuring had only left a placeholder.
            products = {path: product for path, product in configure.products.items() if path not in made}
            # If configuring looked for such a file, it would not find it in a new directory either.
            read = [
                each for each in configure.dependencies if each.kind == "content" or each.path not in made
            ]
            state.configure = configure._replace(dependencies=read, products=products)

    @cached_property
    def _made_by_needs(self) -> set[str]:
        """The products of the builds that this one needs, which are up to date because those have just run.

        So a build that runs `make test` does not remake what one that runs `make` has made.
        """
        needs = (Case(need, "command", {}) for need in self._case.needs if need.startswith(BUILD_PREFIX))
        return {path for need in needs for path in load_state(self._root, need).products()}

    def _untracked_targets(self, run: ObservedRun, has_failed: bool) -> set[str]:
        """Return the files that the build took for up to date, though no recorded step made them.

        The paths are absolute. Files listed in `inputs` are the user's, and are left out. A file that turns
        out to have no rule is added to `state.sources`, so that it costs only one dry run.
        """
        state, found = self.state, set()
        known = {*state.sources, *state.products(), *self._made_by_needs}
        for name, paths in run.unknown.items():
            if unknown := {path for path in paths if self._translator.name(path) not in known}:
                targets = dry_run(run.invocations[name], self._context).targets_among(unknown)
                found |= {
                    path
                    for path in targets - set(run.invocations[name].scripts)
                    if not _AUTOTOOLS_DISTRIBUTED.fullmatch(path)
                }
                state.sources |= set(map(self._translator.name, unknown - found))
        if not self._case.is_configured and not has_failed:
            # A script may go by time stamps too, and cannot be asked for its rules. So suspect the declared
            # outputs that no step made, and the stale products that it used.
            outputs = (os.path.realpath(os.path.join(self._root, path)) for path in self._case.outputs)
            found |= {
                path for path in outputs if os.path.isfile(path) and self._translator.name(path) not in known
            }
            found |= self._unremoved.intersection(
                os.path.join(self._root, each.path) for each in run.dependencies
            )
        return found - {os.path.join(self._root, path) for path in self._case.inputs or ()}
