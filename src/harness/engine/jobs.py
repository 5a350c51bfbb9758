"""Prepares one run of a task: makes the job that its kind is given, and deletes stale Python bytecode.

Both a normal attempt and `harness exec` start this way.
"""

import os
from collections.abc import Iterable
from contextlib import suppress

from harness.deps.file_digests import stat_stamp
from harness.engine.keys import Key
from harness.engine.options import Options
from harness.engine.workspace import Workspace
from harness.layout import relative
from harness.model import Case
from harness.process import sanitizers
from harness.process.job import Job
from harness.process.scratch import TMPDIR_NAME


def make_job(workspace: Workspace, options: Options, case: Case, key: Key, epoch: str, scratch: str) -> Job:
    """Return the job for one run of a task, with its whole environment.

    `scratch` is a directory that the run has to itself. `epoch` goes into the keys of its verdict stages.
    """
    # `labels` lets the kind look up the digest of each thing that it required, by its own name for it.
    required, labels = workspace.kinds.requirements(case), {}
    for path in (*required.files, *(output for build in required.builds for output in build.outputs)):
        labels[os.fspath(path)] = f"file {relative(workspace.root, path)}"
    for index, path in enumerate(required.code):
        labels[os.fspath(path)] = f"code {index}"
    for name in (*required.tools, *required.optional_tools):
        labels[name] = f"tool {name}"
    for name in required.packages:
        labels[name] = f"package {name}"
    environment = {"TMPDIR": f"{scratch}/{TMPDIR_NAME}", **key.environment}
    job = Job(
        case,
        workspace.root,
        environment if case.is_build else sanitizers.with_ubsan_options(environment, case.env),
        key.parts,
        labels,
        epoch,
        # Under --cov, the lines of a reused stage would not count as run.
        reuses_stages=not options.force and options.repeat is None and not options.covered,
        cache=options.cache,
        build_only=options.build_only and not case.is_build,
        update=options.update and not case.xfail,
        scratch=scratch,
        arguments=options.arguments,
        jobs=options.jobs,
        force=options.force,
        private=workspace.environments.private_values(case, required.pass_env),
        secrets=workspace.environments.given_secrets(key.environment),
        # Under --cov a fork ends by C's `exit`, which may wait for a thread that such a module left behind.
        modules=() if options.covered else required.modules,
        code_ready_at=key.code_ready_at,
    )
    if workspace.coverage_collector:
        # Builds get these too, or a program that one runs would leave its counters in the build directory.
        variables = workspace.coverage_collector.variables(job.coverage_directory, job.environment)
        return job._replace(environment={**job.environment, **variables})
    return job


def drop_stale_bytecode(root: str, inputs: Iterable[str]) -> None:
    """Delete each `.pyc` of these inputs that is no newer than the last change to its source.

    Python trusts size and mtime, so it would run the old code after an edit that kept both.
    """
    for path in inputs:
        if path.endswith(".py") and (stamp := stat_stamp(os.path.join(root, path))):
            folder, name = os.path.split(os.path.join(root, path))
            with suppress(OSError), os.scandir(f"{folder}/__pycache__") as entries:
                for entry in entries:
                    if (
                        entry.name.startswith(name.removesuffix("py"))
                        and entry.name.endswith(".pyc")
                        and entry.stat().st_mtime_ns <= stamp[0]
                    ):
                        os.unlink(entry.path)
