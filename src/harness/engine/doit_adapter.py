"""Holds everything that the harness assumes about doit's internals, which are not a stable interface.

pyproject.toml pins doit's minor version, and tests/harness/engine/test_doit_adapter.py tests each assumption.
No other module imports doit, except `harness.doit`, which holds the command plug-ins.

doit is used in two ways. `TaskGraph` orders the manifests' tasks for our own scheduler. `DodoLoader` runs
doit's own commands on the tasks of dodo.py.
"""

import getopt
import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from doit import doit_cmd, loader
from doit.cmd_base import ModuleTaskLoader
from doit.cmd_run import Run
from doit.cmdparse import CmdOption, CmdParseError, TaskParse
from doit.control import TaskControl, TaskDispatcher
from doit.exceptions import InvalidCommand, InvalidDodoFile, InvalidTask, TaskFailed
from doit.task import DelayedLoaded, Task

from harness.errors import HarnessError

# Takes a task's name or a wildcard, and whether another task depends on it. Runs what the manifests have
# by that name, and returns whether that passed.
Require = Callable[[str, bool], bool]

_FAILED_SUFFIX = " (of the manifests)"


class TaskGraph:
    """Hands out tasks once their dependencies have finished, in doit's order. It is not thread-safe."""

    def __init__(self, dependencies: Mapping[str, Sequence[str]]) -> None:
        """Make the graph from each task's dependencies. Of the ready tasks, the first listed goes first."""
        control = TaskControl(
            [
                Task(
                    task_name(name), None, task_dep=list(map(task_name, own)), meta={"id": name, "rank": rank}
                )
                for rank, (name, own) in enumerate(dependencies.items())
            ]
        )
        control.process(None)
        dispatcher = control.task_dispatcher()
        dispatcher.ready = _RankedQueue()
        self._generator = dispatcher.generator
        self._nodes: dict[str, Any] = {}

    def next(self, finished: str | None = None) -> str | None:
        """Note that a task has finished, if one has, and return one that is ready. None means none is."""
        done = None if finished is None else self._nodes.pop(finished)
        if done:
            done.run_status = "successful"
        try:
            node = self._generator.send(done)
        except StopIteration:
            return None
        # "hold on" means that every remaining task waits for one that is running.
        if node == "hold on":
            return None
        node.run_status = "run"
        name: str = node.task.meta["id"]
        self._nodes[name] = node
        return name


class _RankedQueue(list[tuple[int, Any]]):
    """Replaces doit's queue, which takes the tasks that waited for one dependency in the order of a set."""

    def append(self, node: Any) -> None:
        heapq.heappush(self, (node.task.meta["rank"], node))

    def popleft(self) -> Any:
        return heapq.heappop(self)[1]


def task_name(case_id: str) -> str:
    """Return a task's name in doit, which rejects `=` in a name and reads `*` as a wildcard."""
    return case_id.replace("%", "%25").replace("=", "%3D").replace("*", "%2A")


def listed_task(case_id: str, needs: Sequence[str], is_up_to_date: Callable[[], bool], **fields: Any) -> Any:
    """Return a task with no action, for `doit list` and `doit info`. `fields` are those of doit's `Task`."""
    return Task(
        task_name(case_id), None, task_dep=list(map(task_name, needs)), uptodate=[is_up_to_date], **fields
    )


def load_dodo(path: str, root: str) -> tuple[dict[str, Any], list[Any]]:
    """Import a dodo file, and return its namespace and its tasks."""
    if doit_cmd.get_var("", True) is None:  # Outside the `doit` program, `get_var` ignores even its default.
        doit_cmd.reset_vars()
    namespace = vars(loader.get_module(path, root))
    return namespace, loader.load_tasks(namespace, allow_delayed=True)


def option_length(task: Any, words: Sequence[str]) -> int:
    """Return how many of the first words make one of a task's own options, or 0 if they make none."""
    parser = TaskParse(list(map(CmdOption, [*task.params, *task.creator_params])))
    for count in (1, 2):
        try:
            getopt.getopt(list(words[:count]), parser.get_short(), parser.get_long())
        except getopt.GetoptError:
            continue
        return count
    return 0


