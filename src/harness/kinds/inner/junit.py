"""Reads the JUnit XML that a test runner has written."""

import re
from pathlib import Path
from xml.etree import ElementTree

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def read_testcases(report: Path) -> list[ElementTree.Element] | None:
    """Return None if the report is missing or cut short. Runners pass on bytes that XML forbids."""
    try:
        text = _NOT_XML.sub("?", report.read_bytes().decode(errors="backslashreplace"))
        return list(ElementTree.fromstring(text.lstrip("\ufeff")).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        return None
