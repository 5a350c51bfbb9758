"""Has lit list its tests, or run some of them and report each.

The request has `tests`, the names to run or else null to list them; `wrapper`; and `script_only`, which asks
for each test's RUN lines in the place of its result.
"""

from __future__ import annotations

import functools
import multiprocessing
import os
import re
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import lit.discovery
import lit.Test
import lit.TestingConfig
import lit.TestRunner
import lit.worker

from harness_hooks.channel import COMMON, LISTING, Channel, clip_output

# What may stand before a RUN line's program: lit's note of the line, and words that only modify it.
_PREFIX = re.compile(
    r"""(%dbg\([^)]*\))?\s*((?:(?:not|--crash|!|env|-u\s+\w+|\w+=(?:[^\s'"]|'[^']*'|"[^"]*")*)\s+)*)"""
)
# These prepare a test or check its output, on the host.
_UTILITIES = re.compile(
    r"(\S*/)?(:|\(|cat|cd|chmod|cmp|count|cp|diff|echo|export|[Ff]ile[Cc]heck|grep|ln|ls|mkdir|mv|popd|printf"
    r"|pushd|rm|sed|set|split-file|test|touch|ulimit|umask)(\s|$)"
)
_FIRST_STAGE = re.compile(r"""(?:[^|'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*""")


def attach(main: Any) -> None:
    hooks = _Hooks(Channel())
    for owner, name, hook in (
        (lit.discovery, "find_tests_for_inputs", hooks.discover),
        (lit.TestingConfig.TestingConfig, "load_from_path", hooks.load_config),
        (main, "run_tests", hooks.run_tests),
        (lit.worker, "execute", hooks.execute),
        (lit.TestRunner, "_runShTest", hooks.run_script),
    ):
        setattr(owner, name, _patch(getattr(owner, name), hook))
    multiprocessing.set_start_method("fork")  # Any other would start lit's workers without the hooks.


def _patch(original: Callable[..., Any], hook: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(original)(lambda *arguments, **options: hook(original, *arguments, **options))


class _Hooks:
    """Each method is given lit's own function first."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._request = channel, channel.request
        self._configs: list[str] = []
        self._loading = [LISTING]

    def discover(self, original: Callable[..., Any], *arguments: Any) -> Any:
        self._channel.mark(LISTING)
        tests = original(*arguments)
        self._channel.mark(COMMON)
        paths = [self._channel.relative(test.getSourcePath()) for test in tests]
        occurrences = Counter(paths)
        for test, path in zip(tests, paths):  # noqa: B905 (Python 3.8)
            test.harness_name = path if occurrences[path] == 1 else test.getFullName()
        return tests

    def load_config(self, original: Callable[..., Any], config: Any, path: str, *rest: Any) -> Any:
        """A config notes the files that went into it. A directory's starts as a copy of its parent's."""
        name = f"\0{self._channel.relative(os.path.abspath(path))}"
        config.harness_files = [*getattr(config, "harness_files", ()), name]
        self._loading.append(name)
        self._channel.mark(name)
        try:
            return original(config, path, *rest)
        finally:
            self._loading.pop()
            self._channel.mark(self._loading[-1])

    def run_tests(self, original: Callable[..., Any], tests: list[Any], *rest: Any) -> Any:
        for directory in {os.path.dirname(test.getExecPath()) for test in tests}:
            self._channel.report("temporary", os.path.realpath(f"{directory}/Output"))
        if self._request["tests"] is None:
            for test in tests:
                aliases = [self._channel.relative(test.getSourcePath()), test.getFullName()]
                aliases.append("/".join(test.path_in_suite))
                self._channel.report("test", test.harness_name, aliases, test.config.harness_files)
            sys.exit(0)
        wanted = set(self._request["tests"])
        for test in tests:
            if test.harness_name not in wanted:
                test.setResult(lit.Test.Result(lit.Test.EXCLUDED))
        tests[:] = [test for test in tests if test.harness_name in wanted]
        # Otherwise the first test makes its directory, while the next finds that missing.
        for directory in {os.path.dirname(test.getExecPath()) for test in tests}:
            os.makedirs(directory, exist_ok=True)
        return original(tests, *rest) if tests else None

    def execute(self, original: Callable[..., Any], test: Any) -> Any:
        """This runs in one of lit's workers, on a copy of the test and its config."""
        test.config.environment.update(self._channel.coverage_env(test.harness_name))
        self._channel.mark(test.harness_name)
        done = original(test)
        self._channel.mark(COMMON)
        code, output = done.result.code, done.result.output
        # lit echoes each RUN line as it gets to it, so the last is the one that failed.
        output = clip_output(output[max(0, output.rfind("\n# RUN: at line ")) :]).strip()
        output = output if code.isFailure else ""
        self._channel.report("result", test.harness_name, code.name, code.isFailure, output)
        return done

    def run_script(
        self,
        original: Callable[..., Any],
        test: Any,
        config: Any,
        is_external: bool,
        script: list[str],
        base: str,
    ) -> Any:
        wrapper = self._request["wrapper"]
        if not self._request["script_only"]:
            return original(test, config, is_external, [_wrap_line(line, wrapper) for line in script], base)
        os.makedirs(os.path.dirname(base), exist_ok=True)
        lines = [_interactive_line(line, wrapper) for line in script]
        self._channel.report("script", lines, test.config.environment, os.path.dirname(test.getExecPath()))
        return lit.Test.Result(lit.Test.UNSUPPORTED, "")


def _split_line(line: str) -> tuple[str, str, str]:
    """Return lit's note, the modifiers, and the command of a RUN line."""
    found = _PREFIX.match(line)
    assert found, "every part of the pattern is optional"
    return found[1] or "", found[2], line[found.end() :]


def _wrap_line(line: str, wrapper: Sequence[str]) -> str:
    note, modifiers, command = _split_line(line)
    is_wrapped = wrapper and command and not _UTILITIES.match(command)
    return f"{note} {modifiers}{shlex.join(wrapper)} {command}" if is_wrapped else line


def _interactive_line(line: str, wrapper: Sequence[str]) -> str:
    """Under a debugger the program needs the terminal, so the rest of its pipeline is left out."""
    _, modifiers, command = _split_line(line)
    if not wrapper or not command or _UTILITIES.match(command):
        return modifiers + command
    stage = _FIRST_STAGE.match(command)
    assert stage, "the pattern matches the empty text"
    return f"{modifiers}{shlex.join(wrapper)} {stage[0]}"