class DodoLoader(ModuleTaskLoader):  # type: ignore[misc]
    """Gives doit's own commands a dodo file's tasks, and `extra` ones. `defaults` fill in `DOIT_CONFIG`."""

    def __init__(
        self, namespace: Mapping[str, Any], defaults: Mapping[str, Any], extra: Sequence[Any] = ()
    ) -> None:
        super().__init__(namespace)
        self.config = doit_cmd.DoitMain().config
        self._defaults, self._extra = defaults, extra

    def load_doit_config(self) -> dict[str, Any]:
        return {**self._defaults, **super().load_doit_config()}

    def load_tasks(self, cmd: Any, pos_args: list[str]) -> list[Any]:
        tasks = [*super().load_tasks(cmd, pos_args), *self._extra]
        needed = {name for task in tasks for name in (*task.task_dep, *task.setup_tasks)}
        return [*tasks, *map(_placeholder, sorted(needed - {task.name for task in tasks}))]

    def execute(self, name: str, params: Any, words: Sequence[str]) -> int:
        """Run doit's own command of that name, such as `list`, with options that it has parsed already."""
        (command,) = (each for each in doit_cmd.DoitMain.DOIT_CMDS if each.get_name() == name)
        return _status(lambda: command(task_loader=self, config=self.config).execute(params, list(words)))

    def run(self, arguments: Sequence[str], require: Require) -> bool:
        """Run doit's own `run`, which calls `require` before each task. Return whether all succeeded."""
        command = _Run(require, task_loader=self, config=self.config)
        return not (_status(lambda: command.parse_execute(list(arguments))) or command.has_failed_teardown)


def _status(command: Callable[[], int | None]) -> int:
    """Call a doit command and return its exit status. Its usage errors become `HarnessError`."""
    try:
        return command() or 0
    except (CmdParseError, InvalidCommand, InvalidDodoFile, InvalidTask) as error:
        raise HarnessError(str(error)) from error


def _placeholder(name: str, actions: Sequence[Any] = ()) -> Any:
    """Return a task that stands for a case, a suite or a group in the graph of a dodo file.

    It is `DelayedLoaded`, so it is sent whole to doit's worker processes, which may have started before it.
    """
    task = Task("", list(actions), loader=DelayedLoaded)
    task.name = name  # The constructor rejects `=`.
    return task


class _Run(Run):  # type: ignore[misc]
    """doit's `run`, with our dispatcher, and with a record of failed teardowns."""

    name = "run"

    def __init__(self, require: Require, **options: Any) -> None:
        super().__init__(**options)
        self._require, self.has_failed_teardown = require, False
        self.reporters: dict[str, Any] = {
            name: self._noting_teardown_errors(own) for name, own in self.reporters.items()
        }

    def _noting_teardown_errors(self, reporter: Any) -> Any:
        """Extend a reporter class, because doit tells only its reporter of a teardown that has failed."""

        def cleanup_error(own: Any, error: Any) -> None:
            self.has_failed_teardown = True
            reporter.cleanup_error(own, error)

        return type(reporter.__name__, (reporter,), {"cleanup_error": cleanup_error})

    @property
    def control(self) -> Any:
        return self._control

    @control.setter
    def control(self, control: Any) -> None:
        """Install our dispatcher. doit has no other hook between making its graph and running it."""
        self._control = control
        control.task_dispatcher = lambda: _Dispatcher(control, self._require)


class _Dispatcher(TaskDispatcher):  # type: ignore[misc]
    """doit's dispatcher, extended to call `require` as it reaches each task.

    `create_after` and `calc_dep` add dependencies while doit runs, so only the dispatcher sees them all.
    """

    def __init__(self, control: Any, require: Require) -> None:
        super().__init__(control.tasks, control.targets, control.selected_tasks)
        self._require = require

    def _gen_node(self, parent: Any, name: str) -> Any:
        if name not in self.tasks:
            self.tasks[name] = _placeholder(name)
        return super()._gen_node(parent, name)

    def _add_task(self, node: Any) -> Iterator[Any]:
        task = node.task
        for pattern in task.wild_dep:  # doit does not expand those of a task that `create_after` made.
            matches = (name for name in self.tasks if fnmatchcase(name, pattern))
            node.task_dep += [name for name in matches if name not in node.task_dep]
        wanted = [(task.name, len(node.ancestors) > 1), *((pattern, True) for pattern in task.wild_dep)]
        for name, is_dependency in wanted if not task.name.endswith(_FAILED_SUFFIX) else ():
            if not self._require(name, is_dependency):
                # Add a dependency that fails, so that doit reports and skips the task in its usual way.
                failed = name + _FAILED_SUFFIX
                self.tasks.setdefault(failed, _placeholder(failed, [_fail]))
                node.task_dep.append(failed)
        yield from super()._add_task(node)


def _fail() -> Any:
    return TaskFailed("It did not pass.")
