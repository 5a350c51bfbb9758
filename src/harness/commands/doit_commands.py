"""Makes doit's `list`, `info`, `clean`, `forget` and `ignore` work on the manifests' tasks too.

For `list` and `info`, doit is given a stand-in task for each of them. For the others, doit's own command
handles the dodo tasks and the harness handles the rest. `params` are the options as doit has parsed them.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from harness.cache.ignored_tasks import load_ignored, save_ignored
from harness.cache.lock import project_lock
from harness.commands import clean
from harness.commands.dodo import Dodo, WordClassifier
from harness.commands.exit_status import SUCCESS
from harness.engine.doit_adapter import listed_task, task_name
from harness.engine.dry_run import Prediction, dry_run
from harness.engine.plan import make_plan
from harness.engine.workspace import Workspace
from harness.errors import HarnessError
from harness.layout import REPORTS, STATE
from harness.model import BUILD_PREFIX


class _UpToDate:
    """An `uptodate` check for doit, over some tasks of the manifests. `doit info` prints it when it fails."""

    def __init__(self, predictions: Callable[[], dict[str, Prediction]], ids: Sequence[str]) -> None:
        self._predictions = predictions
        self._ids = ids

    def __call__(self) -> bool:
        return all(self._predictions()[name].is_up_to_date for name in self._ids)

    def __repr__(self) -> str:
        stale = [
            self._predictions()[name] for name in self._ids if not self._predictions()[name].is_up_to_date
        ]
        return "; ".join(f"{each.case.id}: {each.text}" for each in stale[:10])


def _manifest_tasks(workspace: Workspace, selectors: Sequence[str]) -> list[Any]:
    """Return a stand-in doit task for each build, case, suite and group, and for any other of `selectors`."""
    project = workspace.load({})
    plan = make_plan(project, workspace.kinds, project.tasks.values())
    # A dry run is slow, and `doit list` without `--status` needs none.
    predictions = cache(lambda: {each.case.id: each for each in dry_run(workspace, plan)})
    tasks = []
    for name, case in plan.tasks.items():
        doc = (
            f"{case.kind.removeprefix(BUILD_PREFIX)} at {case.locate()}"
            if name in project.tasks
            else "needed by a kind"
        )
        tasks.append(
            listed_task(
                name, plan.needs[name], _UpToDate(predictions, [name]), subtask_of=case.suite, doc=doc
            )
        )
    for name in dict.fromkeys([*project.selectors.suites, *project.shared.groups, *selectors]):
        if name not in plan.tasks:
            ids = list(
                dict.fromkeys(case.id for case in project.selectors.select(name) if case.id in plan.tasks)
            )
            doc = f"{len(ids)} case{'' if len(ids) == 1 else 's'}"
            tasks.append(listed_task(name, ids, _UpToDate(predictions, ids), has_subtask=True, doc=doc))
    return tasks


def _show(command: str, workspace: Workspace, dodo: Dodo, params: Any, words: Sequence[str]) -> int:
    tasks = _manifest_tasks(workspace, [word for word in words if not dodo.has(word)])
    names = [word if dodo.has(word) else task_name(word) for word in words]
    return dodo.execute(command, params, names, tasks)


def _delegate_to_doit(
    command: str, workspace: Workspace, dodo: Dodo, params: Any, words: Sequence[str], everything: bool
) -> list[str] | None:
    """Run doit's own command on the dodo tasks. Return the selectors among `words`, or None for all."""
    dodo_tasks = dodo.names if everything else [word for word in words if dodo.has(word)]
    if dodo_tasks:
        dodo.execute(command, params, dodo_tasks)
    return None if everything else list(filter(WordClassifier(workspace, dodo, {}).is_selector, words))


def _resolve_ids(workspace: Workspace, selectors: Sequence[str] | None, with_needs: bool) -> set[str] | None:
    """Return the ids of the tasks that the selectors stand for. None, for everything, stays None."""
    if not selectors:
        return None if selectors is None else set()
    project = workspace.load({})
    cases = [case for selector in selectors for case in project.selectors.select(selector)]
    return (
        set(make_plan(project, workspace.kinds, cases).tasks) if with_needs else {case.id for case in cases}
    )


def _clean(workspace: Workspace, dodo: Dodo, params: Any, words: Sequence[str]) -> int:
    selectors = _delegate_to_doit("clean", workspace, dodo, params, words, params["cleanall"] or not words)
    ids = _resolve_ids(workspace, selectors, params["cleandep"])
    if params["dryrun"]:
        for path in clean.removable_paths(workspace, ids) + ([STATE, REPORTS] if ids is None else []):
            print(f"would remove {path}")
    else:
        clean.clean(workspace, ids)
    return SUCCESS


def _forget(workspace: Workspace, dodo: Dodo, params: Any, words: Sequence[str]) -> int:
    selectors = _delegate_to_doit("forget", workspace, dodo, params, words, params["forget_all"] or not words)
    if selectors != []:
        count = clean.forget(workspace.root, _resolve_ids(workspace, selectors, params["forget_sub"]))
        print(f"forgot {count} pass{'' if count == 1 else 'es'}")
    return SUCCESS


def _ignore(workspace: Workspace, dodo: Dodo, params: Any, words: Sequence[str]) -> int:
    if not words:
        raise HarnessError("`doit ignore` takes the tasks to skip: doit ignore SELECTOR...")
    ids = _resolve_ids(workspace, _delegate_to_doit("ignore", workspace, dodo, params, words, False), False)
    if ids:
        with project_lock(workspace.root):
            save_ignored(workspace.root, load_ignored(workspace.root) | ids)
        print(f"ignoring {len(ids)} task{'' if len(ids) == 1 else 's'}, until `doit forget`")
    return SUCCESS


_COMMANDS: dict[str, Callable[[Workspace, Dodo, Any, Sequence[str]], int]] = {
    "list": partial(_show, "list"),
    "info": partial(_show, "info"),
    "clean": _clean,
    "forget": _forget,
    "ignore": _ignore,
}


def run(name: str, workspace: Workspace, dodo: Dodo, params: Any, words: Sequence[str]) -> int:
    """Run the doit command `name` on these words, and return its exit status."""
    is_variable = WordClassifier(workspace, dodo, {}).is_variable
    return _COMMANDS[name](
        workspace, dodo, params, [word for word in words if word != "--" and not is_variable(word)]
    )
