"""Parses what test programs leave behind: a JUnit XML report, and GoogleTest's console output.

The console output serves where there is no report: the program has crashed, ran on another machine, or was
started by ctest or Meson.
"""

import re
from pathlib import Path
from xml.etree import ElementTree

from harness.kinds.inner.items import Verdict
from harness.model import TestStatus

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

_TEST_START = re.compile(r"\[ RUN      \] (\S+)")
# The closing summary repeats such lines, so one counts only for the test that is running.
_TEST_END = re.compile(r"\[ +(OK|FAILED|SKIPPED) +\] ([^\s,]+)(?:, where .*?)?(?: \((\d+) ms\))?$")
_GTEST_TAGS = (b"[ RUN ", b" OK ]", b"[  FAILED", b"[  SKIPPED", b"[  PASSED")
_BANNER = re.compile(r"\[==========\] Running \d+ tests? from")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_STATUSES: dict[str, TestStatus] = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
_MAX_LINES, _MAX_LINE_BYTES = 200, 4096


def read_testcases(report: Path) -> list[ElementTree.Element] | None:
    """Return the `testcase` elements of a JUnit report, or None if it is missing or cut short.

    Runners copy bytes that XML forbids from their tests' output, so those are replaced first.
    """
    try:
        text = _NOT_XML.sub("?", report.read_bytes().decode(errors="backslashreplace"))
        return list(ElementTree.fromstring(text.lstrip("\ufeff")).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        return None


def seconds_of(testcase: ElementTree.Element) -> float:
    """Return the time that a `testcase` element gives."""
    return float(testcase.get("time") or 0)


class GTestOutputParser:
    """Follows a GoogleTest program's output as it is printed, and collects the verdicts in it.

    Its memory is bounded, however much a test prints.
    """

    def __init__(self) -> None:
        self.verdicts: list[Verdict] = []
        # The test that has started and not ended.
        self.running = ""
        # Whether the closing summary was printed.
        self.has_ended = False
        self._lines: list[str] = []
        self._partial_line = b""

    @property
    def output(self) -> str:
        """The end of what was printed since the latest test started."""
        return "\n".join([*self._lines, self._partial_line.decode(errors="replace")])

    def feed(self, content: bytes) -> None:
        """Parse the next chunk of output, which may end in the middle of a line."""
        content, newline, rest = (self._partial_line + content).rpartition(b"\n")
        self._partial_line = rest[-_MAX_LINE_BYTES:]
        # Of a chunk with none of GoogleTest's own lines, only the end will be kept, so only that is parsed.
        is_flood = not any(tag in content for tag in _GTEST_TAGS)
        lines = content.rsplit(b"\n", _MAX_LINES)[-_MAX_LINES:] if is_flood else content.split(b"\n")
        lines = [line[-_MAX_LINE_BYTES:] for line in lines] if newline else []
        for line in (_COLOUR.sub("", each.decode(errors="replace").rstrip()) for each in lines):
            if start := _TEST_START.search(line):
                self.running, self._lines = start[1], []
            elif (end := _TEST_END.search(line)) and end[2] == self.running:
                output = self.output if end[1] == "FAILED" else ""
                seconds = int(end[3] or 0) / 1000
                self.verdicts.append(Verdict(end[2], _STATUSES[end[1]], output, seconds=seconds))
                self.running, self._lines = "", []
            else:
                self.has_ended |= line.startswith("[  PASSED  ] ")
                self._lines.append(line)
                del self._lines[:-_MAX_LINES]


def correct_gtest_verdict(verdict: Verdict, output: str) -> Verdict:
    """Correct a pass or skip from ctest or Meson, which go by the exit status or a pattern alone.

    A GoogleTest program that exits in the middle of a test, or that is "skipped" though something failed, has
    failed. One that ran no test is skipped. `output` is all that the test printed. If that is not
    GoogleTest's, the verdict is returned unchanged.
    """
    if verdict.status not in ("passed", "skipped") or not ("[=======" in output or "[ RUN " in output):
        return verdict
    parser = GTestOutputParser()
    parser.feed(f"{output}\n".encode(errors="surrogateescape"))
    if verdict.status == "skipped":  # As when SetUpTestSuite fails.
        return Verdict(verdict.name, "failed", output) if "[  FAILED  ]" in output else verdict
    if parser.running:
        why = "It exited with status 0 in the middle of a test."
        return Verdict(verdict.name, "failed", f"{output}\n{why}", broken=True)
    has_run_none = all(each.status == "skipped" for each in parser.verdicts)
    return verdict._replace(status="skipped") if has_run_none and _BANNER.search(output) else verdict
