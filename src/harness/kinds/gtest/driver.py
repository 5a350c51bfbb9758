"""Runs a GoogleTest program, and judges its tests by its exit status and its XML report together.

Neither is enough alone: a test may call `exit(0)`, and the program may crash after it has written the report.
"""

import os
import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from harness.kinds.inner.incremental import pop_keywords
from harness.kinds.inner.items import Item, RunnerError, Verdict
from harness.kinds.inner.parsers import GTestOutputParser, read_testcases, seconds_of
from harness.kinds.inner.verdicts import VerdictCollector
from harness.layout import relative
from harness.model import Case, Outcome
from harness.process.job import JobContext, Program, signal_name
from harness.process.launcher import Aborted

# --gtest_list_tests prints `Suite.`, and then its tests, indented. A comment may follow either.
_LISTING_LINE = re.compile(r"^(?:(\S+\.)|  (\S+))(?:  #.*)?$", re.MULTILINE)
# Linux limits one argument to 128 KB.
_MAX_FILTER_LENGTH = 100_000
# After this many early exits outside any test, the remaining tests fail without being run.
_MAX_UNATTRIBUTED_EXITS = 40
_OUTSIDE_TESTS = "(outside any test)"


class _EarlyExit(RunnerError):
    """The program ended before it had written its report."""

    # It ended in a test, which has been given a failed verdict.
    is_in_test = False


