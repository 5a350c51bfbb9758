"""Makes junit.xml, for CI systems.

Each suite is a `testsuite`. A case is a `testcase` whose `classname` is its suite. An inner test is a
`testcase` whose `classname` is its case's id. A case with inner tests gets a `testcase` of its own only if it
fails the run, to hold its message and the end of its log.
"""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from harness.model import Result, Status
from harness.reports.text import printable, read_log

_MAX_LOG_BYTES = 64 << 10
# The child element of a `testcase` with each status. A pass has none.
_TAGS = {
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


def junit_xml(root: str, results: Sequence[Result], problems: Sequence[str]) -> bytes:
    """Return the document for the results of these cases.

    The `problems` of the run as a whole become the error of one more test, `run` in the suite `harness`.
    """
    document = Element("testsuites")
    suites: dict[str, Element] = {}
    for result in results:
        name = result.case.suite
        if name not in suites:
            suites[name] = SubElement(document, "testsuite", name=printable(name))
        _add_case(suites[name], root, result)
    if problems:
        suite = SubElement(document, "testsuite", name="harness")
        test = SubElement(suite, "testcase", classname="harness", name="run")
        message = printable("\n".join(problems))
        SubElement(test, "error", type="failed", message=message.partition("\n")[0]).text = message
    for element in (document, *document):
        for attribute, tag in _TOTALS.items():
            element.set(attribute, str(len(list(element.iter(tag)))))
        element.set("time", f"{sum(float(case.get('time', 0)) for case in element.iter('testcase')):.3f}")
    return b'<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(document, "unicode").encode() + b"\n"


def _add_case(suite: Element, root: str, result: Result) -> None:
    case = result.case
    for name, status in result.tests:
        test = SubElement(suite, "testcase", classname=printable(case.id), name=printable(name))
        if status != "passed":
            # The failed tests of an `xfailed` case must not fail the CI job.
            is_failure = status == "failed" and result.status is not Status.XFAILED
            SubElement(test, "failure" if is_failure else "skipped")
    if result.tests and not result.status.fails_run:
        return
    name = printable(case.id.removeprefix(f"{case.suite}:"))
    test = SubElement(
        suite, "testcase", classname=printable(case.suite), name=name, time=f"{result.seconds:.3f}"
    )
    if result.status in _TAGS:
        message = printable(result.message)
        summary = message.partition("\n")[0]
        SubElement(test, _TAGS[result.status], type=result.status.value, message=summary).text = message
    if result.status.fails_run and result.log:
        SubElement(test, "system-out").text = read_log(root, result.log, _MAX_LOG_BYTES)
