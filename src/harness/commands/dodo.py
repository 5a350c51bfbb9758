"""Loads and runs the dodo tasks, and sorts a command line's words between them and the manifests.

Dodo tasks are the ordinary `task_*` functions of a project's dodo.py, which doit handles in its usual way.
Unless `DOIT_CONFIG` says otherwise, doit keeps their state as JSON in `build/harness/doit.db.json`. If that
file is damaged it is removed with a warning, and the tasks run again.
"""

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from harness.engine.doit_adapter import DodoLoader, Require, load_dodo, option_length
from harness.engine.workspace import Workspace
from harness.errors import HarnessError, summary
from harness.layout import STATE, SUITES
from harness.manifest.graph import CycleError, topological_order
from harness.manifest.project import Project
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
            reached = topological_order(words, depends_on)
        except CycleError as cycle:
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


class WordClassifier:
    """Tells selectors from the names of dodo tasks and from doit's variables.

    A word may name both a dodo task and something in the manifests, and then it stands for both. The
    manifests are loaded only if a word could be either.
    """

    def __init__(self, workspace: Workspace, dodo: Dodo, params: Mapping[str, str]) -> None:
        self._workspace, self._dodo, self._params = workspace, dodo, params

    def is_selector(self, word: str) -> bool:
        """Return whether a word is for the manifests. One that names nothing is, so that they report it."""
        is_for_subtasks = "*" in word and word.partition(":")[0] in self._dodo.tasks
        return not (self._dodo.has(word) or is_for_subtasks) or self.selects(word)

    def is_variable(self, word: str) -> bool:
        """Return whether a word is a NAME=VALUE for doit's `get_var`, and not an id that holds `=`."""
        name, equals, _ = word.partition("=")
        return bool(equals) and not re.search(r"^-|[:/*]", name) and not self.selects(word)

    def selects(self, word: str) -> bool:
        """Return whether a word selects anything in the manifests.

        If they cannot be loaded, their error is raised only if their text seems to declare the word.
        Otherwise the dodo task of that name may run, since it may be the one that repairs them.
        """
        if isinstance(self._project, Project):
            return bool(self._project.selectors.find(word))
        name = re.escape(word.partition(":")[0]).replace(r"\*", r"[\w-]*")
        declaration = re.compile(rf"""\bsuite["']?:\s*["']?{name}(?![\w-])|(?<![\w-]){name}["']?:""")
        paths = filter(Path.is_file, Path(self._workspace.root, SUITES).rglob("*"))
        if any(declaration.search(path.read_text(errors="replace")) for path in paths):
            raise self._project
        return False

    @cached_property
    def _project(self) -> Project | HarnessError:
        try:
            return self._workspace.load(self._params)
        except HarnessError as error:
            return error


class SplitArguments(NamedTuple):
    """A command line, divided between the harness and the dodo tasks that it names."""

    # The harness's own options, and every word that is neither an option of a task nor its value.
    harness_words: list[str]
    # The options of each dodo task that is named.
    options: dict[str, list[str]]


def split_task_options(arguments: Sequence[str], dodo: Dodo) -> SplitArguments:
    """Take the options of dodo tasks out of a command line.

    An option goes to the dodo task before it, if that task declares it. A task with a `pos_arg` takes all the
    remaining words.
    """
    harness_words, options, rest, task = list[str](), dict[str, list[str]](), list(arguments), None
    while rest and rest[0] != "--":
        if not rest[0].startswith("-"):
            harness_words.append(rest.pop(0))
            if task := dodo.tasks.get(harness_words[-1]):
                options.setdefault(task.name, [])
            if task and task.pos_arg:
                options[task.name], rest = rest, []
        elif task and (count := option_length(task, rest)):
            options[task.name] += rest[:count]
            del rest[:count]
        else:
            from harness.commands.parser import takes_value

            # Keep an option's value with it, or the value could be taken for a task's name.
            count = 1 + takes_value(rest[0])
            harness_words += rest[:count]
            del rest[:count]
    return SplitArguments(harness_words + rest, options)
