"""Finds kinds by their entry points, and loads each only when a manifest uses it."""

import sys
from collections.abc import Iterable
from functools import cached_property
from importlib import import_module

from harness.errors import HarnessError, summary
from harness.kinds.inner.runner import Runner
from harness.layout import relative
from harness.model import BUILD_PREFIX, Build, Case, Kind, Requirements, Schema

_ENTRY_POINT_GROUP = "harness.kinds"


class KindRegistry:
    """The kinds that are installed, by name. It also caches each case's `Requirements`."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._requirements: dict[str, Requirements] = {}
        self._latest = Requirements()
        # By name: the first declaration of each build, and its task.
        self._builds: dict[str, tuple[Build, Case]] = {}
        self._loaded: dict[str, Kind] = {}

    @cached_property
    def entry_points(self) -> dict[str, str]:
        """Each kind's class as `module:name`, by the kind's name."""
        from importlib.metadata import entry_points

        return {
            point.name: f"{point.module}:{point.attr}" for point in entry_points(group=_ENTRY_POINT_GROUP)
        }

    def names(self) -> list[str]:
        """Return the names of the kinds that a case may have."""
        return list(self.entry_points)

    def build_systems(self) -> dict[str, Schema]:
        """Return the schema of each build system's own keys, by name."""
        from harness.builds.systems.registry import BUILD_SYSTEMS

        return {name: system.schema for name, system in BUILD_SYSTEMS.items()}

    def loadable(self) -> dict[str, Kind]:
        """Load and return all installed kinds. One that fails to load is reported on stderr and left out."""
        kinds = {}
        for name in self.names():
            try:
                kinds[name] = self[name]
            except HarnessError as error:
                print(error, file=sys.stderr)
        return kinds

    def schema(self, name: str) -> Schema:
        """Return the schema of a kind's own keys."""
        return self[name].schema

    def per_file(self, name: str) -> tuple[str, str] | None:
        """Return the key and the suffix by which a kind makes a case of each file, if it does."""
        return getattr(self[name], "per_file", None)

    def runner(self, case: Case) -> Runner | None:
        """Return the case's kind if it is a `Runner`, whose inner tests can be selected."""
        return kind if isinstance(kind := self[case.kind], Runner) else None

    def requirements(self, case: Case) -> Requirements:
        """Return what the case's kind requires for it. An exception in the kind becomes a located error."""
        if (required := self._requirements.get(case.id)) is None:
            kind = self[case.kind]
            try:
                required = kind.requirements(case)
            except Exception as error:
                raise HarnessError(
                    f"{case.locate()}: the kind '{case.kind}' could not say what {case.id} requires: "
                    f"{summary(error)}"
                ) from error
            # Equal ones become one object, by which their cases' keys are known to have parts in common.
            if required is not self._latest and required != self._latest:
                self._latest = required
            required = self._requirements[case.id] = self._latest
        return required

    def builds(self, cases: Iterable[Case]) -> dict[str, Case]:
        """Return the build tasks that the kinds of these cases ask for, by id.

        Two different builds under one name are an error.
        """
        found = {}
        for case in cases:
            for build in self.requirements(case).builds:
                if build.name not in self._builds:
                    self._builds[build.name] = build, self._build_task(build, case.coverage_flags)
                first, task = self._builds[build.name]
                if build != first:
                    raise HarnessError(
                        f"{case.locate()}: {case.id} needs another {task.id} than the cases before it. "
                        f"The kind '{case.kind}' must give builds that differ different names."
                    )
                found[task.id] = task
        return found

    def _build_task(self, build: Build, coverage_flags: tuple[str, ...]) -> Case:
        inputs = None if build.inputs is None else tuple(relative(self._root, path) for path in build.inputs)
        return Case(
            BUILD_PREFIX + build.name,
            "command",
            {"run": build.run if isinstance(build.run, str) else [str(word) for word in build.run]},
            name=build.name,
            inputs=inputs,
            outputs=tuple(relative(self._root, path) for path in build.outputs),
            tools=tuple(build.tools),
            env=dict(build.env),
            pass_env=tuple(build.pass_env),
            timeout=build.timeout,
            observe=build.observe,
            coverage_flags=coverage_flags,
        )

    def __getitem__(self, name: str) -> Kind:
        """Return the kind of that name, which is loaded on first use.

        A name such as `build:cmake` gives the kind that runs a configured build, and has no entry point.
        """
        if name not in self._loaded and name.startswith(BUILD_PREFIX):
            from harness.builds.configured.kind import ConfiguredBuildKind

            self._loaded[name] = ConfiguredBuildKind(name)
        if name not in self._loaded:
            if name not in self.entry_points:
                raise HarnessError(
                    f"the kind '{name}' is not installed. Install the package that provides it."
                )
            module, _, attribute = self.entry_points[name].partition(":")
            try:
                self._loaded[name] = getattr(import_module(module), attribute)()
            except Exception as error:
                raise HarnessError(
                    f"the kind '{name}' could not be loaded from {self.entry_points[name]}: {summary(error)}"
                ) from error
        return self._loaded[name]
