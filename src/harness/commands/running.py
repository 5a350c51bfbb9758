"""Runs a selection of the manifests' tasks, or one shard of it, and reports."""

import os
import sys
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing

from harness.cache.digests import digest_data
from harness.cache.journal import Journal
from harness.cache.lock import project_lock
from harness.commands.arguments import Request
from harness.commands.choosing import choose, save_failures, unmatched_in
from harness.commands.exits import FAILURE, INTERRUPTED, SUCCESS
from harness.commands.signals import stopping_on_signals
from harness.engine.execution import Execution
from harness.engine.plan import Plan, make_plan
from harness.engine.shards import share_of
from harness.engine.workspace import Workspace
from harness.errors import HarnessError
from harness.layout import COVERAGE, STATE
from harness.model import CoverageSummary, Reporter, Result, Status
from harness.reports.files import ReportFiles, remove_coverage_reports, remove_reports
from harness.reports.terminal import Terminal


def run_selection(workspace: Workspace, request: Request) -> int:
    request = request._replace(options=request.options._replace(cache=_cache_folder(workspace, request)))
    with project_lock(workspace.root), closing(Journal(workspace.root)) as journal:
        if request.shard:  # If a manifest is refused, the last run's shard must not pass for this one.
            remove_reports(workspace.root)
        return _Run(workspace, request, journal).run()


def _cache_folder(workspace: Workspace, request: Request) -> str:
    folder = request.options.cache and os.path.join(
        workspace.started_in, os.path.expanduser(request.options.cache)
    )
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise HarnessError(f"--cache takes a folder, but {request.options.cache} is not one.")
    return folder


def exit_status(
    results: Collection[Result],
    coverage: CoverageSummary | None,
    arguments: Sequence[str],
    may_all_skip: bool,
) -> int:
    """`arguments` are those after `--`."""
    if unmatched := unmatched_in(results, arguments):
        print(f"'{unmatched[0]}' selects no test, so the run fails.", file=sys.stderr)
        return FAILURE
    judged = [result for result in results if not result.case.is_build] or results
    if not may_all_skip and all(result.status is Status.SKIPPED for result in judged):
        print("Everything that was selected was skipped, so the run fails.", file=sys.stderr)
        return FAILURE
    has_failed = any(result.status.fails_run for result in results)
    return FAILURE if has_failed or (coverage and coverage.objection) else SUCCESS


class _Run:
    def __init__(self, workspace: Workspace, request: Request, journal: Journal) -> None:
        self._workspace, self._request, self._journal = workspace, request, journal
        self._root, self._options = workspace.root, request.options
        self._project = workspace.load(
            request.params, warm_up=not request.cluster, covered=self._options.covered
        )
        self._chosen = choose(workspace, self._project, request)
        self._whole = self._plan = make_plan(self._project, workspace.kinds, self._chosen)
        self._reported: Collection[str] = self._plan.tasks
        if request.shard:
            from harness.engine.origin import Sources, committed_tree, written_inputs

            self._tree, self._sources = committed_tree(self._root), Sources(workspace, self._project)
            self._inputs = written_inputs(workspace, self._project, self._whole)
            self._chosen = share_of(self._whole, self._chosen, request.shard, workspace.kinds, self._options)
            self._plan = make_plan(self._project, workspace.kinds, self._chosen)
            # A case of another shard that ours need runs here too, but is that shard's to report.
            own = {case.id for case in self._chosen}
            self._reported = [name for name, case in self._plan.tasks.items() if case.is_build or name in own]

    def run(self) -> int:
        root, request = self._root, self._request
        if not self._whole.tasks:
            print("Nothing that is selected failed in the last run.")
            return SUCCESS
        if self._journal.damaged:
            print(
                f"warning: {STATE}/journal is damaged or of another version. Its cases will run again.",
                file=sys.stderr,
            )
        if self._options.covered:
            # The last reports must not pass for this run's. The folder comes before a test lists the root.
            remove_coverage_reports(root)
            os.makedirs(f"{root}/{COVERAGE}", exist_ok=True)
        again = [
            *["--cov"] * self._options.covered,
            *(f"--{name}={value}" for name, value in request.params.items()),
        ]
        with closing(
            Terminal(root, len(self._plan.tasks), request.verbose, request.selectors, again)
        ) as terminal:
            reporters: list[Reporter] = [ReportFiles(root, self._reported), terminal]
            execution = Execution(self._workspace, self._plan, self._journal, self._options, reporters)
            self._execute(execution)
            results, coverage = [execution.results[name] for name in self._reported], None
            try:
                coverage = self._conclude(results, execution.interrupted)
            finally:
                execution.end(coverage)
        save_failures(root, results)
        if execution.interrupted:
            return INTERRUPTED
        if request.shard:  # `harness merge` judges what only all the shards together can show.
            has_failed = any(result.status.fails_run for result in results)
            return FAILURE if has_failed or (coverage and coverage.objection) else SUCCESS
        return exit_status(results, coverage, self._options.arguments, self._options.build_only)

    def _execute(self, execution: Execution) -> None:
        with ExitStack() as stack:
            if self._request.cluster and not self._options.build_only:
                from harness.cluster.dispatcher import Dispatcher
                from harness.cluster.messages import greeting_of

                greeting = greeting_of(execution, self._project, self._chosen, self._request.params)
                dispatcher = Dispatcher(self._request.cluster, greeting, execution)
                execution.elsewhere = stack.enter_context(closing(dispatcher))
            stack.enter_context(stopping_on_signals(execution.interrupt))
            execution.run()

    def _conclude(self, results: list[Result], interrupted: bool) -> CoverageSummary | None:
        """Writes the coverage reports, and what a shard hands in."""
        measuring, shard, options = self._workspace.measuring, self._request.shard, self._options
        files, least, summary = None, None, None
        if measuring and not interrupted and not options.build_only:
            from harness.coverage.files import CoverageError
            from harness.coverage.report import report

            try:
                files, least = (
                    measuring.files(results, self._journal, options.jobs),
                    measuring.least(self._whole, options),
                )
                summary = report(self._root, files, least, is_whole=shard is None)
            except CoverageError as error:
                summary = CoverageSummary("", str(error))
        if shard:
            from harness.reports.shards import Part, save_part

            order = _positions(self._whole)
            part = Part(
                shard,
                self._fingerprint(order),
                self._tree,
                self._inputs | self._sources.read_by(self._plan.tasks.values(), self._journal),
                sum(not case.is_build for case in self._whole.tasks.values()),
                [(order.get(result.case.id, -1), result) for result in results],
                self._workspace.seconds,
                interrupted,
                options.build_only,
                options.arguments,
                files,
                least,
                summary.objection if summary else "",
            )
            save_part(self._root, part)
        return summary

    def _fingerprint(self, order: Collection[str]) -> str:
        """Equal for the shards of one run."""
        options = self._options
        return digest_data(
            [
                list(order),
                [case.tests for case in self._whole.tasks.values()],
                self._project.digest,
                options.covered,
                options.build_only,
                options.arguments,
            ]
        )


def _positions(plan: Plan) -> dict[str, int]:
    return {name: position for position, name in enumerate(plan.tasks)}
