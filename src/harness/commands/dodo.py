"""The ordinary `task_*` functions of dodo.py, which doit handles in its usual way."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from doit import doit_cmd, loader
from doit.cmd_base import ModuleTaskLoader
from doit.cmdparse import CmdParseError
from doit.exceptions import InvalidCommand, InvalidDodoFile, InvalidTask
from doit.task import DelayedLoaded, Task

from harness.commands.exits import SUCCESS
from harness.errors import HarnessError, summary
from harness.layout import STATE
from harness.manifest.graph import Cycle, in_dependency_order
from harness.storage import warn_of_damage

_USER_ERRORS = (CmdParseError, InvalidCommand, InvalidDodoFile, InvalidTask)


def placeholder(name: str, actions: Sequence[Any] = ()) -> Any:
    """Return a task that stands in doit's graph for something of the manifests.

    As a `DelayedLoaded` one it is sent whole to doit's worker processes, which may have started before it.
    """
    task = Task("", list(actions), loader=DelayedLoaded)
    task.name = name  # The constructor refuses `=`.
    return task


class _Loader(ModuleTaskLoader):  # type: ignore[misc]
    def __init__(self, namespace: Mapping[str, Any], database: str, extra: Sequence[Any]) -> None:
        super().__init__(namespace)
        self._database = database
        self._extra = extra

    def load_doit_config(self) -> dict[str, Any]:
        config: dict[str, Any] = super().load_doit_config()
        if "dep_file" in config or "backend" in config:
            return {"dep_file": self._database, **config}
        # JSON, since damage to it can be seen.
        path = f"{self._database}.json"
        try:
            with suppress(FileNotFoundError), open(path, "rb") as file:
                json.load(file)
        except ValueError:
            os.unlink(path)
            warn_of_damage(path)
        return {"dep_file": path, "backend": "json", **config}

    def load_tasks(self, cmd: Any, pos_args: list[str]) -> list[Any]:
        tasks = [*super().load_tasks(cmd, pos_args), *self._extra]
        needed = {name for task in tasks for name in (*task.task_dep, *task.setup_tasks)}
        return [*tasks, *map(placeholder, sorted(needed - {task.name for task in tasks}))]


class Dodo:
    """A project without the file has no ordinary tasks."""

    def __init__(self, root: str, file: str = "dodo.py") -> None:
        self._root = root
        path = os.path.join(root, file)
        self._namespace: dict[str, Any] = {}
        self.tasks: dict[str, Any] = {}
        if file != "dodo.py" and not os.path.exists(path):
            raise HarnessError(f"{file} does not exist. Without -f, doit reads dodo.py.")
        if os.path.exists(path):
            if doit_cmd.get_var("", True) is None:  # Outside `doit`, it would not even give a default.
                doit_cmd.reset_vars()
            try:
                self._namespace = vars(loader.get_module(path, root))
                self.tasks = {
                    task.name: task for task in loader.load_tasks(self._namespace, allow_delayed=True)
                }
            except (Exception, SystemExit) as error:
                raise HarnessError(f"{file} could not be loaded: {summary(error)}") from error
        self.default_tasks: list[str] = list(
            self._namespace.get("DOIT_CONFIG", {}).get("default_tasks") or ()
        )
        self.names = [name for name, task in self.tasks.items() if not task.subtask_of]
        self._makers = {target: name for name, task in self.tasks.items() for target in task.targets}

    def has(self, word: str) -> bool:
        return bool(self._named_by(word))

    def _named_by(self, word: str) -> list[str]:
        """doit also selects a task by a target, by a wildcard, and by a subtask that is yet to be made."""
        base = word.partition(":")[0]
        if word in self.tasks:
            return [word]
        if word in self._makers:
            return [self._makers[word]]
        if "*" in word:
            return [name for name in self.tasks if fnmatchcase(name, word)]
        return [base] if base in self.tasks and self.tasks[base].loader else []

    def needs_of(self, words: Sequence[str]) -> list[str]:
        """Return these tasks' direct and indirect dependencies, as far as they are known before any runs."""

        def depends_on(word: str) -> Iterable[str]:
            if (task := self.tasks.get(word)) is None:
                return self._named_by(word)
            makers = filter(None, map(self._makers.get, sorted(task.file_dep)))
            return [*task.task_dep, *task.setup_tasks, *task.wild_dep, *sorted(task.calc_dep), *makers]

        try:
            reached = in_dependency_order(words, depends_on)
        except Cycle as cycle:
            raise HarnessError(f"dodo.py: a cycle of tasks: {cycle}.") from None
        return list(
            dict.fromkeys(each for word in reached if word in self.tasks for each in depends_on(word))
        )

    def call(self, command_class: Any, action: Callable[[Any], int | None], extra: Sequence[Any] = ()) -> int:
        """Hand `action` one of doit's own commands, which sees the ordinary tasks and the `extra` ones."""
        with suppress(OSError):  # `doit list` works in a read-only tree.
            os.makedirs(f"{self._root}/{STATE}", exist_ok=True)
        tasks = _Loader(self._namespace, f"{self._root}/{STATE}/doit.db", extra)
        tasks.config = doit_cmd.DoitMain().config
        try:
            return action(command_class(task_loader=tasks, config=tasks.config)) or SUCCESS
        except _USER_ERRORS as error:
            raise HarnessError(str(error)) from error
