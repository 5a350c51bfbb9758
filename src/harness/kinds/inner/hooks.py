"""Starts a test runner with `harness_hooks` inside it, and reads what the hooks report.

`harness_hooks.channel` is the other side, and describes the request and the reports.
"""

import json
import os
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import harness_hooks
from harness.deps.installed import find_program
from harness.kinds.inner.items import RunnerError
from harness.process.job import JobContext, Program
from harness.process.output import Tail
from harness_hooks.channel import COMMON, REPORTS_SUFFIX, REQUEST_VARIABLE

_MAX_OUTPUT_BYTES = 16 << 10


class HookedCall:
    """One call of a runner that has hooks. Creating it writes the request file.

    `request` holds the keys that this runner's hooks take. `root` and `coverage_env` are added to them.
    """

    def __init__(self, context: JobContext, **request: object) -> None:
        self._context = context
        self._path = f"{context.scratch}/request-{os.urandom(4).hex()}.json"
        with open(self._path, "w") as file:
            json.dump(
                {"root": context.job.root, "coverage_env": context.coverage_env(COMMON), **request}, file
            )
        # The environment variables that lead the hooks to the request.
        self.variables = {REQUEST_VARIABLE: self._path}
        self._tail = Tail(_MAX_OUTPUT_BYTES)

    @property
    def output(self) -> str:
        """The end of what the runner printed."""
        return self._tail.text

    def run(
        self, arguments: Sequence[str], *, quiet: bool = False, env: Mapping[str, str] | None = None
    ) -> int:
        """Run the command, and return its exit status. Raise `RunnerError` if it cannot be started."""
        environment = {**self._context.environment, **(env or {}), **self.variables}
        program = Program(arguments, environment, quiet=quiet, listener=self._tail.write)
        try:
            return self._context.run(program).status
        except OSError as error:
            raise RunnerError(f"cannot start {arguments[0]}: {error.strerror}") from None

    def reports(self) -> Iterator[list[Any]]:
        """Yield the reports in order, each as a list that starts with its tag.

        A `temporary` report is not yielded: once the iteration ends, the directory that it names is no
        dependency.
        """
        recorder, temporary = self._context.recorder, []
        with suppress(FileNotFoundError), open(self._path + REPORTS_SUFFIX, "rb") as file:
            # Drop a last line that a crash has cut short. The rest is parsed as one array, which is faster.
            lines = file.read().rpartition(b"\n")[0].replace(b"\n", b",")
            for report in json.loads(b"[%s]" % lines):
                if report[0] == "temporary":
                    temporary.append(report[1])
                else:
                    yield report
        if recorder:
            recorder.translator.ignored.add_caches(temporary)


def hooked_command(context: JobContext, program: str, module: str, hooks: str) -> list[str]:
    """Return the command that runs a Python script under its own interpreter, with hooks attached.

    `program` is the script, which is looked up on the case's PATH. `harness_hooks.HOOKS_hooks` is attached
    when the script imports `module`. Raises `RunnerError` if there is no such Python script.
    """
    search_path, recorder = context.environment.get("PATH", os.defpath), context.recorder
    # The case depends on this search of PATH, which the observer does not see.
    if recorder and "/" not in program:
        recorder.add(recorder.translator.program_dependencies(program, search_path, context.job.cwd))
    if not (path := find_program(program, search_path, context.job.cwd)):
        raise RunnerError(f"cannot start {program}: it was not found")
    if (interpreter := _python_interpreter(path)) is None:
        raise RunnerError(f"{path} is no Python script. Put the directory of the real {hooks} first on PATH")
    launcher = f"{os.path.dirname(harness_hooks.__file__)}/__main__.py"
    return [*interpreter, launcher, module, f"{hooks}_hooks", path]


def _python_interpreter(path: str) -> list[str] | None:
    """Return the command of the interpreter that a script names, or None if it is no Python script."""
    with open(path, errors="replace") as file:
        first, second = file.readline(4096), file.readline(4096)
    if second.startswith("'''exec' "):  # pip writes this where a path is too odd for the first line.
        return shlex.split(second)[1:2]
    if not first.startswith("#!"):
        return [sys.executable] if path.endswith(".py") else None
    return first[2:].strip().split(None, 1) if "python" in first else None
