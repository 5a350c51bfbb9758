"""Runs a command build: one with a `run` key, which may start Make or any other tool."""

from collections.abc import Mapping

from harness.builds.incremental import IncrementalBuild, with_make_flag
from harness.builds.staleness import remove_products
from harness.builds.state import BuildState, load_state, save_state
from harness.cache.embedded_root import file_embeds_root
from harness.deps.check import DependencyCheck
from harness.deps.digests import digest_data
from harness.deps.file_digests import FileDigests
from harness.model import Case, Completed, Dependency
from harness.process.job import JobContext, Program


def run_build(case: Case, context: JobContext, program: Program) -> Completed:
    """Run a command build incrementally, and report its steps' dependencies and products to the recorder."""
    recorder, root, arguments = context.recorder, context.job.root, program.arguments
    if recorder is None or recorder.unobserved_reason:
        return _run_unobserved(case, context, program)
    build = IncrementalBuild(
        case, context, recorder, digest_data([context.job.setup_digest, arguments, case.cwd])
    )
    build.remove_stale()
    ended, call = build.build(lambda variables: context.run(_with_variables(program, variables)))
    if call:
        products = build.state.products()
        recorder.add(build.state.call_dependencies(call), written=[*products, *build.state.directories])
        # In a copy of the project, a product that embeds the root would lead back to the original's files.
        if any(file_embeds_root(recorder.translator.files.absolute(path), root) for path in products):
            recorder.add([Dependency("root", "", root)])
    return ended


def _run_unobserved(case: Case, context: JobContext, program: Program) -> Completed:
    """Rebuild everything, since without the observer nothing is known of what the steps read."""
    root = context.job.root
    if products := load_state(root, case).products():
        remove_products(context, products, DependencyCheck(FileDigests(root), {}))
        save_state(root, case, BuildState())
    return context.run(_with_variables(program, with_make_flag(context.environment, "--always-make")))


def _with_variables(program: Program, variables: Mapping[str, str]) -> Program:
    return program._replace(environment={**program.environment, **variables})
