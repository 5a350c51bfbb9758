"""The pytest hooks that say which owner is at work: a conftest.py, a test file or a fixture."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from harness_hooks.channel import COMMON, LISTING, Channel, label_of
from harness_hooks.pytest.imports import ImportTracker, module_path
from harness_hooks.pytest.leaks import Leak, LeakDetector
from harness_hooks.pytest.owners import OwnerGraph
from harness_hooks.pytest.state import StateTracker

Wrapper = Generator[None, Any, Any]


def containing_file(node: pytest.Item | pytest.Collector, channel: Channel) -> str:
    """Return the path of the file that a node lies in. What lies in none goes with the listing."""
    files = (each for each in node.listchain() if isinstance(each, pytest.File))
    return next((channel.relative(file.path) for file in files), LISTING)


class Tracker:
    """It starts at once, with pytest's search for plug-ins."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._owners = owners = OwnerGraph(channel)
        self._state = StateTracker(owners)
        self._imports = ImportTracker(channel, owners, self._on_load)
        # Whether each has hooks, which may act on any file.
        self._conftests: dict[Path, bool] = {}
        self._test_files: set[str] = set()
        self._module_files: dict[str, str] = {}
        self._variables, self._path = dict(os.environ), set(map(str, sys.path))
        # The modules that there are once every file has been collected.
        self._collected: set[str] = set()
        self._running = ""
        self._has_new_modules = False
        self._torn_down: set[str] = set()
        self._common_variables = channel.coverage_env(COMMON)
        self._leaks = LeakDetector(self._common_variables, self._mask)
        # What the running file left in the fixtures that are gone, and had left before one's teardown.
        self._leaked: set[Leak] = set()
        self._before_teardown: set[Leak] = set()
        self._has_started = False
        self._switch_coverage(LISTING)
        owners.enter(LISTING)

    def relevant_conftests(self, name: str) -> list[str]:
        """Return the conftest.py files that can affect a test file."""
        above = Path(self._channel.request["root"], name).parents
        relevant = (path for path, has_hooks in self._conftests.items() if has_hooks or path.parent in above)
        return sorted(map(self._channel.relative, relevant))

    def process_setup(self) -> list[str]:
        """Return the modules that pytest began with, and what test files did to variables and `sys.path`."""
        variables = {f"{name}={value}" for name, value in os.environ.items() ^ self._variables.items()}
        test_directories = {str(parent) for path in self._test_files for parent in Path(path).parents}
        entries = set(map(str, sys.path)) - test_directories - self._path
        temporary = os.path.dirname(self._channel.request["cache_dir"])
        return [
            *self._imports.preloaded_files,
            *sorted(each for each in variables | entries if temporary not in each),
        ]

    def used_modules(self, name: str) -> list[str]:
        """Return the project's modules and test files that a test file is known to use so far."""
        owners = self._owners.transitive_uses(f"file {name}")
        collected = (owner for owner in owners if owner.startswith("collect "))
        return sorted([*collected, *map(self._module_files.__getitem__, self._module_files.keys() & owners)])

    @contextmanager
    def _attributed_to(self, owner: str) -> Iterator[None]:
        self._owners.enter(owner)
        try:
            yield
        finally:
            self._owners.leave(owner)

    def _on_load(self, name: str) -> None:
        self._has_new_modules = True
        self._module_files[f"module {name}"] = module_path(sys.modules.get(name))
        self._state.watch_module(name)
        if self._has_started:
            self._watch_for_leaks(f"module {name}")

    def _watch_for_leaks(self, holder: str) -> None:
        module = sys.modules.get(holder.removeprefix("module "))
        self._leaks.watch(holder, None if self._module_files[holder] in self._test_files else module)

    def _mask(self, text: str) -> str:
        request = self._channel.request
        return text.replace(os.path.dirname(request["cache_dir"]), "$TMPDIR").replace(request["root"], ".")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Wrapper:
        manager: Any = early_config.pluginmanager
        import_conftest, load_conftests = manager._importconftest, manager._set_initial_conftests

        def import_as_owner(path: Path, *arguments: Any, **options: Any) -> Any:
            __tracebackhide__ = True
            self._conftests.setdefault(path, False)
            with self._attributed_to(owner := f"conftest {self._channel.relative(path)}"):
                module = import_conftest(path, *arguments, **options)
            if any(name.startswith("pytest_") for name in vars(module)):
                self._conftests[path] = True
                self._owners.link(COMMON, owner)
            return module

        def load_as_listing(*arguments: Any, **options: Any) -> Any:
            with self._attributed_to(LISTING):
                return load_conftests(*arguments, **options)

        manager._importconftest, manager._set_initial_conftests = import_as_owner, load_as_listing
        self._owners.leave(LISTING)
        return (yield)

    def pytest_plugin_registered(self, plugin: object, plugin_name: str) -> None:
        if isinstance(plugin, ModuleType) and not plugin_name.endswith("conftest.py"):
            self._owners.link(COMMON, f"module {plugin.__name__}")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_collection(self) -> Wrapper:
        self._variables, self._path = dict(os.environ), set(map(str, sys.path))
        with self._attributed_to(LISTING):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Wrapper:
        if (name := containing_file(collector, self._channel)) == LISTING:
            return (yield)
        self._test_files.add(str(collector.path))
        for owner in (
            f"collect {name}",
            f"run {name}",
            *(f"conftest {each}" for each in self.relevant_conftests(name)),
        ):
            self._owners.link(f"file {name}", owner)
        with self._attributed_to(f"collect {name}"):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self) -> Wrapper:
        self._link_indirect_uses(None)
        self._collected = set(sys.modules)
        with self._attributed_to(COMMON):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_finish(self) -> Wrapper:
        with self._attributed_to(COMMON):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> Wrapper:
        if not self._running:
            self._running = containing_file(item, self._channel)
            self._has_new_modules = False
            self._owners.link(f"file {self._running}", f"run {self._running}")
            self._switch_coverage(self._running)
            if not self._has_started:
                for holder in list(self._module_files):
                    self._watch_for_leaks(holder)
            self._has_started = True
            self._leaks.begin_file()
            self._owners.enter(f"run {self._running}")
        try:
            return (yield)
        finally:
            if nextitem is None or containing_file(nextitem, self._channel) != self._running:
                self._end_file()

    def _end_file(self) -> None:
        name, self._running = self._running, ""
        self._owners.leave(f"run {name}")
        self._link_indirect_uses(f"file {name}")
        self._switch_coverage(LISTING)
        used = self._owners.transitive_uses(f"file {name}")
        owners = used & self._owners.implicit_imports.keys()
        implicit_imports = set[str]().union(*map(self._owners.implicit_imports.__getitem__, owners))
        leaks, self._leaked = self._leaked | self._leaks.find(used, ends_file=True), set()
        rows = [(*each[:3], self._module_files.get(each.holder, "")) for each in sorted(leaks)]
        self._channel.report("file_finished", name, sorted(implicit_imports & self._collected), rows)

    def _link_indirect_uses(self, owner: str | None) -> None:
        self._imports.link_attributes()
        if self._has_new_modules:
            holders = self._owners.transitive_uses(owner) if owner else None
            self._state.link_registries(holders, self._test_files)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        # The request also knows those that were asked for as the test ran.
        for name in getattr(getattr(item, "_request", None) or item, "fixturenames", ()):
            self._owners.link(f"file {self._running}", f"fixture {name}")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Wrapper:
        module = getattr(fixturedef.func, "__module__", None) or "builtins"
        if request.scope not in ("session", "package"):
            self._imports.record_use(module, by_project=False)
            return (yield)
        owner, leaked = f"fixture {fixturedef.argname}", self._leaks.find()
        try:
            with self._attributed_to(owner):
                self._imports.record_use(module, by_project=False)
                for name in fixturedef.argnames:
                    self._owners.link(owner, f"fixture {name}")
                value = yield
            self._state.watch_fixture(owner, value)
            self._leaks.exempt(self._leaks.find() - leaked)
            self._leaks.watch(owner, value)
            return value
        finally:
            if "request" in fixturedef.argnames:
                for name in request.fixturenames:
                    self._owners.link(owner, f"fixture {name}")
            # The last to be added is the first to be called.
            fixturedef.addfinalizer(lambda: self._begin_teardown(owner))

    def _begin_teardown(self, owner: str) -> None:
        if self._owners.current == f"run {self._running}":  # Take in what the file has left in the fixture.
            self._owners.leave(f"run {self._running}")
            self._owners.enter(f"run {self._running}")
        self._state.unwatch_fixture(owner)
        self._leaked |= self._leaks.unwatch(owner)
        self._before_teardown = self._leaks.find()
        if owner not in self._torn_down:
            self._torn_down.add(owner)
            self._owners.enter(owner)

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        if (owner := f"fixture {fixturedef.argname}") in self._torn_down:
            self._torn_down.remove(owner)
            self._leaks.exempt(self._leaks.find() - self._before_teardown)
            self._owners.leave(owner)

    def pytest_sessionfinish(self) -> None:
        if self._running:  # The session was stopped early.
            self._end_file()

    def pytest_unconfigure(self) -> None:
        # The libraries in this process write their counters as it ends, for all the files together.
        os.environ.update(self._common_variables)

    def _switch_coverage(self, name: str) -> None:
        """Under --cov, send what runs from now on to one file, or to the listing."""
        if variables := self._channel.coverage_env(name):
            os.environ.update(variables)
            startup = getattr(sys.modules.get("coverage"), "process_startup", None)
            if coverage := getattr(startup, "coverage", None):
                with suppress(Exception):  # A test may have stopped it.
                    coverage.switch_context(label_of(name))
