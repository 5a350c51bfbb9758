"""Calls ctest to list its tests or to run some of them.

Tests are listed with `--show-only=json-v1`, and selected by their numbers with -I, since names need not be
unique. The verdicts come from `--output-junit`.
"""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from harness.kinds.ctest.listing import ListedTest, make_items
from harness.kinds.inner.items import Item, RunnerError, Verdict, group_by_needs
from harness.kinds.inner.parsers import correct_gtest_verdict, read_testcases, seconds_of
from harness.kinds.wrapper import wrapper_command
from harness.model import Case
from harness.process.job import JobContext, Program
from harness.process.output import Tail
from harness.process.sanitizers import UBSAN_FAILURE_MESSAGE, has_fatal_report

# With one of these among the case's own arguments, -I cannot select tests. All of them then run together.
_NUMBERING_OPTIONS = frozenset({"-I", "--tests-information", "-U", "--union", "--rerun-failed"})
_JOBS_OPTION = re.compile(r"-j\d*|--parallel(=.*)?")
# ctest keeps the start of an output, and the cause of a failure is often near its end.
_MAX_PASSED_BYTES, _MAX_FAILED_BYTES = str(256 << 10), str(4 << 20)
_MAX_SUMMARY_BYTES = 4 << 20
# A line of ctest's closing list of failures, such as `3 - name (SEGFAULT)`.
_FAILURE_REASON = re.compile(r"^\t *\d+ - (.*) \(([^()]*)\)", re.MULTILINE)
# ctest puts this in output that it has cut short.
_TRUNCATED = "of the test output was removed since it exceeds"
# With one of these the project has said what passes, so GoogleTest's output does not overrule it.
_VERDICT_PROPERTIES = frozenset({"WILL_FAIL", "PASS_REGULAR_EXPRESSION"})


