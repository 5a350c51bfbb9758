"""Parses what test programs leave behind: a JUnit XML report, and GoogleTest's console output.

The console output serves where there is no report: the program has crashed, ran on another machine, or was
started by ctest or Meson.
"""

import re
from pathlib import Path
from xml.etree import ElementTree

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def read_testcases(report: Path) -> list[ElementTree.Element] | None:
    """Return the `testcase` elements of a JUnit report, or None if it is missing or cut short.

    Runners copy bytes that XML forbids from their tests' output, so those are replaced first.
    """
    try:
        text = _NOT_XML.sub("?", report.read_bytes().decode(errors="backslashreplace"))
        return list(ElementTree.fromstring(text.lstrip("\ufeff")).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        return None
