"""The pytest plug-in that narrows a session to one file, and takes down its results.

Every session gets the case's whole command line, so pytest picks the root folder, the settings and the
conftest.py files as it would for a plain run. Only the other files' collectors come back empty.
"""

import os
from collections import Counter
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, TypeVar

from harness.cache.digests import digest_data
from harness.kinds.pytest.exchange import SEARCH, Report
from harness.kinds.pytest.notebook import Notebook
from harness.layout import relative

if TYPE_CHECKING:
    import pytest

Hook = TypeVar("Hook", bound=Callable[..., Any])


def _hook(**options: bool) -> Callable[[Hook], Hook]:
    """`pytest.hookimpl`, without importing pytest before its imports are watched."""

    def mark(function: Hook) -> Hook:
        function.pytest_impl = options  # type: ignore[attr-defined]
        return function

    return mark


class OneFile:
    """`in_company`, the other files are imported, though their tests are still not run."""

    def __init__(self, root: str, name: str, in_company: bool, notebook: Notebook, cache_folder: str) -> None:
        self._root = root
        self._name = name
        self._in_company = in_company
        self._sees_neighbours = in_company or name == SEARCH
        self._notebook = notebook
        self._cache_folder = cache_folder
        self._files: dict[str, None] = {}
        self._own_collectors: set[str] = set()
        self._tests: list[tuple[str, str]] = []
        self._statuses: dict[str, set[str]] = {}
        self._collected: Counter[str] | None = None
        self._lacked_a_name = False
        self._report = Report()
        notebook.begin_search(matters=self._sees_neighbours)

    def report(self) -> Report:
        return self._report._replace(
            lacked_a_name=self._lacked_a_name,
            files=tuple(self._files),
            tests=tuple(self._tests),
            seen=self._notebook.dependencies(),
            unsteady=self._notebook.unsteady,
            unwatched=self._notebook.unwatched,
        )

    def pytest_addoption(self, parser: "pytest.Parser") -> None:
        """A new default, so that no session litters the project or learns of an earlier one."""
        parser.addini("cache_dir", "Cache directory path", default=self._cache_folder)

    @_hook(wrapper=True)
    def pytest_cmdline_main(self, config: "pytest.Config") -> Generator[None, object, object]:
        self._notebook.ignore(str(config.rootpath / os.path.expanduser(config.getini("cache_dir"))))
        if hasattr(config.option, "numprocesses"):  # The workers of pytest-xdist would not be watched.
            config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []
        return (yield)

    @_hook(wrapper=True)
    def pytest_collection(self, session: "pytest.Session") -> Generator[None, object, object]:
        config = session.config
        config.args[:] = [self._narrowed(argument, config) for argument in config.args]
        try:
            return (yield)
        finally:
            self._notebook.end_search()

    def _narrowed(self, argument: str, config: "pytest.Config") -> str:
        """Another file's node id becomes its path: pytest would miss the test in the empty collector."""
        path = argument.partition("::")[0]
        own = os.path.join(self._root, self._name)
        is_own = os.path.normpath(config.invocation_params.dir / path) == own or (
            config.option.pyargs and own.endswith(f"/{path.replace('.', '/')}.py")
        )
        return argument if is_own and self._name != SEARCH else path

    @_hook(tryfirst=True)
    def pytest_make_collect_report(self, collector: "pytest.Collector") -> "pytest.CollectReport | None":
        import pytest

        name = self._name_of(collector)
        if name == self._name:
            self._own_collectors.add(collector.nodeid)
        if name == SEARCH:
            # pytest also lists each folder on its way down to `paths`, but takes nothing from those.
            searched = any(map(collector.session.isinitpath, (collector.path, *collector.path.parents)))
            self._notebook.begin_search(matters=searched and self._sees_neighbours)
        elif name == self._name or self._in_company:
            self._notebook.end_search()
        else:
            self._files[name] = None
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return None

    def _name_of(self, node: "pytest.Item | pytest.Collector") -> str:
        import pytest

        files = (each for each in node.listchain() if isinstance(each, pytest.File))
        return next((relative(self._root, file.path) for file in files), SEARCH)

    def pytest_exception_interact(self, call: "pytest.CallInfo[object]") -> None:
        errors = (call.excinfo.value, call.excinfo.value.__cause__) if call.excinfo else ()
        self._lacked_a_name |= any(isinstance(error, ImportError | AttributeError) for error in errors)

    def pytest_collectreport(self, report: "pytest.CollectReport") -> None:
        if report.failed or (report.skipped and report.nodeid in self._own_collectors):
            self._tests.append((report.nodeid or ".", report.outcome))

    @_hook(tryfirst=True)
    def pytest_collection_modifyitems(self, items: "list[pytest.Item]") -> None:
        if self._name != SEARCH:
            items[:] = [item for item in items if self._name_of(item) == self._name]

    @_hook(wrapper=True)
    def pytest_runtestloop(self, session: "pytest.Session") -> Generator[None, object, object]:
        self._collected = Counter(item.nodeid for item in session.items)
        return (yield)

    def pytest_runtest_logreport(self, report: "pytest.TestReport") -> None:
        # A set-up that passed says nothing of the test, and nor does the skip of one subtest.
        is_subtest = type(report).__name__.lower() == "subtestreport"
        if report.failed or (not is_subtest and (report.when == "call" or report.skipped)):
            self._statuses.setdefault(report.nodeid, set()).add(report.outcome)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        statuses = self._statuses.pop(nodeid, ())
        if status := next((each for each in ("failed", "skipped", "passed") if each in statuses), None):
            self._tests.append((nodeid, status))

    def pytest_sessionfinish(self, session: "pytest.Session") -> None:
        config = session.config
        plugins = [
            name for name, _ in config.pluginmanager.list_name_plugin() if name.endswith("conftest.py")
        ]
        self._report = Report(
            complete=self._collected is not None
            and self._collected <= Counter(name for name, _ in self._tests),
            stopped=bool(session.shouldfail or session.shouldstop),
            setup=digest_data([config.rootpath, config.inipath, sorted(plugins)], self._root),
        )
