"""Runs a command build, which may be Make or any other tool behind a script."""

from collections.abc import Sequence

from harness.builds.incremental import IncrementalBuild, with_make_flag
from harness.builds.staleness import remove_products
from harness.builds.state import BuildState, load_state, save_state
from harness.cache.digests import digest_data
from harness.cache.files import FileDigests
from harness.cache.mentions import file_mentions
from harness.deps.check import DependencyCheck
from harness.model import Case, Completed, Dependency
from harness.process.job import JobContext


def run_build(case: Case, context: JobContext, arguments: Sequence[str]) -> Completed:
    recorder, root = context.recorder, context.job.root
    if recorder is None or recorder.obstacle:
        return _run_unobserved(case, context, arguments)
    build = IncrementalBuild(case, context, recorder, digest_data([context.job.setup, arguments, case.cwd]))
    build.remove_stale()
    ended, call = build.build(lambda variables: context.execute(arguments, env=variables))
    if call:
        products = build.state.products()
        recorder.add(build.state.dependencies_of(call), written=[*products, *build.state.directories])
        # In a copy of the project, such a product would lead back to the original's files.
        if any(file_mentions(recorder.translator.files.absolute(path), root) for path in products):
            recorder.add([Dependency("root", "", root)])
    return ended


def _run_unobserved(case: Case, context: JobContext, arguments: Sequence[str]) -> Completed:
    """Nothing is known of what its steps read, so none is trusted."""
    root = context.job.root
    if products := load_state(root, case).products():
        remove_products(root, products, DependencyCheck(FileDigests(root), {}), "")
        save_state(root, case, BuildState())
    return context.execute(arguments, env=with_make_flag(context.environment, "--always-make"))
