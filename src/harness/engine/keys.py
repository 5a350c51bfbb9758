"""The key of a task: a digest of all that its verdict depends on."""

import os
import sys
from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

from harness.cache.digests import digest_data, digest_parts
from harness.cache.files import MISSING
from harness.cache.installed import Packages, find_program
from harness.cache.snapshots import Snapshot
from harness.engine.plan import Plan
from harness.engine.workspace import Workspace
from harness.kinds.cmake.ledger import Ledger, load_ledger
from harness.layout import relative
from harness.model import Case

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


class Key(NamedTuple):
    """A part's label is its sort and its name, such as `file src/a.c` or `variable CC`."""

    digest: str
    parts: Mapping[str, str]
    snapshots: Mapping[str, Snapshot]
    programs: Mapping[str, str | None]
    environment: Mapping[str, str]
    missing_tools: tuple[str, ...]
    always_runs: bool

    def covers(self, path: str) -> bool:
        return any(path in snapshot.files for snapshot in self.snapshots.values())


def _common_settings(case: Case) -> dict[str, Any]:
    return {name: getattr(case, name) for name in _COUNTED_KEYS}


class Keys:
    def __init__(self, workspace: Workspace, plan: Plan) -> None:
        self._workspace = workspace
        self._root = workspace.root
        self._plan = plan
        self._packages = Packages()
        self._platform = digest_data([sys.platform, os.uname().machine, sys.version])
        # Taken once for the whole run, because a warm worker keeps the code that it has loaded.
        self._code: dict[Any, Snapshot] = {}
        self._programs: dict[tuple[str, str, str], str | None] = {}
        self._texts: dict[tuple[str | None, ...], str] = {}
        self._builds: dict[str, str] = {}
        self._ledgers: dict[str, Ledger] = {}

    def expire(self) -> None:
        """Something has run, and may have changed any file."""
        self._workspace.snapshots.expire()
        self._programs = {}
        self._ledgers = {}

    def of(self, case: Case) -> Key:
        """To be called once all that the task needs is done."""
        required = self._workspace.kinds.requirements(case)
        recent = self._workspace.snapshots.recent
        environment, variables = self._workspace.environments.of(case, required.pass_env)
        upstream = self._plan.upstream(case)

        patterns = [*(case.inputs or ()), *(relative(self._root, path) for path in required.files)]
        patterns += [output for task in upstream for output in task.outputs]
        if self._plan.cmake and not required.finds_its_programs and not case.is_cmake:
            patterns += [path for task in (case, *upstream) for path in self._artifacts(task)]
        snapshots = {f"file {pattern}": recent(pattern) for pattern in patterns}
        snapshots |= {f"code {index}": self._pinned(path) for index, path in enumerate(required.code)}
        snapshots["harness"] = self._workspace.own_code
        parts = {label: snapshot.digest for label, snapshot in snapshots.items()}

        tools = (*case.tools, *required.tools)
        programs = {name: self._find(name, case, environment) for name in (*tools, *required.optional_tools)}
        for name, path in programs.items():
            parts[f"tool {name}"] = MISSING
            if path:
                # One file can act differently from another place, as a virtual environment's Python does.
                snapshots[f"tool {name}"] = snapshot = recent(path)
                parts[f"tool {name}"] = self._digest_texts(path, snapshot.digest)

        parts |= {f"variable {name}": self._digest_texts(value) for name, value in variables.items()}
        parts |= {f"package {name}": self._packages.version(name) for name in required.packages}
        # What a build without `outputs` makes is unknown, so all that goes into it counts.
        parts |= {f"need {task.id}": self._builds[task.id] for task in upstream if task.id in self._builds}
        parts["platform"] = self._platform
        if measuring := self._workspace.measuring:
            parts["coverage"] = digest_data([measuring.settings[:2], self._packages.version("coverage")])
        parts["settings"] = digest_data([case.settings, _common_settings(case)], self._root)

        missing = tuple(name for name in tools if programs[name] is None)
        always_runs = case.is_cmake or (required.needs_inputs and case.inputs is None)
        key = Key(digest_parts(parts), parts, snapshots, programs, environment, missing, always_runs)
        if case.is_build and not case.outputs and not case.is_cmake:
            self._builds[case.id] = key.digest
        return key

    def ledger(self, build: Case) -> Ledger:
        folder = os.path.join(self._root, build.settings["build"])
        if folder not in self._ledgers:
            self._ledgers[folder] = load_ledger(folder)
        return self._ledgers[folder]

    def _artifacts(self, task: Case) -> Iterator[str]:
        """All that the targets which the task needs have made, since it may start or load any of that."""
        for call in (self._plan.tasks[need] for need in self._plan.needs[task.id]):
            for target in self.ledger(call).of(self._plan.targets(task, call)) if call.is_cmake else ():
                yield from target.artifacts

    def detailed_parts(self, case: Case, key: Key) -> dict[str, str]:
        """The parts with one for each setting, which is slower but can say which one changed."""
        settings = {**case.settings, **_common_settings(case)}
        named = {f"setting {name}": digest_data(value, self._root)[:8] for name, value in settings.items()}
        return {label: digest for label, digest in key.parts.items() if label != "settings"} | named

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

    def _find(self, name: str, case: Case, environment: Mapping[str, str]) -> str | None:
        question = (name, case.cwd, environment.get("PATH", os.defpath))
        if question not in self._programs:
            self._programs[question] = self._search(name, case, environment)
        return self._programs[question]

    def _search(self, name: str, case: Case, environment: Mapping[str, str]) -> str | None:
        found = find_program(name, environment.get("PATH", os.defpath), os.path.join(self._root, case.cwd))
        return found and relative(self._root, found)

    def _digest_texts(self, *texts: str | None) -> str:
        if texts not in self._texts:
            self._texts[texts] = digest_data(texts, self._root)
        return self._texts[texts]
