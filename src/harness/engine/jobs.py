"""Makes the job that a kind is handed, from a task's key."""

import os

from harness.engine.keys import Key
from harness.engine.options import Options
from harness.engine.workspace import Workspace
from harness.layout import relative
from harness.model import Case
from harness.process import sanitizers
from harness.process.job import Job
from harness.process.scratch import TEMPORARY


def make_job(workspace: Workspace, options: Options, case: Case, key: Key, epoch: str, scratch: str) -> Job:
    required, labels = workspace.kinds.requirements(case), {}
    for path in (*required.files, *(output for build in required.builds for output in build.outputs)):
        labels[os.fspath(path)] = f"file {relative(workspace.root, path)}"
    for name in (*required.tools, *required.optional_tools):
        labels[name] = f"tool {name}"
    for name in required.packages:
        labels[name] = f"package {name}"
    environment = {"TMPDIR": f"{scratch}/{TEMPORARY}", **key.environment}
    job = Job(
        case,
        workspace.root,
        environment if case.is_build else sanitizers.with_defaults(environment, case.env),
        key.parts,
        labels,
        epoch,
        # The lines of a stage that was reused would not count as run.
        reuses_stages=not options.force and options.repeat is None and not options.covered,
        cache=options.cache,
        build_only=options.build_only and not case.is_build,
        update=options.update and not case.xfail,
        scratch=scratch,
        arguments=options.arguments,
        jobs=options.jobs,
        force=options.force,
        private=workspace.environments.private_values(case, required.pass_env),
        secrets=workspace.environments.secrets_of(key.environment),
    )
    if workspace.coverage_collector:
        # Builds too, or a program that one runs would leave its counters in the build folder.
        variables = workspace.coverage_collector.variables(job.coverage_folder, job.environment)
        return job._replace(environment={**job.environment, **variables})
    return job
