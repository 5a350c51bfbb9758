"""Calls lit to list its tests or to run some of them. `harness_hooks.lit_hooks` describes the reports."""

from collections.abc import Iterator, Sequence

from harness.errors import HarnessError
from harness.kinds.inner.hooks import HookedCall, hooked_command
from harness.kinds.inner.items import Item, Launch, RunnerError, Verdict
from harness.kinds.wrapper import wrapper_command
from harness.model import Case, TestStatus
from harness.process.job import JobContext
from harness.process.output import MAX_WHOLE_LOG_BYTES

# For lit's result codes that are no failures. Any other, such as a suite's custom one, counts as skipped.
_STATUSES: dict[str, TestStatus] = {
    "PASS": "passed",
    "FLAKYPASS": "flaky",
    "FIXED": "passed",
    "XFAIL": "xfailed",
}
_EXPLANATIONS = {"XPASS": "It passed, but is marked XFAIL."}
# lit fails with one of these messages if it finds no tests. That is an empty listing here.
_NO_TESTS = ("did not discover any tests", "filter did not match any tests")
# Defines `not`, which is built into lit's own shell, for bash.
_SHELL_PRELUDE = """{ not() { [ "$1" != --crash ] || shift; ! "$@"; }; } 2>/dev/null"""


class LitDriver:
    """Lists and runs the tests of one case. `command` is lit with the case's arguments."""

    def __init__(self, case: Case, context: JobContext, command: Sequence[str]) -> None:
        self._context, self._wrapper = context, wrapper_command(case, context.root)
        # The case's own options come later, and win.
        self._command = [
            *hooked_command(context, command[0], "lit.main", "lit"),
            f"-j{context.jobs}",
            f"-Doutput_limit={MAX_WHOLE_LOG_BYTES}",
            *command[1:],
            *context.arguments,
        ]

    def list_tests(self) -> list[Item]:
        """Return the tests. Each has the config files that apply to it as its markers."""
        call = HookedCall(self._context, tests=None, wrapper=[], script_only=False)
        status = call.run(self._command, quiet=True)
        if status and not any(words in call.output for words in _NO_TESTS):
            raise RunnerError(f"lit could not list its tests\n{call.output}", max(0, -status))
        return [Item(name, aliases=aliases, markers=configs) for _, name, aliases, configs in call.reports()]

    def run(self, tests: Sequence[Item]) -> Iterator[Verdict]:
        """Run the tests in one call, and yield their verdicts, even those from before a time-out."""
        call = HookedCall(
            self._context, tests=[test.name for test in tests], wrapper=self._wrapper, script_only=False
        )
        try:
            status = call.run(self._command)
        finally:
            verdicts = [_verdict(*report[1:]) for report in call.reports()]
            yield from verdicts
        if status not in (0, 1) or (status and all(verdict.status != "failed" for verdict in verdicts)):
            raise RunnerError(f"lit exited with status {status}", max(0, -status))

    def launch(self, test: Item, debugger: Sequence[str]) -> Launch:
        """Return a shell that runs the test's RUN lines, with `debugger` before the program of each."""
        call = HookedCall(
            self._context, tests=[test.name], wrapper=[*debugger, *self._wrapper], script_only=True
        )
        call.run(self._command, quiet=True)
        reports = {report[0]: report[1:] for report in call.reports()}
        if "script" not in reports:
            raise HarnessError(f"lit gave no RUN line for {test.name}:\n{call.output}")
        lines, variables, cwd = reports["script"]
        # lit has removed the temporary directory that these name.
        env = {name: value for name, value in variables.items() if "/lit-tmp-" not in value}
        return Launch(["bash", "-ex", "-o", "pipefail", "-c", "\n".join([_SHELL_PRELUDE, *lines])], cwd, env)


def _verdict(name: str, code: str, is_failure: bool, output: str, seconds: float) -> Verdict:
    """Return the verdict for the fields of a `result` report."""
    if not is_failure:
        return Verdict(name, _STATUSES.get(code, "skipped"), output, seconds=seconds)
    message = "\n".join(filter(None, (f"{code}. {_EXPLANATIONS.get(code, '')}".strip(), output)))
    return Verdict(name, "failed", message, broken=code != "FAIL", seconds=seconds)