class GTestDriver:
    """Lists and runs the tests of one case. `command` is the program with the case's arguments."""

    def __init__(self, case: Case, context: JobContext, command: Sequence[str]) -> None:
        self._case, self._context, self._command = case, context, command

    def list_tests(self) -> list[str]:
        """Return the names of the tests, as `Suite.Test`."""
        status, output, errors = self._execute(["--gtest_list_tests"], capture=True)
        if status:
            tail = os.fsdecode(output + errors)[-2000:]
            raise RunnerError(
                f"it could not list its tests: {_describe_exit(status)}\n{tail}", max(0, -status)
            )
        names, suite = [], ""
        for found in _LISTING_LINE.finditer(os.fsdecode(output).replace("\r", "")):
            suite = found[1] or suite
            if suite and found[2]:
                names.append(suite + found[2])
        return list(dict.fromkeys(names))

    def run_isolated(self, name: str) -> Verdict:
        """Run one test in a process of its own. Whatever goes wrong in that process fails the test."""
        verdicts: list[Verdict] = []
        try:
            for verdict in self._run_once([name]):
                verdicts.append(verdict)
        except RunnerError as error:
            output = "\n".join(each.output for each in verdicts)
            message = output if str(error) in output else f"{output}\n{error}"
            return Verdict(name, "failed", message, broken=True, signal=error.signal)
        if failures := [each.output for each in verdicts if each.status == "failed"]:
            return Verdict(name, "failed", "\n".join(failures))
        return next((each for each in verdicts if each.name == name), Verdict(name, "skipped"))

    def run_together(self, advice: str) -> Outcome:
        """Run the selected tests in one process, as they are written to be. No test is cached on its own."""
        collector = VerdictCollector(self._case, self._context, advice)
        collector.has_run = True
        keywords = pop_keywords(self._context)
        with collector.catching_errors():
            if not (self._case.test_subset or keywords):
                self._run_to_completion(None, collector)
            elif selected := collector.select(list(map(Item, self.list_tests())), keywords):
                self._run_to_completion([test.name for test in selected], collector)
        collector.is_complete = _OUTSIDE_TESTS not in collector.verdicts
        return collector.outcome()

    def _run_to_completion(self, names: Sequence[str] | None, collector: VerdictCollector) -> None:
        """Run these tests, or all for None, in as many processes as it takes to give each a verdict.

        After a crash in a test, the remaining tests run in a new process. After one outside any test, they
        are bisected, to find those that cause it.
        """
        batches, unattributed_exits = [names], 0
        while batches:
            batch = batches.pop()
            if batch and len(batch) > 1 and sum(map(len, batch)) + len(batch) > _MAX_FILTER_LENGTH:
                batches += _halves(batch)
                continue
            try:
                for verdict in self._run_once(batch):
                    collector.add(verdict)
            except _EarlyExit as early_exit:
                if not early_exit.is_in_test:
                    collector.error = collector.error or early_exit
                    unattributed_exits += 1
                remaining = [name for name in batch or self.list_tests() if name not in collector.verdicts]
                cannot_bisect = not early_exit.is_in_test and len(remaining) == 1
                if cannot_bisect or unattributed_exits > _MAX_UNATTRIBUTED_EXITS:
                    message = f"It did not get to run: {early_exit}"
                    for name in remaining:
                        collector.add(Verdict(name, "failed", message, broken=True))
                elif remaining:
                    batches += [remaining] if early_exit.is_in_test else _halves(remaining)

    def _run_once(self, names: Sequence[str] | None) -> Iterator[Verdict]:
        """Run these tests, or all for None, in one process, and yield their verdicts.

        Then raise `_EarlyExit` if there is no report, or `RunnerError` if no failed test explains the exit
        status.
        """
        # The name is new for each run, so that an earlier report cannot be taken for this one.
        report, parser = self._context.scratch / f"gtest-{os.urandom(4).hex()}.xml", GTestOutputParser()
        filters = [f"--gtest_filter={':'.join(names)}"] if names else []
        try:
            status = self._execute([*filters, f"--gtest_output=xml:{report}"], parser=parser)[0]
        except Aborted:
            yield from parser.verdicts
            raise
        if (testcases := read_testcases(report)) is not None:
            yield from (verdicts := list(map(_verdict, testcases)))
            if status < 0 or (status and all(each.status != "failed" for each in verdicts)):
                raise RunnerError(f"{_describe_exit(status)} after its last test", max(0, -status))
            return
        yield from parser.verdicts
        has_ended_normally = parser.has_ended and not parser.running and status in (0, 1)
        if has_ended_normally and self._case.settings.get("wrapper"):
            # The wrapper may run it on another machine, so the console output stands in for the report.
            if status and all(each.status != "failed" for each in parser.verdicts):
                raise RunnerError("exit status 1, though no test failed")
            return
        early_exit = _EarlyExit(f"{_describe_exit(status)} before it had written its report", max(0, -status))
        if parser.running:
            early_exit.is_in_test = True
            output = f"{parser.output}\n({early_exit})"
            yield Verdict(parser.running, "failed", output, broken=True, signal=early_exit.signal)
        raise early_exit

    def _execute(
        self, arguments: Sequence[str], capture: bool = False, parser: GTestOutputParser | None = None
    ) -> tuple[int, bytes, bytes]:
        context = self._context
        command = [*self._command, *context.arguments, *arguments]
        listener = parser.feed if parser else None
        program = Program(command, context.environment, capture, quiet=capture, listener=listener)
        try:
            return context.run(program)
        except OSError as error:
            name = relative(context.job.root, command[0])
            raise RunnerError(f"cannot start {name}: {error.strerror}") from None


def _halves(names: Sequence[str]) -> list[Sequence[str]]:
    """Return the two halves in reverse, so that a stack pops the first half first."""
    return [names[len(names) // 2 :], names[: len(names) // 2]]


def _describe_exit(status: int) -> str:
    return f"it died of {signal_name(-status)}" if status < 0 else f"exit status {status}"


def _verdict(testcase: Element) -> Verdict:
    """Return the verdict that a `testcase` element of the report stands for."""
    # A failure outside any test, as in SetUpTestSuite, has no name.
    name = ".".join(filter(None, (testcase.get("classname"), testcase.get("name")))) or _OUTSIDE_TESTS
    if failures := [failure.text or "" for failure in testcase.iter("failure")]:
        return Verdict(name, "failed", "\n".join(failures), seconds=seconds_of(testcase))
    # When a global Environment skips or fails, each test is `completed`, and never got a start time.
    has_started = not testcase.get("timestamp", "").startswith(("1970-01-01", "1969-12-31"))
    has_run = testcase.get("status") == "run" and testcase.get("result", "completed") == "completed"
    # The first line of a skip is its place.
    reason = "\n".join((each.text or "").partition("\n")[2] for each in testcase.iter("skipped"))
    return Verdict(
        name, "passed" if has_run and has_started else "skipped", reason, seconds=seconds_of(testcase)
    )
