"""The ordinary `task_*` functions of dodo.py, which doit handles in its usual way."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from doit import loader
from doit.cmd_base import ModuleTaskLoader
from doit.cmd_run import Run
from doit.cmdparse import CmdParseError
from doit.doit_cmd import DoitMain
from doit.exceptions import InvalidCommand, InvalidDodoFile, InvalidTask
from doit.task import Task

from harness.cache.storage import warn_of_damage
from harness.commands.exits import FAILURE, SUCCESS
from harness.errors import HarnessError, summary
from harness.layout import STATE
from harness.manifest.graph import Cycle, in_dependency_order

_USER_ERRORS = (CmdParseError, InvalidCommand, InvalidDodoFile, InvalidTask)


class _Loader(ModuleTaskLoader):  # type: ignore[misc]
    def __init__(self, namespace: Mapping[str, Any], database: str, extra: Sequence[Any]) -> None:
        super().__init__(namespace)
        self._database = database
        self._extra = extra

    def load_doit_config(self) -> dict[str, Any]:
        os.makedirs(os.path.dirname(self._database), exist_ok=True)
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
        return [*super().load_tasks(cmd, pos_args), *self._extra]


class Dodo:
    """A project without the file has no ordinary tasks."""

    def __init__(self, root: str, file: str = "dodo.py") -> None:
        self._root = root
        path = os.path.join(root, file)
        self._namespace: dict[str, Any] = {}
        self._tasks: dict[str, Any] = {}
        if os.path.exists(path):
            try:
                self._namespace = vars(loader.get_module(path, root))
                self._tasks = {
                    task.name: task for task in loader.load_tasks(self._namespace, allow_delayed=True)
                }
            except Exception as error:
                raise HarnessError(f"{file} could not be loaded: {summary(error)}") from error
        self.default_tasks: list[str] = list(
            self._namespace.get("DOIT_CONFIG", {}).get("default_tasks") or ()
        )
        self.names = [name for name, task in self._tasks.items() if not task.subtask_of]

    def has(self, word: str) -> bool:
        return bool(self._named_by(word))

    def _named_by(self, word: str) -> list[str]:
        """doit also selects a task by a target, by `name:*`, and by a subtask that is yet to be made."""
        base = word.partition(":")[0]
        if word in self._tasks:
            return [word]
        if base in self._tasks and self._tasks[base].loader:
            return [base]
        if base in self._tasks:
            return [name for name in self._tasks if fnmatchcase(name, word)]
        return [name for name, task in self._tasks.items() if word in task.targets]

    def selectors_needed_by(self, words: Sequence[str]) -> list[str]:
        """The `task_dep`s of these tasks, indirect ones too, that are not ordinary tasks."""

        def depends_on(word: str) -> list[str]:
            if word not in self._tasks:
                return self._named_by(word)
            task = self._tasks[word]
            return [*task.task_dep, *task.setup_tasks, *task.wild_dep]

        try:
            return [word for word in in_dependency_order(words, depends_on) if not self.has(word)]
        except Cycle as cycle:
            raise HarnessError(f"dodo.py: a cycle of tasks: {cycle}.") from None

    @cached_property
    def foreign_needs(self) -> list[str]:
        return self.selectors_needed_by(list(self._tasks))

    def run(self, arguments: Sequence[str]) -> int:
        if not arguments:
            return SUCCESS
        return FAILURE if self.call(Run, lambda command: command.parse_execute(list(arguments))) else SUCCESS

    def call(self, command_class: Any, action: Callable[[Any], int | None], extra: Sequence[Any] = ()) -> int:
        """Hands `action` one of doit's own commands, which sees the ordinary tasks and the `extra` ones."""
        taken = {task.name for task in extra}
        # Whatever an ordinary task needs of the manifests has been done by now.
        done = [Task(name, None) for name in self.foreign_needs if name not in taken]
        tasks = _Loader(self._namespace, f"{self._root}/{STATE}/doit.db", [*extra, *done])
        tasks.config = DoitMain().config
        try:
            return action(command_class(task_loader=tasks, config=tasks.config)) or SUCCESS
        except _USER_ERRORS as error:
            raise HarnessError(str(error)) from error
