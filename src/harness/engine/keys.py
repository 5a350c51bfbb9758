"""The key of a task: a digest of all that its verdict depends on."""

import os
import sys
from collections.abc import Container, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from harness.cache.digests import data_text, digest_data, digest_parts
from harness.cache.files import MISSING
from harness.cache.installed import Packages, find_program
from harness.cache.snapshots import Snapshot
from harness.engine.plan import Plan
from harness.engine.workspace import Workspace
from harness.kinds.cmake.ledger import Ledger, load_ledger
from harness.layout import relative
from harness.model import Case, Requirements

_COUNTED_KEYS = (
    "kind",
    "needs",
    "inputs",
    "outputs",
    "tools",
    "cwd",
    "pass_env",
    "timeout",
    "retries",
    "xfail",
)
_counted_values = attrgetter(*_COUNTED_KEYS)


class Key(NamedTuple):
    """A part's label is its sort and its name, such as `file src/a.c` or `variable CC`."""

    digest: str
    parts: Mapping[str, str]
    snapshots: Mapping[str, Snapshot]
    programs: Mapping[str, str | None]
    environment: Mapping[str, str]
    missing_tools: Sequence[str]
    always_runs: bool

    @property
    def input_files(self) -> set[str]:
        own = (each for label, each in self.snapshots.items() if label.startswith(("file ", "tool ")))
        return {path for snapshot in own for path in snapshot.files}

    def covers(self, path: str) -> bool:
        return any(path in snapshot.files for snapshot in self.snapshots.values())


class _Tool(NamedTuple):
    path: str | None
    snapshot: Snapshot | None
    digest: str


