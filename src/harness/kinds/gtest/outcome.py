"""Runs a GoogleTest program, and judges it by its exit status and its report together."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from harness.kinds.runners import account_of_failures, testcases_in
from harness.layout import relative
from harness.model import Case, Context, InnerTest, Outcome, Signalled


def run_case(case: Case, context: Context, command: Sequence[str]) -> Outcome:
    # In a folder that is new for each run, so no earlier report can pass for this one.
    report = context.scratch / "gtest.xml"
    try:
        ended = context.execute([*command, f"--gtest_output=xml:{report}"])
    except OSError as error:
        binary = relative(str(context.root), command[0])
        return Outcome(False, f"(cannot start {binary}: {error.strerror})", broken=True)
    if ended.status < 0:
        raise Signalled(-ended.status)
    return _judge(ended.status, testcases_in(report))


def _judge(status: int, testcases: Sequence[Element] | None) -> Outcome:
    if testcases is None:
        return Outcome(False, f"(exited with status {status} before it had written its report)", broken=True)
    tests = list(map(_inner_test, testcases))
    failures = [
        (test.name, "\n".join(failure.text or "" for failure in element.iter("failure")))
        for test, element in zip(tests, testcases, strict=True)
        if test.status == "failed"
    ]
    if failures:
        return Outcome(False, account_of_failures(failures, len(tests)), tests=tests, explained=True)
    if status:
        return Outcome(False, f"(exit status {status}, though no test failed)", tests=tests, broken=True)
    if not any(test.status == "passed" for test in tests):
        why = "every test was skipped or disabled" if tests else "none was selected. Check `filter`"
        return Outcome(False, f"(no test ran: {why})", tests=tests, broken=True)
    return Outcome(True, tests=tests)


def _inner_test(testcase: Element) -> InnerTest:
    # A failure outside any test, as in SetUpTestSuite, has no name.
    name = ".".join(filter(None, (testcase.get("classname"), testcase.get("name")))) or "(outside any test)"
    if testcase.find("failure") is not None:
        return InnerTest(name, "failed")
    ran = testcase.get("status") == "run" and testcase.get("result", "completed") == "completed"
    return InnerTest(name, "passed" if ran else "skipped")
