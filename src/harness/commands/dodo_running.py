"""doit's own `run`, with a check before each task that what it needs of the manifests has passed.

`create_after` and `calc_dep` add dependencies while doit runs, so only its dispatcher sees them all.
"""

import sys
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

    try:
        status = dodo.call(partial(_Run, guarded), lambda command: command.run(arguments))
    except SystemExit as ending:
        print(
            f"A task of dodo.py called sys.exit({ending.code!r}), which cut the run short.", file=sys.stderr
        )
        return False
    if errors:
        raise errors[0]
    return not status


class _Run(Run):  # type: ignore[misc]
    name = "run"

    def __init__(self, require: Require, **options: Any) -> None:
        super().__init__(**options)
        self._require, self._has_failed_teardown = require, False
        self.reporters: dict[str, Any] = {name: self._noting(own) for name, own in self.reporters.items()}

    def run(self, arguments: Sequence[str]) -> int:
        return self.parse_execute(list(arguments)) or self._has_failed_teardown

    def _noting(self, reporter: Any) -> Any:
        """doit tells only its reporter of a teardown that has failed."""

        def cleanup_error(own: Any, error: Any) -> None:
            self._has_failed_teardown = True
            reporter.cleanup_error(own, error)

        return type(reporter.__name__, (reporter,), {"cleanup_error": cleanup_error})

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
