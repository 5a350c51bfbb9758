"""The pytest plug-in that deselects the tests which need not run, and reports on the rest.

Every file is collected as usual, so collection errors, name clashes and what one file imports for another are
those of a plain run. Files are left unimported only if tests were asked for by name, or after a crash.

| Request key | Value                                                                   |
|-------------|-------------------------------------------------------------------------|
| `cached`    | for each file with a valid pass: [definition, implicit imports]         |
| `leaking`   | the files that overwrite something in the process, and leave it so      |
| `names`     | the paths and node ids that were asked for, if any                      |
| `shard`     | [the case's id, the shard's number, the number of shards], or null      |
| `done`      | the node ids and files that an earlier session finished or crashed in   |
| `workers`   | how many workers the session may use, for `-n auto`                     |
| `cache_dir` | a directory for pytest's cache, directly in the session's TMPDIR        |

| Report                | Fields                                                                      |
|-----------------------|-----------------------------------------------------------------------------|
| `collecting`          | the file whose collection starts, or `LISTING` when it ends                 |
| `uncollected`         | file, a collector's node id, `failed` or `skipped`, output                  |
| `order`               | "", the files in the order of their tests                                   |
| `file`                | file, its definition, whether it is a cache hit, the node ids that will run |
| `matched`             | an entry of `names` that selects a test                                     |
| `started`, `finished` | node id, and for `finished` the seconds that it took                        |
| `outcome`             | node id, `passed`, `failed`, `rerun`, `xfailed` or `skipped`, output        |
| `file_finished`       | file, implicit imports, leaks as [location, digest, overwrites, source]     |
| `ended`               | none: the session has reached its end                                       |
| `uses`                | an owner, and an owner that it uses                                         |
| `lookup`              | an owner, and a `DIRECTORY/MODULE` that it searched for                     |
| `searched`, `absent`  | a directory on `sys.path`; an entry of it that is no directory              |
| `temporary`           | pytest's cache directory                                                    |

A file is named by its path from the project's root, and whatever lies in no file by `LISTING`. A file's
definition is a digest of what collection gave for it: its node ids, its conftest.py files and modules, and
the set-up of the session. The markers are the names of owners.

This word keeps pytest from rewriting the module's assertions: PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pytest

from harness_hooks.channel import LISTING, Channel, shard_number, short_digest
from harness_hooks.pytest.messages import describe_failure, skip_reason
from harness_hooks.pytest.tracker import Tracker, containing_file

Wrapper = Generator[None, Any, Any]


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    """Open the channel and register the plug-in's parts. pytest calls this as it loads the module."""
    channel = Channel()
    # Change the default, so that no session litters the project or sees an earlier one's cache.
    parser.addini("cache_dir", "Cache directory path", default=channel.request["cache_dir"])
    pluginmanager.register(tracker := Tracker(channel), "harness-tracker")
    pluginmanager.register(_Selector(channel, tracker), "harness-selector")
    pluginmanager.register(_Reporter(channel), "harness-reporter")


def _is_within(name: str, outer: str) -> bool:
    """Return whether a path or node id is `outer`, or a file, test or parameter below it."""
    return name == outer or outer == "." or name.startswith((f"{outer}/", f"{outer}::", f"{outer}["))


