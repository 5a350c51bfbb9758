"""Runs a selection of the manifests' tasks, or one shard of it, and writes the reports.

This is where the engine is put together with its reporters, and with the shared cache and the cluster.
"""

import os
import sys
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from harness.cache.journal import Journal
from harness.commands.exit_status import SUCCESS, RunResult, judge_run, selection_problems, stop_on_signals
from harness.commands.failure_log import FailureLog
from harness.commands.request import Request
from harness.commands.selection import select_tasks
from harness.deps.digests import data_text, digest_data
from harness.engine.execution import Execution
from harness.engine.plan import make_plan
from harness.engine.pruning import prune_if_due
from harness.engine.workspace import Workspace
from harness.errors import HarnessError
from harness.events import CoverageSummary, Reporter, RerunCommand, Result, RunEnded
from harness.layout import COVERAGE, STATE
from harness.masking import Masks
from harness.remote.shards import select_shard
from harness.reports.files import FileReporter, remove_coverage_reports, remove_reports
from harness.reports.terminal import TerminalReporter, is_github_actions, print_lines


def run_selection(workspace: Workspace, request: Request, earlier: Sequence[Result] = ()) -> RunResult:
    """Run what a request selects under the project's lock, and return how the run ended.

    `earlier` are results that the same command already has. Their cases do not run again.
    """
    request = request._replace(options=request.options._replace(cache=_cache_folder(workspace, request)))
    with workspace.locked() as journal:
        # However this run ends, the last one's reports must not pass for its own.
        if not request.failed_only:
            remove_reports(workspace.root)
        if request.options.covered:
            remove_coverage_reports(workspace.root)
        return _Run(workspace, request, journal).run(earlier)


def _rerun_command(root: str, request: Request, masks: Masks) -> RerunCommand:
    """Return the parts of a request that go into the commands which the reports suggest."""
    program = request.program or (["doit"] if os.path.exists(f"{root}/dodo.py") else ["harness", "run"])
    options = ["--cov"] if request.options.covered else []
    options += [f"--{name}={masks.masked(value)}" for name, value in request.params.items()]
    return RerunCommand(program, request.selectors, options)


def ci_reporters(root: str, rerun: RerunCommand, earlier: Sequence[Result] = ()) -> list[Reporter]:
    """Return the reporters for the CI service that this is a job of, if any."""
    if not is_github_actions():
        return []
    from harness.reports.github import GitHubReporter

    return [GitHubReporter(root, rerun, earlier)]


def _cache_folder(workspace: Workspace, request: Request) -> str:
    """Return the absolute path of --cache, or an empty text if it was not given."""
    folder = request.options.cache and os.path.join(
        workspace.started_in, os.path.expanduser(request.options.cache)
    )
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise HarnessError(f"--cache takes a directory, but {request.options.cache} is not one.")
    return folder


