"""Has ctest run the tests whose passes no longer hold, and remembers each new pass on its own."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element

from harness.cache.digests import digest_data
from harness.kinds.ctest.attribution import Attribution
from harness.kinds.ctest.listing import Companions, Test, Unlistable, list_tests
from harness.kinds.runners import account_of_failures, testcases_in
from harness.model import Case, InnerTest, Outcome, Piece, Signalled
from harness.process.job import JobContext

# No test has an empty name.
_LISTING = ""
# With these, the tests cannot be picked by number.
_OWN_NUMBERS = frozenset({"-I", "--tests-information", "-U", "--union", "--rerun-failed"})
_OUTPUT_BYTES = str(256 << 10)
_GTEST_MARK = re.compile(r"\[ +(RUN|OK|FAILED|SKIPPED) +\] ")
_ENDING = re.compile(r"^\t *\d+ - (.*) \(([^()]*)\)", re.MULTILINE)
_TRUNCATED = "of the test output was removed since it exceeds"


class _Verdict(NamedTuple):
    status: Literal["passed", "failed", "skipped"]
    output: str = ""
    # It never got as far as a check, so `xfail` does not excuse it.
    broken: bool = False


def run_case(case: Case, context: JobContext, command: Sequence[str]) -> Outcome:
    try:
        tests = list_tests(context, command)
    except Unlistable as error:
        return Outcome(False, f"(ctest could not list its tests)\n{error}", broken=True, explained=True)
    if not tests:
        return Outcome(
            False, "(no test ran: ctest selected none. Check `dir`, `labels` and `filter`)", broken=True
        )
    attribution = Attribution(context.recorder, tests)
    context.remember(_LISTING, attribution.listing)
    return _Runner(context, command, attribution, tests).run(one_at_a_time=bool(case.coverage_flags))


class _Runner:
    def __init__(
        self, context: JobContext, command: Sequence[str], attribution: Attribution, tests: Sequence[Test]
    ) -> None:
        self._context = context
        self._command = command
        self._tests = tests
        self._selected = [test for test in tests if test.number]
        self._attribution = attribution
        companions = Companions(tests)
        self._groups = {test.key: companions.of(test) for test in tests}
        self._verdicts: dict[str, _Verdict] = {}
        self._mishap = ""

    def run(self, one_at_a_time: bool) -> Outcome:
        """Coverage is stored for each test, so under --cov each has a call of its own."""
        remembered = self._context.remembered
        stale = [
            test for test in self._selected if remembered.get(test.key, [""])[0] != self._definition(test)
        ]
        if stale and not _OWN_NUMBERS.isdisjoint(self._command):
            stale, one_at_a_time = self._selected, False
        for batch in [[test] for test in stale] if one_at_a_time else [stale] * bool(stale):
            self._run(batch, self._context.measuring(batch[0].key) if one_at_a_time else {})
        kept = {test.key for test in self._selected} - {test.key for test in stale}
        verdicts = {key: _Verdict(status) for name in kept for key, status in remembered[name][1].items()}
        verdicts |= self._verdicts
        tests = [
            InnerTest(test.key, verdicts[test.key].status) for test in self._tests if test.key in verdicts
        ]
        failures = [(test.name, verdicts[test.name].output) for test in tests if test.status == "failed"]
        for key in (test.key for test in self._selected if self._has_failed(test.key)):
            self._context.remember(key, Piece(None, (), f"{key} failed"))
        if failures:
            message, broken = (
                account_of_failures(failures, len(tests)),
                any(v.broken for v in verdicts.values()),
            )
            return Outcome(False, message, tests=tests, broken=broken, explained=not self._mishap, kept=kept)
        if self._mishap:
            return Outcome(False, self._mishap, tests=tests, broken=True)
        if not any(test.status == "passed" for test in tests):
            return Outcome(
                False, "(no test ran: every test was skipped or disabled)", tests=tests, broken=True
            )
        return Outcome(True, tests=tests, reused=not stale, kept=kept)

    def _definition(self, test: Test) -> str:
        """DEPENDS is left out: it changes with the selection, and the group stands for it."""
        group = self._groups[test.key]
        own = [(each.name, each.command, {**each.properties, "DEPENDS": None}) for each in group]
        return digest_data(own, str(self._context.root))

    def _run(self, wanted: Sequence[Test], variables: Mapping[str, str]) -> None:
        tests = {each.key: each for test in wanted for each in self._groups[test.key]}
        verdicts = self._call(list(tests.values()), variables)
        self._verdicts |= {key: own for key, own in verdicts.items() if not self._has_failed(key)}
        self._attribution.take_call()
        for test in wanted:
            group = [each.key for each in self._groups[test.key]]
            if not self._mishap and not any(map(self._has_failed, group)):
                value = [self._definition(test), {key: verdicts[key].status for key in group}]
                self._context.remember(test.key, self._attribution.piece(value, self._groups[test.key]))

    def _has_failed(self, key: str) -> bool:
        return key in self._verdicts and self._verdicts[key].status == "failed"

    def _call(self, tests: Sequence[Test], variables: Mapping[str, str]) -> dict[str, _Verdict]:
        numbers, report = self._context.scratch / "numbers", self._context.scratch / "ctest.xml"
        wanted = sorted(test.number for test in tests if test.number)
        numbers.write_text(",".join(["0,0,0", *map(str, wanted)]) + "\n")
        report.unlink(missing_ok=True)
        sizes = ["--test-output-size-passed", _OUTPUT_BYTES, "--test-output-size-failed", _OUTPUT_BYTES]
        chosen = ["-I", str(numbers)] * (len(wanted) < len(self._selected))
        command = [*self._command, *chosen, "--output-junit", str(report), *sizes]
        status, output, _ = self._context.execute(command, capture=True, env=variables)
        if status < 0:
            raise Signalled(-status)
        reported: dict[str, list[Element]] = defaultdict(list)
        for testcase in testcases_in(report) or ():
            reported[testcase.get("name", "")].append(testcase)
        # The report does not tell a crash or a time-out from a failed check.
        endings = dict(_ENDING.findall(os.fsdecode(output).rpartition("The following tests FAILED:")[2]))
        verdicts = {
            test.key: _verdict(test, reported[test.name], endings.get(test.name, "Failed")) for test in tests
        }
        statuses = {verdict.status for verdict in verdicts.values()}
        if status and "passed" in statuses and "failed" not in statuses:
            self._mishap = f"(ctest exited with status {status}, though no test failed)"
        return verdicts


def _verdict(test: Test, testcases: Sequence[Element], ending: str) -> _Verdict:
    """Tests that share a name cannot be told apart in the report, so one that fails takes the rest along."""
    verdicts = [_reported(test, testcase, ending) for testcase in testcases]
    worst = min(verdicts, key=lambda each: ("failed", "passed", "skipped").index(each.status), default=None)
    return worst or _Verdict("failed", "ctest did not report on it", broken=True)


def _reported(test: Test, testcase: Element, ending: str) -> _Verdict:
    status, output = testcase.get("status"), testcase.findtext("system-out") or ""
    remark = "".join(each.get("message", "") for each in testcase.iter("skipped"))
    if status == "disabled" or (status == "notrun" and remark.startswith("SKIP_")):
        return _Verdict("skipped")
    if status == "notrun":
        return _Verdict("failed", f"{output}\nNot Run: {remark}", broken=True)
    if status != "run":
        return _Verdict("failed", f"{output}\n({ending})", broken=ending != "Failed")
    if _stopped_half_way(test, output):
        return _Verdict("failed", f"{output}\nIt exited with status 0 in the middle of a test.", broken=True)
    return _Verdict("passed")


def _stopped_half_way(test: Test, output: str) -> bool:
    """ctest goes by the exit status alone, but GoogleTest says when it starts and ends each test."""
    is_judged_otherwise = test.properties.keys() & {"WILL_FAIL", "PASS_REGULAR_EXPRESSION"}
    return (
        _GTEST_MARK.findall(output)[-1:] == ["RUN"] and _TRUNCATED not in output and not is_judged_otherwise
    )