class CTestDriver:
    """Lists and runs the tests of one case. `command` is ctest with the case's arguments."""

    def __init__(self, case: Case, context: JobContext, command: Sequence[str]) -> None:
        self._case, self._context = case, context
        self._command = [*command, *context.arguments]
        self._selects_by_number = _NUMBERING_OPTIONS.isdisjoint(self._command)
        if wrapper := wrapper_command(case, context.root):
            position = self._command.index("--test-dir") + 1
            self._command[position] = self._make_wrapper_directory(self._command[position], wrapper)

    def list_tests(self) -> list[Item]:
        """Return the tests that the command selects, with the fixtures that they need."""
        tests = self._show_only(self._command)
        has_fixtures = any("FIXTURES_REQUIRED" in test.properties for test in tests)
        # -FA leaves out the fixtures that ctest adds by itself. They have no number for -I.
        selected = self._show_only([*self._command, "-FA", ".*"]) if has_fixtures else tests
        items = make_items(tests, selected, self._context.environment)
        if not self._selects_by_number:
            names = [item.name for item in items]
            return [item._replace(needs=[name for name in names if name != item.name]) for item in items]
        return items

    def run(self, tests: Sequence[Item]) -> Iterator[Verdict]:
        """Run the tests in one or more calls of ctest, and yield their verdicts."""
        for batch in self._batches(tests):
            yield from self._call(batch, self._context.coverage_env(batch[0].name))

    def _batches(self, tests: Sequence[Item]) -> list[Sequence[Item]]:
        """Split the tests into calls of ctest.

        Its report cannot tell tests of one name apart, so those go to different calls. Under --cov each test
        has a call of its own, with its fixtures, since environment variables say where its coverage goes.
        """
        if not self._selects_by_number:
            return [tests]
        if self._case.coverage_flags:
            by_name = {test.name: test for test in tests}
            needed = {name for test in tests if not _is_fixture(test) for name in test.needs}
            leading = (
                test for test in tests if test.handle and not (_is_fixture(test) and test.name in needed)
            )
            return [[test, *(by_name[name] for name in test.needs)] for test in leading]
        batches: dict[int, list[Item]] = defaultdict(list)
        # For each name, the first batch that has no test of that name yet.
        next_batch: Counter[str] = Counter()
        for group in group_by_needs(tests):
            number = max(next_batch[test.definition["name"]] for test in group)
            batches[number] += group
            for test in group:
                next_batch[test.definition["name"]] = number + 1
        return list(batches.values())

    def _make_wrapper_directory(self, directory: str, wrapper: Sequence[str]) -> str:
        """Create and return a directory that has the tests of `directory`, each behind the wrapper.

        ctest has no option for a wrapper, so this directory redefines `add_test` and includes the real one.
        """
        wrapped = self._context.scratch / "wrapped"
        wrapped.mkdir(exist_ok=True)
        lines = [
            f"set(HARNESS_WRAPPER {_cmake_quote(' '.join(map(_cmake_quote, wrapper)))})",
            f"include({_cmake_quote(str(Path(__file__).with_name('wrap_tests.cmake')))} NO_POLICY_SCOPE)",
            f"subdirs({_cmake_quote(directory)})\n",
        ]
        (wrapped / "CTestTestfile.cmake").write_bytes(os.fsencode("\n".join(lines)))
        return str(wrapped)

    def _show_only(self, command: Sequence[str]) -> list[ListedTest]:
        completed = self._context.execute([*command, "--show-only=json-v1"], capture=True, quiet=True)
        text = os.fsdecode(completed.stdout)
        try:
            # Messages from a CTestTestfile.cmake may come before the JSON.
            return list(map(ListedTest.from_json, json.loads(text[text.index("{\n") :])["tests"]))
        except (ValueError, KeyError):
            raise RunnerError(
                f"ctest could not list its tests\n{text}{os.fsdecode(completed.stderr)}"
            ) from None

    def _call(self, tests: Sequence[Item], variables: Mapping[str, str]) -> Iterator[Verdict]:
        """Run ctest once on these tests, with `variables` in its environment, and yield the verdicts."""
        numbers, report = self._context.scratch / "numbers", self._context.scratch / "ctest.xml"
        # The format of -I is start, end, stride, and then single numbers. A file has no limit on its length.
        numbers.write_text(",".join(["0,0,0", *(str(test.handle) for test in tests if test.handle)]) + "\n")
        report.unlink(missing_ok=True)
        command = [*self._command, "--output-junit", str(report)]
        command += [
            "--test-output-size-passed",
            _MAX_PASSED_BYTES,
            "--test-output-size-failed",
            _MAX_FAILED_BYTES,
        ]
        if self._selects_by_number:
            command += ["-I", str(numbers)]
        has_jobs_option = any(map(_JOBS_OPTION.fullmatch, command))
        if not has_jobs_option and "CTEST_PARALLEL_LEVEL" not in self._context.environment:
            command += ["-j", str(self._context.jobs)]
        tail, environment = Tail(_MAX_SUMMARY_BYTES), {**self._context.environment, **variables}
        status = self._context.run(Program(command, environment, listener=tail.write)).status
        if status < 0:
            raise RunnerError("ctest died", -status)
        reported: dict[str, list[Element]] = defaultdict(list)
        for testcase in read_testcases(report) or ():
            reported[testcase.get("name", "")].append(testcase)
        # The report does not tell a crash or a time-out from a failed check.
        reasons = dict(_FAILURE_REASON.findall(tail.text.rpartition("The following tests FAILED:")[2]))
        # If tests of one name had to share this call, each gets all their verdicts, so one failure fails all.
        statuses = set()
        for test in tests:
            name = test.definition["name"]
            for testcase in reported[name]:
                verdict = _verdict(test, testcase, reasons.get(name, "Failed"))
                printed = testcase.findtext("system-out") or ""
                environment = {**self._context.environment, **test.env}
                if verdict.status != "failed" and has_fatal_report(printed, environment):
                    verdict = Verdict(test.name, "failed", f"{printed}\n({UBSAN_FAILURE_MESSAGE})")
                yield verdict._replace(seconds=seconds_of(testcase))
                statuses.add(verdict.status)
        if status and "passed" in statuses and "failed" not in statuses:
            raise RunnerError(f"ctest exited with status {status}, though no test failed")


def _is_fixture(test: Item) -> bool:
    return not test.definition["properties"].keys().isdisjoint(("FIXTURES_SETUP", "FIXTURES_CLEANUP"))


def _cmake_quote(text: str) -> str:
    return '"' + re.sub(r'[\\"$]', r"\\\g<0>", text) + '"'


def _verdict(test: Item, testcase: Element, reason: str) -> Verdict:
    """Return the verdict for a `testcase` element. `reason` is ctest's word for the failure, if any."""
    status, output = testcase.get("status"), testcase.findtext("system-out") or ""
    skip_message = "".join(each.get("message", "") for each in testcase.iter("skipped"))
    if status == "disabled" or (status == "notrun" and skip_message.startswith("SKIP_")):
        verdict = Verdict(test.name, "skipped", skip_message or "Disabled")
    elif status == "notrun":
        return Verdict(test.name, "failed", f"{output}\nNot Run: {skip_message}", broken=True)
    elif status != "run":
        return Verdict(test.name, "failed", f"{output}\n({reason})", broken=reason != "Failed")
    else:
        verdict = Verdict(test.name, "passed")
    has_own_criterion = not _VERDICT_PROPERTIES.isdisjoint(test.definition["properties"])
    return verdict if has_own_criterion or _TRUNCATED in output else correct_gtest_verdict(verdict, output)
