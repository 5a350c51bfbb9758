"""Hooks that make lit list its tests, or run some of them and report each.

The request has `tests`, the names to run, or null to list them; `wrapper`, the words to put before the
program of each RUN line; and `script_only`, which asks for a test's RUN lines in the place of running them.

| Report      | Fields                                                           |
|-------------|------------------------------------------------------------------|
| `test`      | name, aliases, the markers of the config files that apply to it  |
| `result`    | name, lit's result code, whether it fails, the output, seconds   |
| `script`    | the RUN lines, the environment variables, the working directory  |
| `temporary` | an `Output` directory, where lit puts `%t`                       |

A test's name is its path from the project's root, or lit's full name for it if several tests share the file.
The markers are `LISTING` for discovery, NUL plus the path for a config file, and the name for a test.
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
# These prepare a test or check its output. They run on the host, so they get no wrapper.
_UTILITIES = re.compile(
    r"(\S*/)?(:|\(|cat|cd|chmod|cmp|count|cp|diff|echo|export|[Ff]ile[Cc]heck|grep|ln|ls|mkdir|mv|popd|printf"
    r"|pushd|rm|sed|set|split-file|test|touch|ulimit|umask)(\s|$)"
)
# The text up to the first `|` outside quotes.
_FIRST_STAGE = re.compile(r"""(?:[^|'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*""")


def attach(main: Any) -> None:
    """Patch lit's functions. `main` is the module `lit.main`."""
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
    """Return a replacement for `original` that calls `hook(original, ...)`."""
    return functools.wraps(original)(lambda *arguments, **options: hook(original, *arguments, **options))


class _Hooks:
    """The replacements for lit's functions. Each method takes the original function first."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._request = channel, channel.request
        self._configs: list[str] = []
        # A stack of markers, since one config file may load another.
        self._loading = [LISTING]

    def discover(self, original: Callable[..., Any], *arguments: Any) -> Any:
        """Find the tests under the marker `LISTING`, and give each its `harness_name`."""
        self._channel.mark(LISTING)
        tests = original(*arguments)
        self._channel.mark(COMMON)
        paths = [self._channel.relative(test.getSourcePath()) for test in tests]
        occurrences = Counter(paths)
        for test, path in zip(tests, paths):  # noqa: B905 (Python 3.8)
            test.harness_name = path if occurrences[path] == 1 else test.getFullName()
        return tests

    def load_config(self, original: Callable[..., Any], config: Any, path: str, *rest: Any) -> Any:
        """Load a config file under a marker of its own, and add that to the config's `harness_files`.

        A directory's config starts as a copy of its parent's, so the list has every file that went into it.
        """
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
        """Report the tests and exit if a listing was asked for. Otherwise run only the requested ones."""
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
        # Create the directories now. Otherwise a test may find one missing that another test then creates.
        for directory in {os.path.dirname(test.getExecPath()) for test in tests}:
            os.makedirs(directory, exist_ok=True)
        return original(tests, *rest) if tests else None

    def execute(self, original: Callable[..., Any], test: Any) -> Any:
        """Run one test under its marker, and report the result.

        This runs in one of lit's workers, on a copy of the test and its config.
        """
        test.config.environment.update(self._channel.coverage_env(test.harness_name))
        self._channel.mark(test.harness_name)
        done = original(test)
        self._channel.mark(COMMON)
        code, output = done.result.code, done.result.output
        # lit echoes each RUN line as it gets to it, so the last is the one that failed.
        output = clip_output(output[max(0, output.rfind("\n# RUN: at line ")) :]).strip()
        if code.name == "XFAIL":
            output = f"XFAIL: {', '.join(done.xfails)}"
        elif code.name == "FLAKYPASS":
            output = "It passed on a retry, which ALLOW_RETRIES gave it."
        elif not code.isFailure and code.name != "UNSUPPORTED":
            output = ""
        seconds = done.result.elapsed or 0
        self._channel.report("result", test.harness_name, code.name, code.isFailure, output, seconds)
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
        """Run a test's RUN lines behind the wrapper, or with `script_only` just report them."""
        wrapper = self._request["wrapper"]
        if not self._request["script_only"]:
            return original(test, config, is_external, [_wrap_line(line, wrapper) for line in script], base)
        os.makedirs(os.path.dirname(base), exist_ok=True)
        lines = [_interactive_line(line, wrapper) for line in script]
        self._channel.report("script", lines, test.config.environment, os.path.dirname(test.getExecPath()))
        return lit.Test.Result(lit.Test.UNSUPPORTED, "")


def _split_line(line: str) -> tuple[str, str, str]:
    """Split a RUN line into lit's `%dbg` note, the modifiers such as `not` and `env`, and the command."""
    found = _PREFIX.match(line)
    assert found, "every part of the pattern is optional"
    return found[1] or "", found[2], line[found.end() :]


def _wrap_line(line: str, wrapper: Sequence[str]) -> str:
    """Return a RUN line with the wrapper before its first program, unless that is a utility."""
    note, modifiers, command = _split_line(line)
    is_wrapped = wrapper and command and not _UTILITIES.match(command)
    return f"{note} {modifiers}{shlex.join(wrapper)} {command}" if is_wrapped else line


def _interactive_line(line: str, wrapper: Sequence[str]) -> str:
    """Return a RUN line as `harness exec` runs it.

    A debugger needs the terminal, so after a wrapped program the rest of the pipeline is left out.
    """
    _, modifiers, command = _split_line(line)
    if not wrapper or not command or _UTILITIES.match(command):
        return modifiers + command
    stage = _FIRST_STAGE.match(command)
    assert stage, "the pattern matches the empty text"
    return f"{modifiers}{shlex.join(wrapper)} {stage[0]}"
