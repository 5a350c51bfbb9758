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
    """A word may name both an ordinary task and something of the manifests. It then stands for both."""

    def __init__(self, workspace: Workspace, dodo: Dodo, params: Mapping[str, str]) -> None:
        self._workspace, self._dodo, self._params = workspace, dodo, params

    def is_selector(self, word: str) -> bool:
        """One that names nothing counts as a selector, and is refused as one."""
        is_for_subtasks = "*" in word and word.partition(":")[0] in self._dodo.tasks
        return not (self._dodo.has(word) or is_for_subtasks) or self.selects(word)

    def is_variable(self, word: str) -> bool:
        """Whether it is a NAME=VALUE for doit's `get_var`, and not an id that holds `=`."""
        name, equals, _ = word.partition("=")
        return bool(equals) and not re.search(r"^-|[:/*]", name) and not self.selects(word)

    def selects(self, word: str) -> bool:
        """Broken manifests do not stop a task that they cannot mean. It may be the one that mends them."""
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
    # The harness's own options, and every word that is neither an option of a task nor its value.
    harness_words: list[str]
    # The options of each ordinary task that is named.
    options: dict[str, list[str]]


def split_task_options(arguments: Sequence[str], dodo: Dodo) -> SplitArguments:
    """An option goes to the ordinary task before it, if that declares it. A `pos_arg` takes all the rest."""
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

            count = 1 + takes_value(rest[0])
            harness_words += rest[:count]
            del rest[:count]
    return SplitArguments(harness_words + rest, options)
