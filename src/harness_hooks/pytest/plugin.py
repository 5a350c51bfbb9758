"""The pytest plug-in that leaves out the tests which need not run, and reports on the rest.

Every file is collected as usual, so collection errors, clashes and what one file imports for another are
those of a plain run. Only if tests were asked for by name are the other files not imported.

| In the request | Is                                                                      |
|----------------|-------------------------------------------------------------------------|
| `remembered`   | for each file whose pass holds, its definition and its borrowed modules |
| `leaking`      | the files that overwrite something in the process, and leave it so      |
| `names`        | the paths and node ids that were asked for, if any                      |
| `shard`        | the case's id, the shard's number and the number of shards, if any      |
| `done`         | the node ids and files that an earlier session finished or crashed in   |
| `workers`      | how many are idle, for `-n auto`                                        |
| `cache`        | a directory for pytest's cache                                          |

A file's definition is a digest of what collection came to for it. It borrows a module that it uses, and that
another file imports.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pytest

from harness_hooks.channel import LISTING, Channel, clip_output, label_of, shard_number
from harness_hooks.pytest.tracking import Tracker, containing_file

Wrapper = Generator[None, Any, Any]


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    channel = Channel()
    # A new default, so that no session litters the project or learns of an earlier one.
    parser.addini("cache_dir", "Cache directory path", default=channel.request["cache_dir"])
    pluginmanager.register(tracker := Tracker(channel), "harness-tracker")
    pluginmanager.register(_Selector(channel, tracker), "harness-selector")
    pluginmanager.register(_Reporter(channel), "harness-reporter")


def _is_within(name: str, outer: str) -> bool:
    return name == outer or outer == "." or name.startswith((f"{outer}/", f"{outer}::", f"{outer}["))


class _Selector:
    def __init__(self, channel: Channel, tracker: Tracker) -> None:
        self._channel, self._request, self._tracker = channel, channel.request, tracker
        self._done = set(self._request["done"])
        # For each file, what its collection came to: skips, errors, and then the node ids of its tests.
        self._collected: dict[str, list[str]] = {}

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_auto_num_workers(self) -> int | None:
        if "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ:
            return None
        return int(self._request["workers"]) if self._request["workers"] > 1 else 0

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self, session: pytest.Session) -> Wrapper:
        config = session.config
        self._channel.report(
            "temporary", str(config.rootpath / os.path.expanduser(config.getini("cache_dir")))
        )
        # pytest would miss a node id's test in a file that is left out.
        config.args[:] = [self._strip_node_id(argument, config) for argument in config.args]
        return (yield)

    def _strip_node_id(self, argument: str, config: pytest.Config) -> str:
        path = argument.partition("::")[0]
        name = self._channel.relative(config.invocation_params.dir / path)
        return argument if config.option.pyargs or self._should_import(name, config) else path

    def _should_import(self, name: str, config: pytest.Config) -> bool:
        """A file is asked for by its path from the project's root, or from pytest's own."""
        paths = [each.partition("::")[0] for each in self._request["names"]]
        spellings = name, os.path.relpath(os.path.join(self._request["root"], name), config.rootpath)
        return name not in self._done and (
            not paths or any(_is_within(a, b) for a in spellings for b in paths)
        )

    @pytest.hookimpl(tryfirst=True, specname="pytest_make_collect_report")
    def pytest_skip_file(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        name = containing_file(collector, self._channel)
        if name == LISTING or self._should_import(name, collector.config):
            return None
        return pytest.CollectReport(collector.nodeid, "passed", None, [])

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Wrapper:
        name = containing_file(collector, self._channel)
        if name != LISTING and not self._should_import(name, collector.config):
            return (yield)
        self._channel.report("collecting", name)
        report = yield
        self._channel.report("collecting", LISTING)
        self._collected.setdefault(name, [])
        if not report.passed:
            self._collected[name].append(f"{report.nodeid} {report.outcome}")
            self._channel.report(
                "uncollected", name, report.nodeid or ".", report.outcome, clip_output(report.longreprtext)
            )
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> Wrapper:
        """This comes after the project's own hooks, which see every test."""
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
            definitions[name] = label_of("\0".join(parts).replace(self._request["root"], ""))
        cached = {name for name, definition in definitions.items() if self._is_cached(name, definition)}
        # A file that runs must find what the files before it leave.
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
        cached_definition, implicit_imports = self._request["cached"].get(name, ("", ()))
        return (
            name != LISTING
            and cached_definition == definition
            and all(map(sys.modules.__contains__, implicit_imports))
        )

    def _session_setup(self, config: pytest.Config) -> list[str]:
        """Return what pytest's own search at its start came to."""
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
    """Under pytest-xdist only the controller reports, since it also hears of a worker's crash."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._pid = channel, os.getpid()
        self._get_pid = os.getpid

    def _report(self, *fields: object) -> None:
        if self._get_pid() == self._pid:  # A test may have forked, and let its child run on.
            self._channel.report(*fields)

    def pytest_configure(self, config: pytest.Config) -> None:
        if hasattr(config, "workerinput"):
            config.pluginmanager.unregister(self)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._report("started", nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # A set-up that passed says nothing of the test, and nor does the skip of one subtest.
        is_subtest = type(report).__name__.lower() == "subtestreport"
        if report.failed:
            sections = (f"--- {title} ---\n{clip_output(text)}" for title, text in report.sections)
            self._report(
                "outcome", report.nodeid, "failed", "\n".join([clip_output(report.longreprtext), *sections])
            )
        elif not is_subtest and (report.skipped or (report.passed and report.when == "call")):
            self._report("outcome", report.nodeid, report.outcome, "")
        if report.when not in ("setup", "call", "teardown"):  # Its worker crashed.
            self._report("finished", report.nodeid)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._report("finished", nodeid)

    def pytest_sessionfinish(self) -> None:
        self._report("ended")
