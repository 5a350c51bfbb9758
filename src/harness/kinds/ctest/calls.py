"""Has ctest list its tests, or run some of them."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from harness.kinds.ctest.listing import Test, items_of
from harness.kinds.gtest.output import corrected
from harness.kinds.inner.junit import testcases_in
from harness.kinds.inner.runner import Item, RunnerError, Verdict
from harness.kinds.inner.tally import groups_of
from harness.kinds.wrapper import wrapper_of
from harness.model import Case
from harness.process.job import JobContext, Program
from harness.process.log import Tail
from harness.process.sanitizers import REPORTED, has_fatal_report

# With these, the tests cannot be picked by number.
_OWN_NUMBERS = frozenset({"-I", "--tests-information", "-U", "--union", "--rerun-failed"})
_OWN_JOBS = re.compile(r"-j\d*|--parallel(=.*)?")
_OUTPUT_BYTES = str(256 << 10)
_SUMMARY_BYTES = 4 << 20
_ENDING = re.compile(r"^\t *\d+ - (.*) \(([^()]*)\)", re.MULTILINE)
_TRUNCATED = "of the test output was removed since it exceeds"
_OTHER_JUDGES = frozenset({"WILL_FAIL", "PASS_REGULAR_EXPRESSION"})


class CTest:
    def __init__(self, case: Case, context: JobContext, command: Sequence[str]) -> None:
        self._case, self._context = case, context
        self._command = [*command, *context.arguments]
        if wrapper := wrapper_of(case, context.root):
            place = self._command.index("--test-dir") + 1
            self._command[place] = self._wrapped(self._command[place], wrapper)

    def list_tests(self) -> list[Item]:
        """Return those that the command selects, with the fixtures that they need."""
        tests = self._show(self._command)
        has_fixtures = any("FIXTURES_REQUIRED" in test.properties for test in tests)
        selected = self._show([*self._command, "-FA", ".*"]) if has_fixtures else tests
        items = items_of(tests, selected, self._context.environment)
        if not _OWN_NUMBERS.isdisjoint(self._command):
            names = [item.name for item in items]
            return [item._replace(needs=[name for name in names if name != item.name]) for item in items]
        return items

    def run(self, tests: Sequence[Item]) -> Iterator[Verdict]:
        for batch in self._batches(tests):
            yield from self._call(batch, self._context.measuring(batch[0].name))

    def _batches(self, tests: Sequence[Item]) -> list[Sequence[Item]]:
        """Return the tests of each call of ctest.

        Its report cannot tell tests of one name apart, so those go to different calls. Under --cov each test
        has a call of its own, since variables say where its coverage goes.
        """
        if not _OWN_NUMBERS.isdisjoint(self._command):
            return [tests]
        if self._case.coverage_flags:
            by_name = {test.name: test for test in tests}
            needed = {name for test in tests if not _is_fixture(test) for name in test.needs}
            own = (test for test in tests if test.handle and not (_is_fixture(test) and test.name in needed))
            return [[test, *(by_name[name] for name in test.needs)] for test in own]
        batches: dict[int, list[Item]] = defaultdict(list)
        free: Counter[str] = Counter()
        for group in groups_of(tests):
            number = max(free[test.definition["name"]] for test in group)
            batches[number] += group
            for test in group:
                free[test.definition["name"]] = number + 1
        return list(batches.values())

    def _wrapped(self, directory: str, wrapper: Sequence[str]) -> str:
        """Return a directory that has the same tests, each behind the wrapper. ctest has no option for it."""
        own = self._context.scratch / "wrapped"
        own.mkdir(exist_ok=True)
        lines = [
            f"set(HARNESS_WRAPPER {_quoted(' '.join(map(_quoted, wrapper)))})",
            f"include({_quoted(str(Path(__file__).with_name('wrapping.cmake')))} NO_POLICY_SCOPE)",
            f"subdirs({_quoted(directory)})\n",
        ]
        (own / "CTestTestfile.cmake").write_bytes(os.fsencode("\n".join(lines)))
        return str(own)

    def _show(self, command: Sequence[str]) -> list[Test]:
        ended = self._context.execute([*command, "--show-only=json-v1"], capture=True, quiet=True)
        text = os.fsdecode(ended.stdout)
        try:
            # A test file's own messages may come first.
            return list(map(Test.of, json.loads(text[text.index("{\n") :])["tests"]))
        except (ValueError, KeyError):
            raise RunnerError(f"ctest could not list its tests\n{text}{os.fsdecode(ended.stderr)}") from None

    def _call(self, tests: Sequence[Item], variables: Mapping[str, str]) -> Iterator[Verdict]:
        numbers, report = self._context.scratch / "numbers", self._context.scratch / "ctest.xml"
        numbers.write_text(",".join(["0,0,0", *(str(test.handle) for test in tests if test.handle)]) + "\n")
        report.unlink(missing_ok=True)
        command = [*self._command, "--output-junit", str(report)]
        command += ["--test-output-size-passed", _OUTPUT_BYTES, "--test-output-size-failed", _OUTPUT_BYTES]
        if _OWN_NUMBERS.isdisjoint(self._command):
            command += ["-I", str(numbers)]
        if "CTEST_PARALLEL_LEVEL" not in self._context.environment and not any(
            map(_OWN_JOBS.fullmatch, command)
        ):
            command += ["-j", str(self._context.jobs)]
        end, environment = Tail(_SUMMARY_BYTES), {**self._context.environment, **variables}
        status = self._context.run(Program(command, environment, listener=end.write)).status
        if status < 0:
            raise RunnerError("ctest died", -status)
        reported: dict[str, list[Element]] = defaultdict(list)
        for testcase in testcases_in(report) or ():
            reported[testcase.get("name", "")].append(testcase)
        # The report does not tell a crash or a time-out from a failed check.
        endings = dict(_ENDING.findall(end.text.rpartition("The following tests FAILED:")[2]))
        # If tests of one name had to share this call, one that fails takes the rest along.
        statuses = set()
        for test in tests:
            name = test.definition["name"]
            for testcase in reported[name]:
                verdict = _verdict(test, testcase, endings.get(name, "Failed"))
                printed = testcase.findtext("system-out") or ""
                if verdict.status != "failed" and has_fatal_report(
                    printed, {**self._context.environment, **test.env}
                ):
                    verdict = Verdict(test.name, "failed", f"{printed}\n({REPORTED})")
                yield verdict
                statuses.add(verdict.status)
        if status and "passed" in statuses and "failed" not in statuses:
            raise RunnerError(f"ctest exited with status {status}, though no test failed")


def _is_fixture(test: Item) -> bool:
    return not test.definition["properties"].keys().isdisjoint(("FIXTURES_SETUP", "FIXTURES_CLEANUP"))


def _quoted(text: str) -> str:
    return '"' + re.sub(r'[\\"$]', r"\\\g<0>", text) + '"'


def _verdict(test: Item, testcase: Element, ending: str) -> Verdict:
    status, output = testcase.get("status"), testcase.findtext("system-out") or ""
    remark = "".join(each.get("message", "") for each in testcase.iter("skipped"))
    if status == "disabled" or (status == "notrun" and remark.startswith("SKIP_")):
        verdict = Verdict(test.name, "skipped")
    elif status == "notrun":
        return Verdict(test.name, "failed", f"{output}\nNot Run: {remark}", broken=True)
    elif status != "run":
        return Verdict(test.name, "failed", f"{output}\n({ending})", broken=ending != "Failed")
    else:
        verdict = Verdict(test.name, "passed")
    is_judged_otherwise = not _OTHER_JUDGES.isdisjoint(test.definition["properties"])
    return verdict if is_judged_otherwise or _TRUNCATED in output else corrected(verdict, output)
