"""Calls `meson test` to list its tests or run some. `harness_hooks.meson_hooks` describes the reports."""

from collections.abc import Iterator, Mapping, Sequence

from harness.kinds.inner.hooks import HookedCall, hooked_command
from harness.kinds.inner.items import Item, RunnerError, Verdict
from harness.kinds.inner.parsers import correct_gtest_verdict
from harness.kinds.wrapper import wrapper_command
from harness.model import Case, TestStatus
from harness.process.job import JobContext, signal_name
from harness.process.sanitizers import UBSAN_FAILURE_MESSAGE, has_fatal_report

# For Meson's results that are no failures.
_STATUSES: dict[str, TestStatus] = {
    "OK": "passed",
    "SKIP": "skipped",
    "IGNORED": "skipped",
    "EXPECTEDFAIL": "xfailed",
}


class MesonDriver:
    """Lists and runs the tests of one case. `command` is `meson test` with the case's arguments."""

    def __init__(self, case: Case, context: JobContext, command: Sequence[str]) -> None:
        self._context, self._wrapper = context, wrapper_command(case, context.root)
        program, verb, *options = command
        # The case's own number of processes comes later, and wins.
        self._command = [
            *hooked_command(context, program, "mesonbuild.mtest", "meson"),
            *(verb, "--num-processes", str(context.jobs)),
            *options,
            *context.arguments,
        ]

    def list_tests(self) -> list[Item]:
        """Return the tests that the command selects."""
        call = HookedCall(self._context, tests=None, wrapper=[])
        if (status := call.run(self._command, quiet=True)) and "does not match any test" not in call.output:
            raise RunnerError(f"Meson could not list its tests\n{call.output}", max(0, -status))
        tests = {name: fields for _, name, fields in call.reports()}
        return [
            Item(
                name,
                definition=fields["properties"],
                aliases=fields["aliases"],
                command=fields["command"],
                cwd=fields["cwd"],
                env=fields["env"],
            )
            for name, fields in tests.items()
        ]

    def run(self, tests: Sequence[Item]) -> Iterator[Verdict]:
        """Run the tests in one call, and yield their verdicts, even those from before a time-out."""
        call = HookedCall(self._context, tests=[test.name for test in tests], wrapper=self._wrapper)
        environments = {test.name: {**self._context.environment, **test.env} for test in tests}
        try:
            status = call.run(self._command)
        finally:
            verdicts = [
                _verdict(environments[name], name, *fields)._replace(seconds=seconds)
                for _, name, *fields, seconds in call.reports()
            ]
            yield from verdicts
        if status and all(verdict.status != "failed" for verdict in verdicts):
            raise RunnerError(f"Meson exited with status {status}, though no test failed", max(0, -status))


def _verdict(
    environment: Mapping[str, str], name: str, result: str, status: int | None, output: str
) -> Verdict:
    """Return the verdict for the fields of a `result` report. `environment` is the test's."""
    if result in _STATUSES:
        if has_fatal_report(output, environment):
            return Verdict(name, "failed", f"{output}\n({UBSAN_FAILURE_MESSAGE})")
        reason = "It is marked should_fail." if result == "EXPECTEDFAIL" else output
        return correct_gtest_verdict(Verdict(name, _STATUSES[result], reason), output)
    has_died = status is not None and status < 0
    ending = signal_name(-status) if status and has_died else f"exit status {status}"
    return Verdict(name, "failed", f"{output}\n({result}, {ending})", broken=result != "FAIL" or has_died)
