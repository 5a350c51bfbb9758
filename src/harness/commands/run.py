"""`harness run` and `doit SELECTOR...`: runs the selected tasks of the manifests, and then those of dodo.py.

This file decides which tasks of each sort the command line asks for. `run_selection.py` runs the former, and
doit runs the latter.
"""

from collections.abc import Sequence

from harness.commands.dodo import Dodo, WordClassifier, split_task_options
from harness.commands.exit_status import FAILURE, INTERRUPTED, SUCCESS, RunResult
from harness.commands.request import Request
from harness.commands.run_selection import ci_reporters, run_selection
from harness.commands.selection import resolve_selector
from harness.engine.options import Options, available_cores
from harness.engine.workspace import Workspace
from harness.errors import HarnessError
from harness.events import RunEnded
from harness.manifest.targets import TARGET_PARAM
from harness.model import Status
from harness.reports.files import remove_reports, write_reports


def run(workspace: Workspace, dodo: Dodo, program: str, arguments: Sequence[str]) -> int:
    """Run what the arguments select, and return the exit status. `program` is `harness` or `doit`."""
    harness_words, options = split_task_options(arguments, dodo)
    request, is_doit = _parse(program, harness_words), program == "doit"
    classifier = WordClassifier(workspace, dodo, request.params)
    named = [word for word in request.selectors if not (is_doit and classifier.is_variable(word))]
    dodo_tasks, is_everything = list(filter(dodo.has, named)), False
    # With no selector, every case runs, and `default_tasks` chooses among the dodo tasks. Only under `doit`
    # can it narrow the cases too.
    if not named:
        named, options = split_task_options(dodo.default_tasks, dodo)
        is_everything = not (is_doit and any(map(classifier.is_selector, named)))
        if not _narrowing_option(workspace, request):
            dodo_tasks = list(filter(dodo.has, named)) if named else dodo.names

    # The manifests' tasks go first, with those that the dodo tasks are known to depend on.
    runs = _ManifestRuns(workspace, request, classifier)
    needed = list(filter(classifier.is_selector, dodo.transitive_dependencies(dodo_tasks)))
    for selector in needed:
        runs.check_not_narrowed(selector)
    if is_everything:
        runs.run([])
    elif selectors := [*filter(classifier.is_selector, named), *needed]:
        runs.run(selectors)
    elif request.params:
        workspace.load(request.params)  # This rejects a mistyped option, which was read as a param.

    status = runs.run_result.status
    may_go_on = status == SUCCESS or (status == FAILURE and "--continue" in request.doit_options)
    if not (dodo_tasks and may_go_on):
        return status
    tasks = [word for name in dict.fromkeys(dodo_tasks) for word in (name, *options.get(name, ()))]
    if dodo.run([*request.doit_options, *tasks], runs.require):
        return runs.run_result.status
    return runs.fail("A task of dodo.py failed")


def _parse(program: str, arguments: Sequence[str]) -> Request:
    if not any(word.startswith("-") for word in arguments):
        # Importing argparse would take a twentieth of a `doit SELECTOR` that has nothing to do.
        return Request(arguments, {}, options=Options(jobs=available_cores()))
    from harness.commands.parser import parse_request

    return parse_request(program, "run", arguments)


def _narrowing_option(workspace: Workspace, request: Request) -> str:
    """Return the name of an option that may run less than the selectors stand for, or an empty text."""
    # Only the manifests can tell --target from a param of that name.
    has_target = TARGET_PARAM in request.params and workspace.load(request.params).shared.target
    return "--target" if has_target else request.narrowing_option


class _ManifestRuns:
    """Runs the manifests' tasks for one command. Each further selection adds to the same reports."""

    def __init__(self, workspace: Workspace, request: Request, classifier: WordClassifier) -> None:
        self._workspace, self._request, self._classifier = workspace, request, classifier
        self._selectors: dict[str, None] = {}
        self._is_everything = False
        self.run_result = RunResult(SUCCESS)

    def run(self, selectors: Sequence[str]) -> None:
        """Run these selectors and all earlier ones, whose results are reused. An empty list selects all."""
        self._is_everything = not selectors
        self._selectors |= dict.fromkeys(selectors)
        request = self._request._replace(selectors=list(self._selectors))
        self.run_result = run_selection(self._workspace, request, self.run_result.results)

    def check_not_narrowed(self, selector: str) -> None:
        """Check that no option runs only a part of a selector that a dodo task depends on."""
        if option := _narrowing_option(self._workspace, self._request):
            raise HarnessError(
                f"a task of dodo.py depends on all of '{selector}', and {option} runs only a part of it. "
                "Leave out the option, or the task."
            )

    def require(self, word: str, is_dependency: bool) -> bool:
        """Run what a word selects, unless that has run, and return whether it passed. See `Require`."""
        if self.run_result.status == INTERRUPTED:
            return False
        if not self._classifier.is_selector(word):
            return True
        if is_dependency:
            self.check_not_narrowed(word)
        if not self._is_everything and word not in self._selectors:
            # A dodo task may have changed any file since the last selection ran.
            self._workspace.expire()
            self.run([word])
        return self._has_passed(word)

    def _has_passed(self, selector: str) -> bool:
        """Return whether a selector's tasks passed, even if the run as a whole failed."""
        status, results, ended, _ = self.run_result
        project = self._workspace.load(self._request.params)
        ids = {case.id for case in resolve_selector(self._workspace, project, selector)}
        statuses = {result.status for result in results if result.case.id in ids}
        has_failed = any(each.fails_run for each in statuses) or statuses <= {Status.SKIPPED}
        return status == SUCCESS or not (has_failed or (ended.coverage and ended.coverage.failure))

    def fail(self, problem: str) -> int:
        """Add a problem to the reports so that they are not green, and return the exit status."""
        status, results, ended, rerun = self.run_result
        root = self._workspace.root
        with self._workspace.locked():
            if results:
                write_reports(root, results, ended._replace(problems=[*ended.problems, problem]), rerun)
            else:
                remove_reports(root, whole=False)
        for reporter in ci_reporters(root, rerun):
            reporter(RunEnded(ended.seconds, None, [problem]))
        return status or FAILURE
