"""`harness exec`: runs one case on the terminal, after its dependencies.

The case gets its usual environment, but it is not observed, judged or cached.
"""

import pickle
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from harness.commands.exit_status import FAILURE, INTERRUPTED, stop_on_signals
from harness.commands.parser import parse_request, split_at_dashes
from harness.commands.request import Request
from harness.commands.selection import resolve_selector
from harness.engine.execution import Execution
from harness.engine.jobs import drop_stale_bytecode, make_job
from harness.engine.options import Options
from harness.engine.outputs import make_parents
from harness.engine.plan import make_plan
from harness.engine.up_to_date import PendingTask, UpToDateCheck
from harness.engine.workspace import Workspace
from harness.errors import HarnessError
from harness.events import RerunCommand
from harness.kinds.inner.items import Launch, RunnerError
from harness.manifest.project import Project
from harness.model import Case
from harness.process import warm_worker
from harness.process.job import Job, JobContext
from harness.reports.terminal import TerminalReporter
from harness.temporary import TemporaryDirectory

_TERMINAL_VARIABLES = ("TERM", "COLORTERM", "COLUMNS", "LINES")
_RUN_JOB_SCRIPT = "from harness.process.warm_worker import run_standalone; run_standalone()"


def exec_case(workspace: Workspace, arguments: Sequence[str]) -> int:
    """Run the case, under the program after `--` if one is given, and return its exit status."""
    words, wrapper = split_at_dashes(arguments)
    request = parse_request("harness", "exec", words)
    if request.options.covered:
        raise HarnessError("`harness exec` collects no coverage. Use `harness run CASE --cov`.")
    if request.shard:
        raise HarnessError("`harness exec` runs one case, so it takes no --shard.")
    project = workspace.load(request.params)
    task = _run_dependencies(
        workspace, project, _select_one_case(workspace, project, request), request.options
    )
    if isinstance(task, int):
        return task
    drop_stale_bytecode(workspace.root, (path for each in task.key.snapshots.values() for path in each.files))
    make_parents(workspace.root, task.case.outputs)
    with TemporaryDirectory() as scratch:
        Path(scratch, "tmp").mkdir()
        job = make_job(workspace, request.options._replace(force=True), task.case, task.key, "", scratch)
        outer = workspace.environments.outer
        environment = {name: outer[name] for name in _TERMINAL_VARIABLES if name in outer} | {
            **job.environment
        }
        launch = _make_launch(workspace, job, wrapper)
        return _run_on_terminal(launch.arguments, environment | {**launch.env}, launch.cwd or job.cwd)


def _select_one_case(workspace: Workspace, project: Project, request: Request) -> Case:
    if len(request.selectors) != 1:
        raise HarnessError("`harness exec` takes one case: harness exec CASE [-- PROGRAM...]")
    found = {case.id: case for case in resolve_selector(workspace, project, request.selectors[0])}
    found = {
        name: case for name, case in found.items() if case.variant in (request.variants or [case.variant])
    }
    if len(found) != 1:
        listed = ", ".join([*found][:10]) + (", ..." if len(found) > 10 else "")
        raise HarnessError(
            f"`harness exec` takes one case, but '{request.selectors[0]}' is {len(found)}: {listed}"
        )
    (case,) = found.values()
    if case.is_configured:
        raise HarnessError(
            f"{case.id} is configured by a build system. To see it work: harness run {case.id} -v"
        )
    return case


def _run_dependencies(
    workspace: Workspace, project: Project, case: Case, options: Options
) -> PendingTask | int:
    """Run the case's dependencies. Return the case ready to run, or an exit status if it cannot run."""
    plan = make_plan(project, workspace.kinds, [case])
    needed = [name for name in plan.tasks if name != case.id]
    with workspace.locked() as journal:
        with closing(
            TerminalReporter(workspace.root, len(needed), False, RerunCommand(selectors=[case.id]))
        ) as terminal:
            execution = Execution(workspace, plan, journal, options, [terminal])
            with stop_on_signals(execution.interrupt):
                execution.run(needed)
        if execution.interrupted:
            return INTERRUPTED
        found = UpToDateCheck(workspace, plan, journal, options._replace(force=True)).check(
            case, execution.results
        )
    if isinstance(found, PendingTask):
        return found
    print(f"{case.id} is {found.status}: {found.message}", file=sys.stderr)
    return FAILURE


def _make_launch(workspace: Workspace, job: Job, wrapper: Sequence[str]) -> Launch:
    """Return how to start the case, or the one inner test that was selected, under `wrapper`."""
    runner = workspace.kinds.runner(job.case)
    context = JobContext(job, print, partial(warm_worker.execute, job.cwd))
    if not (runner and job.case.tests):
        return Launch([*wrapper, *_command(workspace, job)])
    try:
        return runner.launch_test(job.case, context, job.case.tests[0], wrapper)
    except RunnerError as error:
        raise HarnessError(f"{job.case.id}: {error}") from None


def _command(workspace: Workspace, job: Job) -> Sequence[str]:
    """Return the command that the case's kind offers, or else one that runs the job in a new Python."""
    kinds, case = workspace.kinds, job.case
    if command := getattr(kinds[case.kind], "command", None):
        return list(command(case, Path(job.root)))
    request = Path(job.scratch, "job")
    request.write_bytes(pickle.dumps((kinds.entry_points[case.kind], sys.path, job)))
    return [sys.executable, "-P", "-X", "faulthandler", "-c", _RUN_JOB_SCRIPT, str(request)]


def _run_on_terminal(command: Sequence[str], environment: dict[str, str], cwd: str) -> int:
    """Run a program on our own standard streams, and return its exit status as a shell would."""
    sys.stdout.flush()
    # Leave Ctrl-C to the program, since a debugger survives it. Unlike SIG_IGN, a handler is not inherited.
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        status = subprocess.run(command, env=environment, cwd=cwd, check=False).returncode
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr)
        return FAILURE
    finally:
        signal.signal(signal.SIGINT, previous)
    return status if status >= 0 else 128 - status
