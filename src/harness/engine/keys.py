"""Computes a task's key: a digest of everything that its result is declared to depend on.

A key is made of parts, each a label and a digest. The journal keeps the parts of a pass, so that `harness
why` can name the one that changed. What a task is only observed to read is checked apart from the key.

| Label           | Covers                                                                              |
|-----------------|-------------------------------------------------------------------------------------|
| `harness`       | The harness's own code                                                              |
| `platform`      | The operating system, the machine type and the version of Python                    |
| `file PATTERN`  | An input, a file that the kind requires, or an output of a dependency               |
| `code N`        | The kind's code                                                                     |
| `tool NAME`     | A program's path and content                                                        |
| `variable NAME` | An environment variable                                                             |
| `package NAME`  | The version of a Python package                                                     |
| `need ID`       | The key of a command build that it depends on, if that declares no `outputs`        |
| `coverage`      | Under --cov, what is measured                                                       |
| `settings`      | The task's settings. `Keys.detailed_parts` has a `setting NAME` for each instead    |
| `folder`        | For a configured build, the project's root                                          |
"""

import os
import sys
from collections import ChainMap
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import filterfalse
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from harness.deps.code_digests import code_digest
from harness.deps.digests import data_text, digest_bytes, digest_data, digest_parts
from harness.deps.file_digests import MISSING, FileState
from harness.deps.installed import PackageVersions, find_program
from harness.deps.snapshots import Snapshot
from harness.engine.plan import Plan
from harness.engine.workspace import Workspace
from harness.layout import relative
from harness.model import Case, Dependency, Requirements

if TYPE_CHECKING:
    from harness.builds.state import BuildState

# The fields of `Case` that go into the key, beside its settings.
_KEY_FIELDS = (
    "kind",
    "needs",
    "inputs",
    "outputs",
    "tools",
    "ignore",
    "observe",
    "cwd",
    "pass_env",
    "timeout",
    "retries",
    "xfail",
)
# The kinds of observed dependency that a file's digest in the key makes redundant.
_FILE_STATE_KINDS = ("content", "status", "mode", "type")
_key_field_values = attrgetter(*_KEY_FIELDS)


def _key_settings(case: Case) -> Mapping[str, Any]:
    """Return the settings that go into the key.

    A configured build's targets do not. They follow the selection, and a call for more targets serves one for
    fewer.
    """
    return {**case.settings, "targets": None} if case.is_configured else case.settings


class Key(NamedTuple):
    """A task's key, with everything that was looked up to compute it."""

    digest: str
    parts: Mapping[str, str]
    # The files behind each part that has any, by label.
    snapshots: Mapping[str, Snapshot]
    # Where each tool was found, or None.
    programs: Mapping[str, str | None]
    environment: Mapping[str, str]
    # The required tools that were not found. They block the task.
    missing_tools: Sequence[str]
    # Why no pass of the task is cached. It is empty if one may be.
    always_run_reason: str
    is_observed: bool
    # As in `Job`.
    code_ready_at: float

    @property
    def input_files(self) -> ChainMap[str, FileState]:
        """The state of each file that the `file` and `tool` parts cover, by path."""
        own = (each for label, each in self.snapshots.items() if label.startswith(("file ", "tool ")))
        return ChainMap(*(snapshot.files for snapshot in own))  # type: ignore[arg-type]

    def covers(self, path: str) -> bool:
        """Return whether a change to this file changes the key."""
        return any(path in snapshot.files for snapshot in self.snapshots.values())

    def not_covered(self, dependencies: list[Dependency]) -> list[Dependency]:
        """Return the dependencies that could change while the key stays the same."""
        for files in (snapshot.files for snapshot in self.snapshots.values()):
            dependencies = [
                each for each in dependencies if each.path not in files or each.kind not in _FILE_STATE_KINDS
            ]
        return dependencies


class _Tool(NamedTuple):
    path: str | None
    snapshot: Snapshot | None
    digest: str


class _Code(NamedTuple):
    """A file or directory of a kind's code."""

    snapshot: Snapshot
    # Two values of `Workspace.expired_at`: when the snapshot was taken, and when it was last found valid.
    taken_at: float
    checked_at: float


