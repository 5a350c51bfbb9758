"""doit's own `run`, with a check before each task that what it needs of the manifests has passed.

`create_after` and `calc_dep` add dependencies while doit runs, so only its dispatcher sees them all.
"""

from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from doit.cmd_run import Run
from doit.control import TaskDispatcher
from doit.exceptions import TaskFailed

from harness.commands.dodo import Dodo, placeholder

_FAILED = " (of the manifests)"
# It is given a name or a wildcard, and whether a task depends on that. It runs what the manifests have of
# that name, and returns whether all is well.
Require = Callable[[str, bool], bool]


def run_ordinary(dodo: Dodo, arguments: Sequence[str], require: Require) -> bool:
    """Return whether all the tasks succeeded."""
    errors: list[BaseException] = []

    def guarded(name: str, is_dependency: bool) -> bool:
        """An exception inside doit's dispatcher would leave its worker processes waiting for ever."""
        try:
            return not errors and require(name, is_dependency)
        except BaseException as error:
            errors.append(error)
            return False

    status = dodo.call(partial(_Run, guarded), lambda command: command.parse_execute(list(arguments)))
    if errors:
        raise errors[0]
    return not status


class _Run(Run):  # type: ignore[misc]
    name = "run"

    def __init__(self, require: Require, **options: Any) -> None:
        super().__init__(**options)
        self._require = require

    @property
    def control(self) -> Any:
        return self._control

    @control.setter
    def control(self, control: Any) -> None:
        """doit has no other hook between making its graph and running it."""
        self._control = control
        control.task_dispatcher = lambda: _Dispatcher(control, self._require)


class _Dispatcher(TaskDispatcher):  # type: ignore[misc]
    def __init__(self, control: Any, require: Require) -> None:
        super().__init__(control.tasks, control.targets, control.selected_tasks)
        self._require = require

    def _gen_node(self, parent: Any, name: str) -> Any:
        if name not in self.tasks:
            self.tasks[name] = placeholder(name)
        return super()._gen_node(parent, name)

    def _add_task(self, node: Any) -> Iterator[Any]:
        task = node.task
        for pattern in task.wild_dep:  # doit does not expand those of a task that `create_after` made.
            matches = (name for name in self.tasks if fnmatchcase(name, pattern))
            node.task_dep += [name for name in matches if name not in node.task_dep]
        wanted = [(task.name, len(node.ancestors) > 1), *((pattern, True) for pattern in task.wild_dep)]
        for name, is_dependency in wanted if not task.name.endswith(_FAILED) else ():
            if not self._require(name, is_dependency):
                self.tasks.setdefault(name + _FAILED, placeholder(name + _FAILED, [_fail]))
                node.task_dep.append(name + _FAILED)
        yield from super()._add_task(node)


def _fail() -> Any:
    return TaskFailed("It did not pass.")