class _Selector:
    """The hooks that compute each file's definition, and deselect the tests that need not run."""

    def __init__(self, channel: Channel, tracker: Tracker) -> None:
        self._channel, self._request, self._tracker = channel, channel.request, tracker
        self._done = set(self._request["done"])
        # For each file, the collectors that failed or were skipped. They are part of its definition.
        self._collected: dict[str, list[str]] = {}

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_auto_num_workers(self) -> int | None:
        """Give `-n auto` as many workers as the harness has idle. 0 runs the tests in this process."""
        if "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ:
            return None
        return int(self._request["workers"]) if self._request["workers"] > 1 else 0

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self, session: pytest.Session) -> Wrapper:
        config = session.config
        self._channel.report(
            "temporary", str(config.rootpath / os.path.expanduser(config.getini("cache_dir")))
        )
        # pytest would fail to find the test of a node id in a file that is not imported.
        config.args[:] = [self._strip_node_id(argument, config) for argument in config.args]
        return (yield)

    def _strip_node_id(self, argument: str, config: pytest.Config) -> str:
        """Return a command-line argument, without its `::test` if its file will not be imported."""
        path = argument.partition("::")[0]
        name = self._channel.relative(config.invocation_params.dir / path)
        return argument if config.option.pyargs or self._should_import(name, config) else path

    def _should_import(self, name: str, config: pytest.Config) -> bool:
        """Return whether a file is to be imported: it is not `done`, and it is among any `names`.

        A name may be a path from the project's root, or from pytest's rootdir.
        """
        paths = [each.partition("::")[0] for each in self._request["names"]]
        spellings = name, os.path.relpath(os.path.join(self._request["root"], name), config.rootpath)
        return name not in self._done and (
            not paths or any(_is_within(a, b) for a in spellings for b in paths)
        )

    @pytest.hookimpl(tryfirst=True, specname="pytest_make_collect_report")
    def pytest_skip_file(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        """Collect nothing from a file that is not to be imported."""
        name = containing_file(collector, self._channel)
        if name == LISTING or self._should_import(name, collector.config):
            return None
        return pytest.CollectReport(collector.nodeid, "passed", None, [])

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Wrapper:
        """Report which file is being collected, in case it crashes, and any collector that does not pass."""
        name = containing_file(collector, self._channel)
        if name != LISTING and not self._should_import(name, collector.config):
            return (yield)
        self._channel.report("collecting", name)
        report = yield
        self._channel.report("collecting", LISTING)
        self._collected.setdefault(name, [])
        if not report.passed:
            self._collected[name].append(f"{report.nodeid} {report.outcome}")
            output = describe_failure(report, self._channel) if report.failed else skip_reason(report)
            self._channel.report("uncollected", name, report.nodeid or ".", report.outcome, output)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> Wrapper:
        """Report each file's definition, and deselect the tests that are cached or not asked for.

        This runs after the project's own hooks, so those see every test.
        """
        result = yield
        by_file: dict[str, list[pytest.Item]] = defaultdict(list, {name: [] for name in self._collected})
        files = [containing_file(item, self._channel) for item in items]
        for name, item in zip(files, items, strict=True):
            by_file[name].append(item)
        setup = [*self._session_setup(config), *self._tracker.process_setup()]
        wanted, definitions = set(), {}
        for name, file_items in by_file.items():
            contents = sorted([*self._collected.get(name, ()), *(item.nodeid for item in file_items)])
            parts = [
                *setup,
                *self._tracker.relevant_conftests(name),
                *self._tracker.used_modules(name),
                *contents,
            ]
            definitions[name] = short_digest("\0".join(parts).replace(self._request["root"], ""))
        cached = {name for name, definition in definitions.items() if self._is_cached(name, definition)}
        # A file that runs must see what earlier files leave behind. So a leaking file runs too, cached or
        # not, if any file after it does.
        order = list(dict.fromkeys(files))
        self._channel.report("order", "", order)
        while order and order[-1] in cached:
            order.pop()
        cached -= set(order).intersection(self._request["leaking"])
        for name, file_items in by_file.items():
            selected = [item for item in file_items if name not in cached and self._is_wanted(item, name)]
            self._channel.report(
                "file", name, definitions[name], name in cached, [item.nodeid for item in selected]
            )
            wanted.update(selected)
        if len(wanted) < len(items):
            config.hook.pytest_deselected(items=[item for item in items if item not in wanted])
            items[:] = [item for item in items if item in wanted]
        if self._request["names"] or self._done:
            # Plug-ins go by this to tell a test that is gone from one that was not collected, as syrupy does.
            paths = (name for name in by_file if name != LISTING)
            config.option.file_or_dir = [os.path.join(self._request["root"], name) for name in paths]
        return result

    def _is_cached(self, name: str, definition: str) -> bool:
        """Return whether a file's definition is unchanged, and its implicit imports are still loaded."""
        cached_definition, implicit_imports = self._request["cached"].get(name, ("", ()))
        return (
            name != LISTING
            and cached_definition == definition
            and all(map(sys.modules.__contains__, implicit_imports))
        )

    def _session_setup(self, config: pytest.Config) -> list[str]:
        """Return what pytest found as it started: rootdir, settings file, distributions and plug-ins."""
        installed: set[str] = set()
        for directory in filter(os.path.isdir, [os.path.realpath(entry) for entry in sys.path]):
            self._channel.report("searched", directory)
            with suppress(OSError):
                installed.update(
                    name for name in os.listdir(directory) if name.endswith((".dist-info", ".egg-info"))
                )
        plugins = {
            distribution.project_name for _, distribution in config.pluginmanager.list_plugin_distinfo()
        }
        return [str(config.rootpath), str(config.inipath), *sorted(installed | plugins)]

    def _is_wanted(self, item: pytest.Item, name: str) -> bool:
        """Return whether a test of the file `name` is in this shard, was asked for, and is not `done`."""
        request = self._request
        if request["shard"]:
            case, number, count = request["shard"]
            if shard_number(f"{case}::{name}", count) != number:
                return False
        if request["names"]:
            spellings = item.nodeid, f"{name}::{item.nodeid.partition('::')[2]}"
            matched = [each for each in request["names"] if any(_is_within(one, each) for one in spellings)]
            for each in matched:
                self._channel.report("matched", each)
            return bool(matched) and item.nodeid not in self._done
        return item.nodeid not in self._done


class _Reporter:
    """The hooks that report the start, the outcomes and the end of each test.

    Under pytest-xdist only the controller reports, since it also hears of a worker's crash.
    """

    def __init__(self, channel: Channel) -> None:
        self._channel, self._pid = channel, os.getpid()
        # Bound now, because a test may mock it.
        self._get_pid = os.getpid
        self._seconds: dict[str, float] = defaultdict(float)

    def _report(self, *fields: object) -> None:
        if self._get_pid() == self._pid:  # A test may have forked, and let its child run on.
            self._channel.report(*fields)

    def pytest_configure(self, config: pytest.Config) -> None:
        if hasattr(config, "workerinput"):
            config.pluginmanager.unregister(self)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._report("started", nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # A set-up that passed says nothing about the test, and nor does the skip of one subtest.
        is_subtest = type(report).__name__.lower() == "subtestreport"
        if not is_subtest:
            self._seconds[report.nodeid] += report.duration
        outcome: str = report.outcome
        if outcome in ("failed", "rerun"):  # The second is pytest-rerunfailures' word for a failed try.
            self._report("outcome", report.nodeid, outcome, describe_failure(report, self._channel))
        elif not is_subtest and report.skipped:
            status = "xfailed" if hasattr(report, "wasxfail") else "skipped"
            self._report("outcome", report.nodeid, status, skip_reason(report))
        elif not is_subtest and report.passed and report.when == "call":
            self._report("outcome", report.nodeid, outcome, "")
        if report.when not in ("setup", "call", "teardown"):  # Its worker crashed.
            self.pytest_runtest_logfinish(report.nodeid)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._report("finished", nodeid, self._seconds.pop(nodeid, 0))

    def pytest_sessionfinish(self) -> None:
        self._report("ended")
