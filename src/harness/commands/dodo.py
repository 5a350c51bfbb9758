"""Loads and runs the dodo tasks, and sorts a command line's words between them and the manifests.

Dodo tasks are the ordinary `task_*` functions of a project's dodo.py, which doit handles in its usual way.
Unless `DOIT_CONFIG` says otherwise, doit keeps their state as JSON in `build/harness/doit.db.json`. If that
file is damaged it is removed with a warning, and the tasks run again.
"""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from harness.engine.doit_adapter import DodoLoader, Require, load_dodo
from harness.errors import HarnessError, summary
from harness.layout import STATE
from harness.manifest.graph import Cycle, in_dependency_order
from harness.storage import warn_of_damage


class Dodo:
    """A project's dodo file, imported. A project without a dodo.py simply has no dodo tasks."""

    def __init__(self, root: str, file: str = "dodo.py") -> None:
        self._root = root
        path = os.path.join(root, file)
        self._namespace: dict[str, Any] = {}
        self.tasks: dict[str, Any] = {}
        if file != "dodo.py" and not os.path.exists(path):
            raise HarnessError(f"{file} does not exist. Without -f, doit reads dodo.py.")
        if os.path.exists(path):
            try:
                self._namespace, tasks = load_dodo(path, root)
                self.tasks = {task.name: task for task in tasks}
            except (Exception, SystemExit) as error:
                raise HarnessError(f"{file} could not be loaded: {summary(error)}") from error
        self.default_tasks: list[str] = list(
            self._namespace.get("DOIT_CONFIG", {}).get("default_tasks") or ()
        )
        # The top-level tasks, without subtasks.
        self.names = [name for name, task in self.tasks.items() if not task.subtask_of]
        self._producers = {target: name for name, task in self.tasks.items() for target in task.targets}

    def has(self, word: str) -> bool:
        """Return whether a word selects any dodo task."""
        return bool(self._matching_tasks(word))

    def _matching_tasks(self, word: str) -> list[str]:
        """Return the tasks that a word selects: by name, target or wildcard, or as a future subtask."""
        base = word.partition(":")[0]
        if word in self.tasks:
            return [word]
        if word in self._producers:
            return [self._producers[word]]
        if "*" in word:
            return [name for name in self.tasks if fnmatchcase(name, word)]
        return [base] if base in self.tasks and self.tasks[base].loader else []

    def transitive_dependencies(self, words: Sequence[str]) -> list[str]:
        """Return the transitive dependencies of these tasks, as far as they are known before any runs.

        They include the selectors that a `task_dep` names.
        """

        def depends_on(word: str) -> Iterable[str]:
            if (task := self.tasks.get(word)) is None:
                return self._matching_tasks(word)
            producers = filter(None, map(self._producers.get, sorted(task.file_dep)))
            return [*task.task_dep, *task.setup_tasks, *task.wild_dep, *sorted(task.calc_dep), *producers]

        try:
            reached = in_dependency_order(words, depends_on)
        except Cycle as cycle:
            raise HarnessError(f"dodo.py: a cycle of tasks: {cycle}.") from None
        return list(
            dict.fromkeys(each for word in reached if word in self.tasks for each in depends_on(word))
        )

    def execute(self, command: str, params: Any, words: Sequence[str], extra: Sequence[Any] = ()) -> int:
        """Run one of doit's own commands, such as `list`, on the dodo tasks and the `extra` ones."""
        return DodoLoader(self._namespace, self._default_config(), extra).execute(command, params, words)

    def run(self, arguments: Sequence[str], require: Require) -> bool:
        """Run dodo tasks, each after `require` has passed for it, and return whether all succeeded."""
        errors: list[BaseException] = []

        def require_catching_errors(name: str, is_dependency: bool) -> bool:
            # An exception inside doit's dispatcher would leave its worker processes waiting for ever.
            try:
                return not errors and require(name, is_dependency)
            except BaseException as error:
                errors.append(error)
                return False

        try:
            has_succeeded = DodoLoader(self._namespace, self._default_config()).run(
                arguments, require_catching_errors
            )
        except SystemExit as ending:
            what = f"A task of dodo.py called sys.exit({ending.code!r})"
            print(f"{what}, which cut the run short.", file=sys.stderr)
            return False
        if errors:
            raise errors[0]
        return has_succeeded

    def _default_config(self) -> dict[str, str]:
        """Return the settings that keep doit's own database with the harness's state."""
        with suppress(OSError):  # `doit list` works in a read-only tree.
            os.makedirs(f"{self._root}/{STATE}", exist_ok=True)
        database = f"{self._root}/{STATE}/doit.db"
        if {"dep_file", "backend"} & self._namespace.get("DOIT_CONFIG", {}).keys():
            return {"dep_file": database}
        # Use JSON, because damage to it can be detected.
        path = f"{database}.json"
        try:
            with suppress(FileNotFoundError), open(path, "rb") as file:
                json.load(file)
        except ValueError:
            os.unlink(path)
            warn_of_damage(path)
        return {"dep_file": path, "backend": "json"}
