"""The `command` kind, which also runs builds: starts a program and checks how it ends and what it prints."""

import re
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, cast

from harness.expectations import TEXT_SCHEMA, check_text, golden_files
from harness.model import Case, Context, Outcome, Requirements, Schema, Signalled

if TYPE_CHECKING:
    from harness.process.job import JobContext

_SHELL = "/bin/sh"
_STREAMS = ("stdout", "stderr")
_PLAIN = Requirements(needs_inputs=True)


class CommandKind:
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
                },
            },
        },
    }

    sample = "hello:\n  run: echo hello\n  cache: true\n  expect:\n    stdout: {contains: [hello]}\n"

    def requirements(self, case: Case) -> Requirements:
        expect = case.settings.get("expect")
        files = (
            [name for stream in _STREAMS for name in golden_files(expect.get(stream, {}))] if expect else ()
        )
        return Requirements(files=files, needs_inputs=True) if files else _PLAIN

    def command(self, case: Case, root: Path) -> list[str]:
        """A script of plain words needs no shell, and a debugger is better off without one."""
        run = case.settings["run"]
        if not isinstance(run, str):
            return list(run)
        is_plain = re.fullmatch(r"[\w./+-]*/[\w./+-]+( +[\w./+,:=@%-]+)*\s*", run)
        return run.split() if is_plain else [_SHELL, "-e", "-c", run]

    def run(self, case: Case, context: Context) -> Outcome:
        if context.build_only:
            return Outcome(True)
        run, expect = case.settings["run"], case.settings.get("expect", {})
        arguments: Sequence[str] = [_SHELL, "-e", "-c", run] if isinstance(run, str) else run
        try:
            if case.is_build:
                from harness.builds.command import run_build

                ended = run_build(case, cast("JobContext", context), arguments)
            else:
                ended = context.execute(arguments, capture=not expect.keys().isdisjoint(_STREAMS))
        except OSError as error:
            return Outcome(False, f"(cannot start {arguments[0]}: {error.strerror})", broken=True)

        wanted = expect.get("exit", 0)
        if ended.status != wanted:
            through_shell = isinstance(run, str)
            if ended.status < 0 or (through_shell and 128 < ended.status < 128 + signal.NSIG):
                raise Signalled(-ended.status if ended.status < 0 else ended.status - 128)
            message = f"(exit status {ended.status}" + (f", expected {wanted})" if wanted else ")")
            return Outcome(False, message, broken=through_shell and ended.status in (126, 127))
        problems = [
            problem
            for stream, content in zip(_STREAMS, (ended.stdout, ended.stderr), strict=True)
            if stream in expect
            for problem in check_text(
                content.decode(errors="surrogateescape"),
                expect[stream],
                label=stream,
                root=context.root,
                update=context.update,
            )
        ]
        return Outcome(not problems, "\n".join(problems))