class Keys:
    def __init__(self, workspace: Workspace, plan: Plan) -> None:
        self._workspace = workspace
        self._root = workspace.root
        self._plan = plan
        self._packages = Packages()
        self._platform = digest_data([sys.platform, os.uname().machine, sys.version])
        # Taken once for the whole run, because a warm worker keeps the code that it has loaded.
        self._code: dict[Any, Snapshot] = {}
        self._tools: dict[tuple[str, str, str], _Tool] = {}
        self._digests: dict[tuple[Any, ...], str] = {}
        self._builds: dict[str, str] = {}
        self._ledgers: dict[str, Ledger] = {}

    def expire(self) -> None:
        """Something has run, and may have changed any file."""
        self._workspace.snapshots.expire()
        self._tools = {}
        self._ledgers = {}

    def of(self, case: Case) -> Key:
        """To be called once all that the task needs is done."""
        workspace = self._workspace
        required = workspace.kinds.requirements(case)
        environment, variables = workspace.environments.of(case, required.pass_env)
        upstream = self._plan.upstream(case)

        snapshots = {"harness": workspace.own_code}
        parts = {"harness": workspace.own_code.digest, "platform": self._platform}
        for pattern in self._patterns(case, required, upstream):
            snapshots[f"file {pattern}"] = snapshot = workspace.snapshots.recent(pattern)
            parts[f"file {pattern}"] = snapshot.digest
        for index, path in enumerate(required.code):
            snapshots[f"code {index}"] = snapshot = self._pinned(path)
            parts[f"code {index}"] = snapshot.digest

        programs, missing = {}, []
        for name in (*case.tools, *required.tools, *required.optional_tools):
            programs[name], found, parts[f"tool {name}"] = self._tool(name, case, environment)
            if found:
                snapshots[f"tool {name}"] = found
            elif name in case.tools or name in required.tools:
                missing.append(name)

        for name, value in variables.items():
            parts[f"variable {name}"] = self._digest(value)
        for name in required.packages:
            parts[f"package {name}"] = self._packages.version(name)
        for task in upstream:
            # What a build without `outputs` makes is unknown, so all that goes into it counts.
            if task.id in self._builds:
                parts[f"need {task.id}"] = self._builds[task.id]
        if measuring := workspace.measuring:
            parts["coverage"] = self._digest(measuring.settings[:2], self._packages.version("coverage"))
        parts["settings"] = data_text(case.settings, self._root) + self._digest(*_counted_values(case))

        always_runs = case.is_cmake or (required.needs_inputs and case.inputs is None)
        key = Key(digest_parts(parts), parts, snapshots, programs, environment, missing, always_runs)
        if not case.outputs and case.is_build and not case.is_cmake:
            self._builds[case.id] = key.digest
        return key

    def _patterns(self, case: Case, required: Requirements, upstream: Sequence[Case]) -> list[str]:
        patterns = list(case.inputs or ())
        for path in required.files:
            patterns.append(relative(self._root, path))
        for task in upstream:
            patterns += task.outputs
        if self._plan.cmake and not required.finds_its_programs and not case.is_cmake:
            patterns += [path for task in (case, *upstream) for path in self._artifacts(task)]
        return patterns

    def ledger(self, build: Case) -> Ledger:
        folder = os.path.join(self._root, build.settings["build"])
        ledger = self._ledgers[folder] = self._ledgers.get(folder) or load_ledger(folder)
        return ledger

    def _artifacts(self, task: Case) -> Iterator[str]:
        """All that the targets which the task needs have made, since it may start or load any of that."""
        for call in (self._plan.tasks[need] for need in self._plan.needs[task.id]):
            for target in self.ledger(call).of(self._plan.targets(task, call)) if call.is_cmake else ():
                yield from target.artifacts

    def detailed_parts(self, case: Case, key: Key) -> dict[str, str]:
        """The parts with one for each setting, which is slower but can say which one changed."""
        parts = {label: digest for label, digest in key.parts.items() if label != "settings"}
        for name, value in case.settings.items():
            parts[f"setting {name}"] = digest_data(value, self._root)[:8]
        for name, value in zip(_COUNTED_KEYS, _counted_values(case), strict=True):
            if value != getattr(Case, name, None):
                parts[f"setting {name}"] = self._digest(value)[:8]
        return parts

    def has_same_files(self, key: Key) -> bool:
        """Tools and code seldom change in a run, and `disturbed` will notice if they have."""
        recent = self._workspace.snapshots.recent
        files = [each for label, each in key.snapshots.items() if label.startswith("file ")]
        return all(recent(each.pattern) == each for each in files)

    def disturbed(self, case: Case, key: Key, busy_folders: Container[str]) -> str | None:
        """Names something in the key that has not held still since the key was made."""
        for label, snapshot in key.snapshots.items():
            if label != "harness" and (path := self._workspace.snapshots.disturbed(snapshot, busy_folders)):
                return path
            if label.startswith("code "):
                # Code may have been imported before it was hashed.
                for path, state in snapshot.files.items():
                    if state.changed_since(self._workspace.opened_ns):
                        return path
        moved = (
            name for name, path in key.programs.items() if self._search(name, case, key.environment) != path
        )
        return next(moved, None)

    def _pinned(self, path: str | os.PathLike[str]) -> Snapshot:
        if path not in self._code:
            self._code[path] = self._workspace.snapshots.take(relative(self._root, path))
        return self._code[path]

    def _tool(self, name: str, case: Case, environment: Mapping[str, str]) -> _Tool:
        question = (name, case.cwd, environment.get("PATH", os.defpath))
        if (tool := self._tools.get(question)) is None:
            tool = _Tool(None, None, MISSING)
            if path := self._search(name, case, environment):
                snapshot = self._workspace.snapshots.recent(path)
                # One file can act differently from another place, as a virtual environment's Python does.
                tool = _Tool(path, snapshot, self._digest(path, snapshot.digest))
            self._tools[question] = tool
        return tool

    def _search(self, name: str, case: Case, environment: Mapping[str, str]) -> str | None:
        cwd = self._root if case.cwd == "." else os.path.join(self._root, case.cwd)
        found = find_program(name, environment.get("PATH", os.defpath), cwd)
        return found and relative(self._root, found)

    def _digest(self, *values: Any) -> str:
        """For what many cases share."""
        if values not in self._digests:
            self._digests[values] = digest_data(values, self._root)
        return self._digests[values]
