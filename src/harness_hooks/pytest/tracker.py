"""The pytest hooks that say which owner is at work: a conftest.py, a test file or a fixture.

They also drive the tracking of imports, state and leaks, and under --cov credit coverage to the running file.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from harness_hooks.channel import COMMON, LISTING, Channel, short_digest
from harness_hooks.pytest.imports import ImportTracker, module_path
from harness_hooks.pytest.leaks import Leak, LeakDetector
from harness_hooks.pytest.owners import OwnerGraph
from harness_hooks.pytest.state import StateTracker

Wrapper = Generator[None, Any, Any]


def containing_file(node: pytest.Item | pytest.Collector, channel: Channel) -> str:
    """Return the path of the file that a node lies in, or `LISTING` if it lies in none."""
    files = (each for each in node.listchain() if isinstance(each, pytest.File))
    return next((channel.relative(file.path) for file in files), LISTING)


class Tracker:
    """The plug-in that switches owners as the session goes on.

    Tracking starts when it is created, with `LISTING` as the owner of pytest's search for plug-ins.
    """

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._owners = owners = OwnerGraph(channel)
        self._state = StateTracker(owners)
        self._imports = ImportTracker(channel, owners, self._on_load)
        # For each conftest.py, whether it has hooks. Those may act on any file.
        self._conftests: dict[Path, bool] = {}
        self._test_files: set[str] = set()
        # The path of each of the project's modules, by owner.
        self._module_files: dict[str, str] = {}
        self._variables, self._path = dict(os.environ), set(map(str, sys.path))
        # The modules that there are once every file has been collected.
        self._collected: set[str] = set()
        # The file whose tests are running, if any.
        self._running = ""
        self._has_new_modules = False
        # The shared fixtures whose teardown is under way.
        self._torn_down: set[str] = set()
        self._common_variables = channel.coverage_env(COMMON)
        self._leaks = LeakDetector(self._common_variables, self._mask)
        # What the running file has left in fixtures that are now torn down.
        self._leaked: set[Leak] = set()
        # The leaks before a fixture's teardown. Any further ones are the fixture's doing.
        self._before_teardown: set[Leak] = set()
        # Whether any test has started. What changes before that is no leak.
        self._has_started = False
        self._switch_coverage(LISTING)
        owners.enter(LISTING)

    def relevant_conftests(self, name: str) -> list[str]:
        """Return the conftest.py files that can affect a test file: those above it, and any with hooks."""
        above = Path(self._channel.request["root"], name).parents
        relevant = (path for path, has_hooks in self._conftests.items() if has_hooks or path.parent in above)
        return sorted(map(self._channel.relative, relevant))

    def process_setup(self) -> list[str]:
        """Return the state of the process that is part of every file's definition.

        That is the project's modules that were loaded before the plug-in, and what collection did to the
        environment variables and `sys.path`. The entries that pytest adds for test files are left out, and so
        is anything that names TMPDIR, which differs from run to run.
        """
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
        """Start to watch one of the project's modules, which has just been executed."""
        self._has_new_modules = True
        self._module_files[f"module {name}"] = module_path(sys.modules.get(name))
        self._state.watch_module(name)
        if self._has_started:
            self._watch_for_leaks(f"module {name}")

    def _watch_for_leaks(self, holder: str) -> None:
        """Watch a module for leaks. A test file's own variables are not watched."""
        module = sys.modules.get(holder.removeprefix("module "))
        self._leaks.watch(holder, None if self._module_files[holder] in self._test_files else module)

    def _mask(self, text: str) -> str:
        """Return the text without the paths that differ between runs and checkouts."""
        request = self._channel.request
        return text.replace(os.path.dirname(request["cache_dir"]), "$TMPDIR").replace(request["root"], ".")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Wrapper:
        """Patch pytest so that each conftest.py is the owner while it loads."""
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
        """Make every file use a module that is a plug-in."""
        if isinstance(plugin, ModuleType) and not plugin_name.endswith("conftest.py"):
            self._owners.link(COMMON, f"module {plugin.__name__}")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_collection(self) -> Wrapper:
        self._variables, self._path = dict(os.environ), set(map(str, sys.path))
        with self._attributed_to(LISTING):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Wrapper:
        """Collect a file as `collect PATH`, and link `file PATH` to the owners that it always uses."""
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
        """Keep `run PATH` the owner from the first to the last of consecutive tests of one file."""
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
        """Leave the running file, and report its implicit imports and its leaks."""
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
        """Add the uses that no import statement shows, for what `owner` uses, or with None for all."""
        self._imports.link_attributes()
        if self._has_new_modules:
            holders = self._owners.transitive_uses(owner) if owner else None
            self._state.link_registries(holders, self._test_files)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        """Link the running file to the fixtures that the test has used."""
        # The request also knows the fixtures that the test asked for as it ran.
        for name in getattr(getattr(item, "_request", None) or item, "fixturenames", ()):
            self._owners.link(f"file {self._running}", f"fixture {name}")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Wrapper:
        """Set a shared fixture up as an owner of its own, and watch its value.

        Any other fixture counts as part of the running file, which then uses the module that defines it.
        """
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
            # Finalizers run in reverse order, so this one runs before the fixture's own teardown.
            fixturedef.addfinalizer(lambda: self._begin_teardown(owner))

    def _begin_teardown(self, owner: str) -> None:
        """Make a shared fixture the owner for its teardown, once what was left in it is recorded."""
        if self._owners.current == f"run {self._running}":
            # Leaving calls the listeners, which find the data that the file has left in the fixture.
            self._owners.leave(f"run {self._running}")
            self._owners.enter(f"run {self._running}")
        self._state.unwatch_fixture(owner)
        self._leaked |= self._leaks.unwatch(owner)
        self._before_teardown = self._leaks.find()
        if owner not in self._torn_down:
            self._torn_down.add(owner)
            self._owners.enter(owner)

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        """End the teardown that `_begin_teardown` began."""
        if (owner := f"fixture {fixturedef.argname}") in self._torn_down:
            self._torn_down.remove(owner)
            self._leaks.exempt(self._leaks.find() - self._before_teardown)
            self._owners.leave(owner)

    def pytest_sessionfinish(self) -> None:
        if self._running:  # The session was stopped early.
            self._end_file()

    def pytest_unconfigure(self) -> None:
        # The libraries in this process write their coverage counters as it ends, for all the files together.
        os.environ.update(self._common_variables)

    def _switch_coverage(self, name: str) -> None:
        """Under --cov, credit what runs from now on to one file, or to the listing."""
        if variables := self._channel.coverage_env(name):
            os.environ.update(variables)
            startup = getattr(sys.modules.get("coverage"), "process_startup", None)
            if coverage := getattr(startup, "coverage", None):
                with suppress(Exception):  # A test may have stopped it.
                    coverage.switch_context(short_digest(name))
