"""`harness run`, `doit SELECTOR...`, and `harness` with the old script's flags."""

from collections.abc import Sequence

from harness.commands.arguments import Request
from harness.commands.choosing import select
from harness.commands.conclusion import Conclusion
from harness.commands.dodo import Dodo
from harness.commands.exits import FAILURE, INTERRUPTED, SUCCESS
from harness.commands.running import run_selection
from harness.commands.words import Words, split
from harness.engine.options import Options, cores
from harness.engine.workspace import Workspace
from harness.errors import HarnessError
from harness.model import Status
from harness.reports.files import withdraw_reports, write_reports


def run(workspace: Workspace, dodo: Dodo, program: str, arguments: Sequence[str]) -> int:
    """The manifests' tasks go first. Then doit runs the ordinary tasks of dodo.py in its usual way."""
    ours, options = split(arguments, dodo)
    request, is_doit = _parse(program, ours), program == "doit"
    words = Words(workspace, dodo, request.params)
    named = [word for word in request.selectors if not (is_doit and words.is_variable(word))]
    ordinary, is_everything = list(filter(dodo.has, named)), False
    if not named:
        named, options = split(dodo.default_tasks, dodo)
        is_everything = not (is_doit and any(map(words.is_selector, named)))
        ordinary = [] if request.narrowed_by else list(filter(dodo.has, named)) if named else dodo.names

    selections = _Selections(workspace, request, words)
    needed = list(filter(words.is_selector, dodo.needs_of(ordinary)))
    for selector in needed:
        selections.require_whole(selector)
    if is_everything:
        selections.run([])
    elif selectors := [*filter(words.is_selector, named), *needed]:
        selections.run(selectors)
    elif request.params:
        workspace.load(request.params)  # It refuses a mistyped option.

    status = selections.conclusion.status
    if not ordinary or (status and not (status == FAILURE and "--continue" in request.for_doit)):
        return status
    tasks = [word for name in dict.fromkeys(ordinary) for word in (name, *options.get(name, ()))]
    if dodo.run([*request.for_doit, *tasks], selections.require):
        return selections.conclusion.status
    return selections.fail("A task of dodo.py failed")


def _parse(program: str, arguments: Sequence[str]) -> Request:
    if not any(word.startswith("-") for word in arguments):
        # Importing argparse would take a twentieth of a `doit SELECTOR` that has nothing to do.
        return Request(arguments, {}, options=Options(jobs=cores()))
    from harness.commands.parser import parse_request

    return parse_request(program, "run", arguments)


class _Selections:
    """Runs the manifests' tasks for one command. Each further selection adds to the same reports."""

    def __init__(self, workspace: Workspace, request: Request, words: Words) -> None:
        self._workspace, self._request, self._words = workspace, request, words
        self._selectors: dict[str, None] = {}
        self._is_everything = False
        self.conclusion = Conclusion(SUCCESS)

    def run(self, selectors: Sequence[str]) -> None:
        """With none, everything runs."""
        self._is_everything = not selectors
        self._selectors |= dict.fromkeys(selectors)
        request = self._request._replace(selectors=list(self._selectors))
        self.conclusion = run_selection(self._workspace, request, self.conclusion.results)

    def require_whole(self, selector: str) -> None:
        if option := self._request.narrowed_by:
            raise HarnessError(
                f"a task of dodo.py depends on all of '{selector}', and {option} runs only a part of it. "
                "Leave out the option, or the task."
            )

    def require(self, word: str, is_dependency: bool) -> bool:
        """Implements `doit_adapter.Require`."""
        if self.conclusion.status == INTERRUPTED or not self._words.is_selector(word):
            return self.conclusion.status != INTERRUPTED
        if is_dependency:
            self.require_whole(word)
        if not self._is_everything and word not in self._selectors:
            self._workspace.expire()
            self.run([word])
        return self._has_passed(word)

    def _has_passed(self, selector: str) -> bool:
        status, results, ended = self.conclusion
        project = self._workspace.load(self._request.params)
        ids = {case.id for case in select(self._workspace, project, selector)}
        statuses = {result.status for result in results if result.case.id in ids}
        has_failed = any(each.fails_run for each in statuses) or statuses <= {Status.SKIPPED}
        return status == SUCCESS or not (has_failed or (ended.coverage and ended.coverage.objection))

    def fail(self, problem: str) -> int:
        """Put a problem into the reports, and return the exit status."""
        status, results, ended = self.conclusion
        with self._workspace.locked():
            if results:
                write_reports(
                    self._workspace.root, results, ended._replace(problems=[*ended.problems, problem])
                )
            else:
                withdraw_reports(self._workspace.root, whole=False)
        return status or FAILURE
