"""Makes junit.xml, for CI systems.

Each suite is a `testsuite`. A case is a `testcase` whose `classname` is its suite, and an inner test one
whose `classname` is its case's id. A case with inner tests gets a `testcase` of its own only for a failure
that none of them shows. A build gets one only if it fails the run. Its `classname` is `build`, and it is in
the suite of the manifest that declares it, if that has cases here.

A flaky test passes, and holds a `flakyFailure`. That is Maven Surefire's extension, which CI servers read.

Writing XML is slow, so the text of each suite that simply passed is cached until one of its rows changes.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from harness import storage
from harness.events import Cause, Result
from harness.layout import STATE
from harness.model import BUILD_PREFIX, Case, Status
from harness.reports.causes import has_own_failure
from harness.text import printable, read_log

_BUILD = BUILD_PREFIX.rstrip(":")
_CACHE, _CACHE_VERSION = f"{STATE}/junit-cache", "1"
_MAX_LOG_BYTES = 64 << 10
# The child element of a `testcase` with each status. A pass has none.
_TAGS = {
    Status.FLAKY: "flakyFailure",
    Status.SKIPPED: "skipped",
    Status.XFAILED: "skipped",
    Status.FAILED: "failure",
    Status.XPASSED: "failure",
    Status.CRASHED: "error",
    Status.TIMEOUT: "error",
    Status.BLOCKED: "error",
    Status.NOT_RUN: "error",
}
# Each attribute of a suite, and the elements that it counts.
_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


class _Suite(NamedTuple):
    xml: str
    totals: dict[str, str]
    # If every case passed and has no inner tests, their ids and times, which are then all that `xml` says.
    passes: list[tuple[str, float]] | None


def junit_xml(root: str, results: Sequence[Result], problems: Sequence[str]) -> bytes:
    """Return the document for these results.

    The `problems` of the run as a whole become the error of one more test, `run` in the suite `harness`.
    """
    members: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        if not (is_build := result.case.is_build) or result.status.fails_run:
            members[_suite_of_build(result.case, results) if is_build else result.case.suite].append(result)
    earlier: dict[str, _Suite] = storage.load(f"{root}/{_CACHE}", _CACHE_VERSION) or {}
    latest = {name: _suite(root, name, own, earlier.get(name)) for name, own in members.items()}
    reusable = {name: suite for name, suite in latest.items() if suite.passes}
    if any(suite is not earlier.get(name) for name, suite in reusable.items()):
        storage.save(f"{root}/{_CACHE}", _CACHE_VERSION, reusable)
    suites = list(latest.values())
    if problems:
        suite = Element("testsuite", name="harness")
        test = _add_test(suite, "harness", "run", 0)
        message = printable("\n".join(problems))
        SubElement(test, "error", type="failed", message=message.partition("\n")[0]).text = message
        suites.append(_serialised(suite, None))
    totals = {name: str(sum(int(suite.totals[name]) for suite in suites)) for name in _TOTALS}
    document = Element(
        "testsuites", totals, time=f"{sum(float(suite.totals['time']) for suite in suites):.3f}"
    )
    start, bracket, end = tostring(document, "unicode", short_empty_elements=False).partition("</")
    parts = [
        '<?xml version="1.0" encoding="UTF-8"?>\n',
        start,
        *(suite.xml for suite in suites),
        bracket,
        end,
        "\n",
    ]
    return "".join(parts).encode()


def _suite(root: str, name: str, results: Sequence[Result], earlier: _Suite | None) -> _Suite:
    is_plain = all(result.status is Status.PASSED and not result.tests for result in results)
    passes = [(result.case.id, result.seconds) for result in results] if is_plain else None
    if passes and earlier and earlier.passes == passes:
        return earlier
    suite = Element("testsuite", name=printable(name))
    for result in results:
        _add_task(suite, root, result)
    return _serialised(suite, passes)


def _serialised(suite: Element, passes: list[tuple[str, float]] | None) -> _Suite:
    suite.attrib |= {name: str(len(list(suite.iter(tag)))) for name, tag in _TOTALS.items()}
    suite.set("time", f"{sum(float(test.attrib['time']) for test in suite):.3f}")
    return _Suite(tostring(suite, "unicode"), suite.attrib, passes)


def _suite_of_build(build: Case, results: Sequence[Result]) -> str:
    manifest = build.locate().rpartition(":")[0]
    cases = (result.case for result in results if not result.case.is_build)
    return next((case.suite for case in cases if case.locate().startswith(f"{manifest}:")), _BUILD)


def _add_task(suite: Element, root: str, result: Result) -> None:
    case = result.case
    causes = {cause.test: cause for cause in result.causes}
    tests = () if case.is_build else result.tests
    for inner in tests:
        test = _add_test(suite, case.id, inner.name, inner.seconds)
        if inner.status == "failed" and result.status is Status.XFAILED:  # It must not fail the CI job.
            _add_status(test, Status.XFAILED, f"{case.xfail}\n{inner.message}", None)
        elif inner.status != "passed":
            message = inner.message or (result.message if inner.status in ("failed", "flaky") else "")
            _add_status(test, Status(inner.status), message, causes.get(inner.name))
    if tests and not ((result.status.fails_run or result.status is Status.FLAKY) and has_own_failure(result)):
        return
    seconds = max(0, result.seconds - sum(inner.seconds for inner in tests))
    class_name = _BUILD if case.is_build else case.suite
    test = _add_test(suite, class_name, case.id.removeprefix(f"{class_name}:"), seconds)
    if result.status is not Status.PASSED:
        message = f"{case.xfail}\n{result.message}" if result.status is Status.XFAILED else result.message
        _add_status(test, result.status, message, causes.get(""))
    if result.status.fails_run and result.log:
        SubElement(test, "system-out").text = read_log(root, result.log, _MAX_LOG_BYTES)


def _add_test(suite: Element, class_name: str, name: str, seconds: float) -> Element:
    return SubElement(
        suite, "testcase", classname=printable(class_name), name=printable(name), time=f"{seconds:.3f}"
    )


def _add_status(test: Element, status: Status, message: str, cause: Cause | None) -> None:
    message = printable(message)
    summary = cause.summary if cause else message.partition("\n")[0]
    element = SubElement(test, _TAGS[status], type=status.value, message=summary)
    (SubElement(element, "stackTrace") if status is Status.FLAKY else element).text = message
    if cause and cause.file:
        test.attrib |= {"file": printable(cause.file), "line": str(cause.line)}
