"""Sorts the words of a command line between the manifests and dodo.py."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from harness.commands.dodo import Dodo
from harness.engine.doit_adapter import option_length
from harness.engine.workspace import Workspace
from harness.errors import HarnessError
from harness.layout import SUITES
from harness.manifest.project import Project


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
