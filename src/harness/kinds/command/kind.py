"""The `command` kind: runs a program or a shell script, and checks its exit status, output and files."""

import re
import shlex
import signal
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, cast

from harness.expect.text import TEXT_SCHEMA, check_bytes, golden_files
from harness.kinds.wrapper import WRAPPER_SCHEMA, wrapper_command, wrapper_tools
from harness.model import Case, Completed, Context, Outcome, Requirements, Schema, Signalled
from harness.process.job import JobContext, Program
from harness.process.sanitizers import UBSAN_FAILURE_MESSAGE, ReportFinder

_SHELL = "/bin/sh"
_STREAMS = ("stdout", "stderr")
# Most cases have just these, and share the one object.
_DEFAULT_REQUIREMENTS = Requirements(needs_inputs=True)
# One command that `shlex` splits as a shell would: no assignment, expansion, redirection or operator.
_SIMPLE_COMMAND = re.compile(r"([\w./+-]|'[^'=]*')++( +([\w./+,:=@%-]|'[^']*')++)*+\s*")
# These work only inside a shell.
_SHELL_BUILTINS = frozenset(
    {".", "alias", "cd", "command", "eval", "exec", "exit", "export", "read", "return", "set", "trap", "type"}
    | {"ulimit", "umask", "unset", "wait"}
)


class CommandKind:
    """The kind of a case or a build that has a `run` key."""

    schema: ClassVar[Schema] = {
        "required": ["run"],
        "properties": {
            "run": {
                "description": "A string for `sh -e`, or a list that is run with no shell.",
                "anyOf": [
                    {"type": "string", "minLength": 1, "x-shell": True},
                    {"type": "array", "items": {"type": "string"}, "minItems": 1},
                ],
            },
            "expect": {
                "type": "object",
                "properties": {
                    "exit": {"type": "integer", "minimum": 0, "maximum": 255},
                    "stdout": TEXT_SCHEMA,
                    "stderr": TEXT_SCHEMA,
                    "files": {
                        "description": "Files and directories that it must write, each with its checks.",
                        "type": "object",
                        "additionalProperties": {**TEXT_SCHEMA, "minProperties": 1},
                        "propertyNames": {"minLength": 1},
                    },
                },
            },
            "skip_exit": {
                "description": "The exit status by which it says that it has nothing to check here.",
                "type": "integer",
                "minimum": 1,
                "maximum": 255,
            },
            "incremental": {
                "description": "It builds before it tests, as `make test` does. What is stale is made again.",
                "type": "boolean",
            },
            "wrapper": WRAPPER_SCHEMA,
        },
    }

    sample = "hello:\n  run: echo hello\n  cache: true\n  expect:\n    stdout: {contains: [hello]}\n"

    def requirements(self, case: Case) -> Requirements:
        expect = case.settings.get("expect", {})
        if not expect and "wrapper" not in case.settings:
            return _DEFAULT_REQUIREMENTS
        checks = [*(expect.get(stream, {}) for stream in _STREAMS), *expect.get("files", {}).values()]
        files = [name for each in checks for name in golden_files(each)]
        return Requirements(files=files, tools=wrapper_tools(case), needs_inputs=True)

    def command(self, case: Case, root: Path) -> list[str]:
        """Return the arguments that run the case, behind its wrapper if it has one.

        A script of plain words is started directly, so that a debugger or an emulator gets the program itself
        and not a shell.
        """
        run = case.settings["run"]
        if isinstance(run, str):
            words = shlex.split(run) if _SIMPLE_COMMAND.fullmatch(run) else []
            run = words if words and words[0] not in _SHELL_BUILTINS else _shell_command(run)
        return [*wrapper_command(case, root), *run]

    def run(self, case: Case, context: Context) -> Outcome:
        if context.build_only:
            return Outcome(True)
        run, expect = case.settings["run"], case.settings.get("expect", {})
        if "wrapper" in case.settings:
            run = self.command(case, context.root)
        arguments = _shell_command(run) if isinstance(run, str) else run
        capture = any(stream in expect for stream in _STREAMS)
        finder = ReportFinder(context.environment)
        program = Program(arguments, context.environment, capture, listener=finder.feed)
        files = None
        if "files" in expect:
            from harness.kinds.command.expected_files import ExpectedFiles

            files = ExpectedFiles(expect["files"], context, case.settings.get("incremental", False))
        try:
            completed = _execute(case, cast("JobContext", context), program)
        except OSError as error:
            return Outcome(False, f"(cannot start {arguments[0]}: {error.strerror})", broken=True)
        # A sanitizer's report fails the case even if the exit status is the expected one.
        if finder.has_fatal_report and not case.is_build:
            return Outcome(False, f"({UBSAN_FAILURE_MESSAGE})")
        if completed.status != expect.get("exit", 0):
            return _unexpected_exit(case, completed.status, through_shell=arguments[0] == _SHELL)
        problems = [*_stream_problems(completed, expect, context), *(files.problems() if files else ())]
        return Outcome(not problems, "\n".join(problems))


def _shell_command(script: str) -> list[str]:
    """Return the arguments that run a script under `sh -e`, with pipefail emulated."""
    if "|" in script:
        from harness.kinds.command.pipefail import emulate_pipefail

        script = emulate_pipefail(script)
    return [_SHELL, "-e", "-c", script]


def _execute(case: Case, context: JobContext, program: Program) -> Completed:
    """Run the program, as an incremental build if the case is a build or says `incremental`."""
    if case.is_build or case.settings.get("incremental"):
        from harness.builds.command import run_build

        return run_build(case, context, program)
    return context.run(program)


def _unexpected_exit(case: Case, status: int, through_shell: bool) -> Outcome:
    """Return the outcome for an exit status other than the expected one, or raise `Signalled`."""
    if status == case.settings.get("skip_exit"):
        return Outcome(True, f"it exited with status {status}", skipped=True)
    # A shell exits with 128 + N when its child dies of signal N.
    if status < 0 or (through_shell and 128 < status < 128 + signal.NSIG):
        raise Signalled(-status if status < 0 else status - 128)
    wanted = case.settings.get("expect", {}).get("exit", 0)
    message = f"(exit status {status}" + (f", expected {wanted})" if wanted else ")")
    # 126 and 127 mean that the shell could not start the program, so no check has failed.
    return Outcome(False, message, broken=through_shell and status in (126, 127))


def _stream_problems(completed: Completed, expect: Mapping[str, Any], context: Context) -> Iterator[str]:
    """Yield the ways in which the output differs from `expect.stdout` and `expect.stderr`."""
    for stream, content in zip(_STREAMS, (completed.stdout, completed.stderr), strict=True):
        if stream in expect:
            tmpdir = context.environment.get("TMPDIR", "")
            yield from check_bytes(content, expect[stream], stream, context.root, context.update, tmpdir)
