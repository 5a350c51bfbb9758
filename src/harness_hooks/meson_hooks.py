"""Hooks that make `meson test` list its tests, or run some of them and report each.

The request has `tests`, the names to run, or null to list them; and `wrapper`, the words to put before each
test's command.

| Report   | Fields                                                                 |
|----------|------------------------------------------------------------------------|
| `test`   | name, an object with `command`, `env`, `cwd`, `aliases`, `properties`  |
| `result` | name, a result such as `OK`, the exit status or null, output, seconds  |

The markers are `LISTING` until the tests start, and then a test's name in that test's own process.
"""

from __future__ import annotations

import asyncio
import os
import sys
from collections import Counter
from typing import Any

from harness_hooks.channel import COMMON, LISTING, Channel, clip_output

# Meson gives it a random value unless the test sets it. That must not enter the definition.
_RANDOM_VARIABLE = "MALLOC_PERTURB_"
# The attributes of a test that affect its verdict. Not every version of Meson has them all.
_PROPERTIES = ("should_fail", "expected_fail", "expected_exitcode", "protocol", "timeout", "is_parallel")


def attach(mtest: Any) -> None:
    """Patch Meson's test harness. `mtest` is the module `mesonbuild.mtest`."""
    channel = Channel()
    # Until the tests start, Meson reads only the files that define them. No test depends on those files,
    # since the listing gives each test's own definition.
    channel.mark(LISTING)
    harness, names = mtest.TestHarness, {}
    run_tests, process_result = harness.run_tests, harness.process_test_result
    start_process = asyncio.create_subprocess_exec

    def run_selected(self: Any, runners: list[Any]) -> None:
        """Report the tests if a listing was asked for. Otherwise run only the requested ones."""
        channel.mark(COMMON)
        test_names = _unique_names([runner.test for runner in runners])
        wanted, selected = set(channel.request["tests"] or ()), []
        for runner in runners:
            # The environment is the only object that reaches both the start of a test's process and its
            # result.
            name = names[id(runner.runobj.env)] = test_names[id(runner.test)]
            if channel.request["tests"] is None:
                channel.report("test", name, _describe(runner))
            elif name in wanted:
                runner.cmd = runner.cmd and [*channel.request["wrapper"], *runner.cmd]
                runner.runobj.env.update(channel.coverage_env(name))
                selected.append(runner)
        if selected:
            self.test_count = len(selected)
            for logger in self.loggers:  # The log is to have all of a failure's output.
                logger.max_lines = sys.maxsize
            run_tests(self, selected)

    def start_marked(*arguments: Any, **options: Any) -> Any:
        """Start a test's process, which sets its marker between fork and exec."""
        name, prepare = names[id(options["env"])], options.get("preexec_fn")

        def in_the_child() -> None:
            channel.mark(name)
            if prepare:
                prepare()

        return start_process(*arguments, **{**options, "preexec_fn": in_the_child})

    def report_result(self: Any, run: Any) -> None:
        process_result(self, run)
        output = "".join(clip_output(text or "") for text in (run.stdo, run.stde, run.additional_error))
        channel.report("result", names[id(run.env)], run.res.name, run.returncode, output, run.duration or 0)

    harness.run_tests, harness.process_test_result = run_selected, report_result
    asyncio.create_subprocess_exec = start_marked


def _unique_names(tests: list[Any]) -> dict[int, str]:
    """Return a unique name for each test, by its `id()`. The second to have a name becomes `name (2)`."""
    occurrences: Counter[str] = Counter()
    names = {}
    for identity, test in {id(test): test for test in tests}.items():
        occurrences[test.name] += 1
        names[identity] = (
            test.name if occurrences[test.name] == 1 else f"{test.name} ({occurrences[test.name]})"
        )
    return names


def _describe(runner: Any) -> dict[str, Any]:
    """Return the object of a `test` report. `env` has only the variables that differ from this process's."""
    test, variables = runner.test, runner.runobj.env
    changed = {name: value for name, value in variables.items() if os.environ.get(name) != value}
    if _RANDOM_VARIABLE not in test.env.get_names():
        changed.pop(_RANDOM_VARIABLE, None)
    return {
        "command": [*(runner.cmd or ()), *test.cmd_args, *runner.options.test_args],
        "env": changed,
        "cwd": test.workdir or os.getcwd(),
        "aliases": [f"{test.project_name}:{test.name}", runner.visible_name],
        "properties": [str(getattr(test, name, None)) for name in _PROPERTIES],
    }