class _Run:
    """One run of a selection. Under --shard, `_plan` is this shard's part of `_full_plan`."""

    def __init__(self, workspace: Workspace, request: Request, journal: Journal) -> None:
        self._workspace, self._request, self._journal = workspace, request, journal
        self._root, self._options = workspace.root, request.options
        self._project = workspace.load(
            request.params, warm_up=not request.cluster, covered=self._options.covered
        )
        self._selected = select_tasks(workspace, self._project, request)
        self._rerun = _rerun_command(self._root, request, workspace.environments.output_masks({}))
        if request.diff_ref:  # A mistyped ref must not show only after all the tests have run.
            from harness.coverage.changes import merge_base

            self._diff_base = merge_base(self._root, request.diff_ref)
        self._full_plan = self._plan = make_plan(self._project, workspace.kinds, self._selected)
        self._reported: Collection[str] = self._plan.tasks
        if request.shard:
            from harness.remote.shard_report import SourceSnapshot

            self._sources = SourceSnapshot(workspace, self._project)
            self._selected = select_shard(
                self._full_plan, self._selected, request.shard, workspace.kinds, self._options
            )
            self._plan = make_plan(self._project, workspace.kinds, self._selected)
            # A case of another shard that this one depends on runs here too, but only its own shard reports
            # it.
            own = {case.id for case in self._selected}
            self._reported = [name for name, case in self._plan.tasks.items() if case.is_build or name in own]

    def run(self, earlier: Sequence[Result]) -> RunResult:
        root, request = self._root, self._request
        if not self._full_plan.tasks:
            print("Nothing that is selected failed when it last ran.")
            return RunResult(SUCCESS)
        if self._journal.damaged:
            print(
                f"warning: {STATE}/journal is damaged or of another version. Its cases will run again.",
                file=sys.stderr,
            )
        # Create it now, or its appearing later would rerun a test that listed the root.
        if self._options.covered:
            os.makedirs(f"{root}/{COVERAGE}", exist_ok=True)
        with closing(TerminalReporter(root, len(self._plan.tasks), request.verbose, self._rerun)) as terminal:
            reporters: list[Reporter] = [
                FailureLog(root, self._reported, self._options.build_only or bool(self._options.arguments)),
                FileReporter(root, self._reported, self._rerun),
                *ci_reporters(root, self._rerun, earlier),
                terminal,
            ]
            execution = Execution(self._workspace, self._plan, self._journal, self._options, reporters)
            execution.reuse_results(earlier)
            self._execute(execution)
            results = [execution.results[name] for name in self._reported]
            try:
                coverage = self._write_coverage_and_shard_report(results, execution)
            except BaseException:
                execution.end(RunEnded(self._workspace.seconds, None, ["The run did not get to its end"]))
                raise
            terminal.close()
            # `harness merge` judges what only all the shards together can show.
            problems = []
            if not (request.shard or execution.interrupted):
                problems = selection_problems(results, self._options.arguments, self._options.build_only)
            run_result = judge_run(
                results, self._workspace.seconds, coverage, problems, execution.interrupted
            )
            execution.end(run_result.ended)
        if self._project.shared.target and not (execution.interrupted or self._options.build_only):
            self._print_summaries(results)
        if not execution.interrupted:
            prune_if_due(root, self._project, self._plan, self._journal, request.params)
        return run_result._replace(rerun=self._rerun)

    def _print_summaries(self, results: Sequence[Result]) -> None:
        """Let each kind say how its cases did on the --target."""
        for name in dict.fromkeys(result.case.kind for result in results if result.case.target):
            if summarize := getattr(self._workspace.kinds[name], "summarize", None):
                own = [result for result in results if result.case.kind == name]
                print_lines(summarize(own, Path(self._root)))

    def _execute(self, execution: Execution) -> None:
        """Run the plan, with the shared cache and the cluster if they were asked for."""
        if self._options.cache:
            from harness.remote.shared_cache import SharedCache

            execution.shared_cache = SharedCache(execution)
        with ExitStack() as stack:
            if self._request.cluster and not self._options.build_only:
                from harness.remote.cluster.dispatcher import Dispatcher
                from harness.remote.cluster.messages import make_run_spec

                spec = make_run_spec(execution, self._project, self._selected, self._request.params)
                dispatcher = Dispatcher(self._request.cluster, spec, execution)
                execution.remote = stack.enter_context(closing(dispatcher))
            stack.enter_context(stop_on_signals(execution.interrupt))
            execution.run()

    def _write_coverage_and_shard_report(
        self, results: list[Result], execution: Execution
    ) -> CoverageSummary | None:
        """Write the coverage reports and shard.json where they apply, and return the coverage summary."""
        collector, shard, options = self._workspace.coverage_collector, self._request.shard, self._options
        coverage, threshold, changes, summary = None, None, None, None
        if collector and not execution.interrupted and not options.build_only:
            from harness.coverage.changes import Changes, changed_lines
            from harness.coverage.model import CoverageError
            from harness.coverage.report import report_coverage

            try:
                coverage = collector.merge(results, self._journal, options.jobs)
                threshold = collector.threshold(self._full_plan, options)
                if ref := self._request.diff_ref:
                    lines = changed_lines(self._root, self._diff_base, coverage.files)
                    changes = Changes(ref, lines, collector.settings.diff_fail_under)
                summary = report_coverage(self._root, coverage, threshold, changes, is_whole=shard is None)
            except CoverageError as error:
                summary = CoverageSummary("", str(error))
        if shard:
            from harness.remote.shard_report import ShardReport, save_shard_report

            positions = {name: position for position, name in enumerate(self._full_plan.tasks)}
            keys, masks = execution.up_to_date.keys, self._workspace.environments.output_masks({})
            shard_report = ShardReport(
                shard=shard,
                fingerprint=self._fingerprint(),
                tree=self._sources.tree,
                digests=self._sources.digests,
                used=self._sources.used_digests(execution.results.values(), keys, self._journal),
                cases=sum(not case.is_build for case in self._full_plan.tasks.values()),
                results=[(positions.get(result.case.id, -1), result) for result in results],
                seconds=self._workspace.seconds,
                interrupted=execution.interrupted,
                build_only=options.build_only,
                arguments=list(map(masks.masked, options.arguments)),
                rerun=self._rerun,
                coverage=coverage,
                changes=changes,
                fail_under=threshold,
                objection=summary.failure if summary else "",
            )
            save_shard_report(self._root, shard_report)
        return summary

    def _fingerprint(self) -> str:
        """Return a digest of the full plan and the options, which is equal for the shards of one run."""
        options, masks = self._options, self._workspace.environments.output_masks({})
        return digest_data(
            [
                list(self._full_plan.tasks),
                [case.tests for case in self._full_plan.tasks.values()],
                self._project.digest,
                # Secrets are masked, since one such as a CI job's token may differ between shards.
                masks.masked(
                    data_text(
                        [[case.settings, case.env] for case in self._full_plan.tasks.values()], self._root
                    )
                ),
                options.covered,
                self._request.diff_ref,
                options.build_only,
                options.arguments,
            ]
        )