class Keys:
    """Computes the keys of one plan's tasks, and shares the look-ups between them."""

    def __init__(self, workspace: Workspace, plan: Plan) -> None:
        self._workspace = workspace
        self._root = workspace.root
        self._plan = plan
        self._packages = PackageVersions()
        self._platform = digest_data([sys.platform, os.uname().machine, sys.version])
        self._code: dict[tuple[str | os.PathLike[str], bool], _Code] = {}
        # When the last task before this plan ended, and when each task of this plan did.
        self._began_at, self._ended_at = workspace.expired_at, dict[str, float]()
        self._kinds_run: set[str] = set()
        self._tools: dict[tuple[str, str, str], _Tool] = {}
        self._shared: dict[tuple[Any, ...], Key] = {}
        self._digests: dict[tuple[Any, ...], str] = {}
        # The key of each command build that declares no `outputs`.
        self._builds: dict[str, str] = {}
        self._states: dict[str, BuildState] = {}
        # The cases that a call of a configured build waits for, which may write its sources.
        self.source_generators = {
            name for names in plan.after.values() for name in names if not plan.tasks[name].is_build
        }

    def expire(self, task: Case | None = None) -> None:
        """Forget what was looked up, because a task has run and may have changed any file."""
        self._workspace.expire()
        if task:
            self._ended_at[task.id] = self._workspace.expired_at
            self._kinds_run.add(task.kind)
        self._shared = {}
        self._tools = {}
        self._states = {}

    def compute(self, case: Case) -> Key:
        """Return a task's key. All its dependencies must be done, since their outputs go into it."""
        required, fields = self._workspace.kinds.requirements(case), _key_field_values(case)
        # Most cases of a suite differ only in their settings, and share all the rest.
        others = (*case.env.items(), None, *case.prepend.items()) if case.env or case.prepend else ()
        identity = id(required), fields, self._plan.needs[case.id], case.cache, case.targets, others
        is_unique = case.is_build or case.id in self.source_generators
        if is_unique or (shared := self._shared.get(identity)) is None:
            shared = self._without_settings(case, required)
            if not is_unique:
                self._shared[identity] = shared
        settings = data_text(_key_settings(case), self._root)
        parts = {**shared.parts, "settings": settings + shared.parts["settings"]}
        key = Key(digest_bytes(f"{shared.digest}{settings}".encode()), parts, *shared[2:])
        if is_unique and case.is_build and not case.outputs and not case.is_configured:
            self._builds[case.id] = key.digest
            self._shared = {}
        return key

    def _without_settings(self, case: Case, required: Requirements) -> Key:
        """Return the key that a task would have if its kind's own keys did not count."""
        workspace = self._workspace
        environment, variables = workspace.environments.for_case(case, required.pass_env)
        upstream, is_observed = self._plan.upstream(case), case.observe and required.observe

        snapshots = {"harness": workspace.harness_code}
        parts = {"harness": workspace.harness_code.digest, "platform": self._platform}
        for pattern in self._patterns(case, required, upstream, is_observed):
            snapshots[f"file {pattern}"] = snapshot = workspace.snapshots.recent(pattern)
            parts[f"file {pattern}"] = snapshot.digest
        # Coverage is kept by line number.
        ignores_comments = required.ignore_comments and not workspace.coverage_collector
        code_ready_at = self._dependencies_ended_at(case, upstream)
        for index, path in enumerate(required.code):
            code = self._current_code(path, ignores_comments)
            snapshots[f"code {index}"], parts[f"code {index}"] = code.snapshot, code.snapshot.digest
            code_ready_at = max(code_ready_at, code.taken_at)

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
        if coverage_collector := workspace.coverage_collector:
            parts["coverage"] = self._digest(
                coverage_collector.settings[:2], self._packages.version("coverage")
            )
        parts["settings"] = self._digest(*_key_field_values(case))
        if case.is_configured:
            parts["folder"] = digest_data(self._root)  # A build directory cannot be moved.

        always_run_reason = self._reason_to_always_run(case, required, is_observed)
        return Key(
            digest_parts(parts),
            parts,
            snapshots,
            programs,
            environment,
            missing,
            always_run_reason,
            is_observed,
            code_ready_at,
        )

    def _dependencies_ended_at(self, case: Case, upstream: Sequence[Case]) -> float:
        """Return when the last task ended that the case's warm worker must be younger than.

        Once a kind has run, only builds count: a new worker after each needed case would be slow.
        """
        counted = (task for task in upstream if task.is_build or case.kind not in self._kinds_run)
        return max((self._ended_at.get(task.id, self._began_at) for task in counted), default=self._began_at)

    def _reason_to_always_run(self, case: Case, required: Requirements, is_observed: bool) -> str:
        """Return why the task's inputs cannot be known well enough to cache it, or an empty text."""
        if case.cache is False:
            return "it has `cache: false`"
        if case.inputs is None and not case.observe:
            return "it has `observe: false` and no `inputs` key"
        if case.inputs is None and required.needs_inputs and not (case.cache and is_observed):
            return (
                "it has neither an `inputs` key nor `cache: true`"
                if is_observed
                else "it has no `inputs` key"
            )
        if not is_observed and not case.outputs and case.id in self.source_generators:
            return "it is not observed, has no `outputs`, and may write sources for a target of a build"
        return ""

    def _patterns(
        self, case: Case, required: Requirements, upstream: Sequence[Case], is_observed: bool
    ) -> list[str]:
        """Return the paths and globs whose files go into the key."""
        patterns = list(case.inputs or ())
        for path in required.files:
            patterns.append(relative(self._root, path))
        for task in upstream:
            patterns += task.outputs
        # Without the observer, the task may have started or loaded anything that its builds made.
        if upstream and not is_observed and not required.finds_its_programs:
            patterns += [path for task in (case, *upstream) for path in self._artifacts(task)]
        return patterns

    def build_state(self, build: Case) -> "BuildState":
        """Return what a build recorded of its steps and products. The calls of one build share it."""
        from harness.builds.state import load_state

        name = build.settings["build"] if build.is_configured else build.id
        state = self._states[name] = self._states.get(name) or load_state(self._root, build)
        return state

    def _artifacts(self, task: Case) -> Iterator[str]:
        """Yield the undeclared products of the builds that a task depends on directly."""
        for build in (self._plan.tasks[need] for need in self._plan.needs[task.id]):
            if build.is_configured:
                from harness.builds.systems.registry import build_system_for

                products = self.build_state(build).products_for(self._plan.targets(task, build))
                yield from filterfalse(build_system_for(build.kind).is_internal, products)
            elif build.is_build and not build.outputs:
                yield from self.build_state(build).products()

    def detailed_parts(self, case: Case, key: Key) -> dict[str, str]:
        """Return the key's parts with one for each setting. That is slower, but shows which one changed."""
        parts = {label: digest for label, digest in key.parts.items() if label != "settings"}
        for name, value in _key_settings(case).items():
            parts[f"setting {name}"] = digest_data(value, self._root)[:8]
        for name, value in zip(_KEY_FIELDS, _key_field_values(case), strict=True):
            if value != getattr(Case, name, None):
                parts[f"setting {name}"] = self._digest(value)[:8]
        return parts

    def has_same_files(self, key: Key) -> bool:
        """Return whether the key's `file` parts are unchanged.

        Tools and code are not checked. They seldom change in a run, and `changed_input` notices if they have.
        """
        recent = self._workspace.snapshots.recent
        files = [each for label, each in key.snapshots.items() if label.startswith("file ")]
        return all(recent(each.pattern) == each for each in files)

    def changed_input(self, case: Case, key: Key, busy_folders: Container[str]) -> str | None:
        """Return a path or a tool that has changed since the key was computed, even if it was put back.

        In `busy_folders`, where tasks write their outputs, files may come and go without counting.
        """
        for label, snapshot in key.snapshots.items():
            if label != "harness" and (
                path := self._workspace.snapshots.changed_path(snapshot, busy_folders)
            ):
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

    def _current_code(self, path: str | os.PathLike[str], ignores_comments: bool) -> _Code:
        """Return a kind's code as it is since the last task ended."""
        snapshots, now = self._workspace.snapshots, self._workspace.expired_at
        code = self._code.get((path, ignores_comments))
        if code and code.checked_at == now:
            return code
        if code and not snapshots.changed_path(code.snapshot, code.snapshot.listings):
            code = code._replace(checked_at=now)
        else:
            snapshot = snapshots.take(relative(self._root, path))
            if ignores_comments:
                snapshot = snapshot._replace(digest=code_digest(snapshot, self._workspace.files))
            code = _Code(snapshot, now, now)
        self._code[path, ignores_comments] = code
        return code

    def _tool(self, name: str, case: Case, environment: Mapping[str, str]) -> _Tool:
        lookup = (name, case.cwd, environment.get("PATH", os.defpath))
        if (tool := self._tools.get(lookup)) is None:
            tool = _Tool(None, None, MISSING)
            if path := self._search(name, case, environment):
                snapshot = self._workspace.snapshots.recent(path)
                # The path counts too: one file can act differently from another place, as a virtual
                # environment's Python does.
                tool = _Tool(path, snapshot, self._digest(path, snapshot.digest))
            self._tools[lookup] = tool
        return tool

    def _search(self, name: str, case: Case, environment: Mapping[str, str]) -> str | None:
        """Return the path at which the task would find a program, or None."""
        cwd = self._root if case.cwd == "." else os.path.join(self._root, case.cwd)
        found = find_program(name, environment.get("PATH", os.defpath), cwd)
        return found and relative(self._root, found)

    def _digest(self, *values: Any) -> str:
        """Return the digest of some values. It is memoised, so use it for values that many cases share."""
        if values not in self._digests:
            self._digests[values] = digest_data(values, self._root)
        return self._digests[values]
