"""Makes the job that a kind is handed, from a task's key."""

import os

from harness.cache.files import MISSING
from harness.cache.pieces import Pieces
from harness.cache.stages import Stages
from harness.engine.keys import Key
from harness.engine.options import Options
from harness.engine.workspace import Workspace
from harness.layout import relative
from harness.model import Case
from harness.process.job import Job
from harness.process.scratch import TEMPORARY


def make_job(
    workspace: Workspace, options: Options, case: Case, key: Key, epoch: str, held: Pieces, scratch: str
) -> Job:
    root = workspace.root
    required = workspace.kinds.requirements(case)
    files = [*required.files, *(output for build in required.builds for output in build.outputs)]
    labels = {os.fspath(path): f"file {relative(root, path)}" for path in files}
    labels |= {name: f"tool {name}" for name in (*required.tools, *required.optional_tools)}
    labels |= {name: f"package {name}" for name in required.packages}
    outputs = {
        label.removeprefix("file "): digest for label, digest in key.parts.items() if label[:5] == "file "
    }
    digests = outputs | {name: key.parts.get(label, MISSING) for name, label in labels.items()}

    code = {label: digest for label, digest in key.parts.items() if label.startswith(("code ", "package "))}
    # A stage's own key covers the settings and the code that matter to it. All else is added here.
    around = {
        label.replace(root, ""): digest
        for label, digest in key.parts.items()
        if label not in code and label != "settings"
    }
    named_by_kind = {label.replace(root, "") for label in labels.values()}
    unseen = {label: digest for label, digest in around.items() if label not in named_by_kind}
    stages = Stages(
        root,
        f"{scratch}/stages",
        salt=[case.kind, case.cwd, unseen],
        verdict_salt=[case.kind, case.cwd, around, case.timeout, epoch],
        # The lines of a stage that was reused would not count as run.
        reuse=not options.force and options.repeat is None and not options.covered,
        cache=options.cache,
    )
    job = Job(
        case,
        root,
        {"TMPDIR": f"{scratch}/{TEMPORARY}", **key.environment},
        stages,
        code,
        digests,
        build_only=options.build_only and not case.is_build,
        update=options.update,
        scratch=scratch,
        arguments=options.arguments,
        remembered={name: piece.value for name, piece in held.items()},
        jobs=options.jobs,
    )
    if workspace.measuring:
        # Builds too, or a program that one runs would leave its counters in the build folder.
        variables = workspace.measuring.variables(job.coverage_folder, job.environment)
        return job._replace(environment={**job.environment, **variables})
    return job
