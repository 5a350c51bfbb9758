"""`harness run`, `doit SELECTOR...`, and `harness` with the old script's flags."""

import os
import sys
from collections.abc import Sequence
from contextlib import closing
from itertools import takewhile

from harness.cache.journal import Journal
from harness.cache.lock import project_lock
from harness.commands.arguments import Request, parse
from harness.commands.choosing import choose, save_failures
from harness.commands.dodo import Dodo
from harness.commands.exits import FAILURE, INTERRUPTED, SUCCESS
from harness.engine.execution import Execution
from harness.engine.plan import make_plan
from harness.engine.workspace import Workspace
from harness.errors import HarnessError
from harness.layout import COVERAGE, STATE
from harness.model import Status
from harness.reports.files import ReportFiles, remove_coverage_reports
from harness.reports.terminal import Terminal


def run(workspace: Workspace, dodo: Dodo, program: str, arguments: Sequence[str]) -> int:
    """The manifests' tasks go first. Then doit runs the ordinary tasks of dodo.py in its usual way."""
    leading = list(takewhile(lambda word: not word.startswith("-"), arguments))
    # After ordinary tasks alone, the options are those tasks' own.
    only_ordinary = bool(leading) and all(map(dodo.has, leading))
    request = parse(program, leading if only_ordinary else arguments, runs=True)
    words = request.selectors or dodo.default_tasks
    if not words:
        narrowed = request.tags or request.variants or request.failed_only or request.options.build_only
        return _run_manifests(workspace, request) or dodo.run([] if narrowed else dodo.names)

    ordinary = [word for word in words if dodo.has(word)]
    selectors = [word for word in words if word not in ordinary] + dodo.selectors_needed_by(ordinary)
    status = _run_manifests(workspace, request._replace(selectors=selectors)) if selectors else SUCCESS
    return status or dodo.run(arguments if only_ordinary else ordinary)


def run_old_flags(workspace: Workspace, arguments: Sequence[str]) -> int:
    from harness.commands.old_flags import OldFlags

    flags = OldFlags(arguments)
    request = parse("harness", flags.arguments, runs=True)
    if request.selectors:
        raise HarnessError(
            f"unexpected '{request.selectors[0]}'. Name a module with -m, or use `harness run SELECTOR`."
        )
    project = workspace.load(request.params, covered=request.options.covered)
    return _run_manifests(workspace, request._replace(selectors=flags.selectors(project)))


def _run_manifests(workspace: Workspace, request: Request) -> int:
    root, options = workspace.root, request.options
    with project_lock(root), closing(Journal(root)) as journal:
        project = workspace.load(request.params, warm_up=True, covered=options.covered)
        plan = make_plan(project, workspace.kinds, choose(project, request))
        if not plan.tasks:
            print("Nothing that is selected failed in the last run.")
            return SUCCESS
        if journal.damaged:
            print(
                f"{STATE}/journal is damaged or of another version. Its cases will run again.",
                file=sys.stderr,
            )
        if options.covered:
            # The last reports must not pass for this run's. The folder comes before a test lists the root.
            remove_coverage_reports(root)
            os.makedirs(f"{root}/{COVERAGE}", exist_ok=True)
        again = [
            *["--cov"] * options.covered,
            *(f"--{name}={value}" for name, value in request.params.items()),
        ]
        with closing(Terminal(root, len(plan.tasks), request.verbose, request.selectors, again)) as terminal:
            execution = Execution(
                workspace, plan, journal, options, [ReportFiles(root, plan.tasks), terminal]
            )
            execution.run()
            coverage = None
            try:
                if workspace.measuring and not execution.interrupted and not options.build_only:
                    coverage = workspace.measuring.report(plan, execution.results, journal, options)
            finally:
                execution.end(coverage)
        results = execution.results.values()
        failures = [result.case.id for result in results if result.status.fails_run]
        save_failures(root, failures)

    if execution.interrupted:
        return INTERRUPTED
    judged = [result for result in results if not result.case.is_build] or results
    if not request.options.build_only and all(result.status is Status.SKIPPED for result in judged):
        print("Everything that was selected was skipped, so the run fails.", file=sys.stderr)
        return FAILURE
    return FAILURE if failures or (coverage and coverage.objection) else SUCCESS
