"""What the kinds that wrap a test runner share: reading its XML, and telling of its failures."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

_MOST_ACCOUNTS = 10
_MOST_LINES = 40
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def testcases_in(report: Path) -> list[ElementTree.Element] | None:
    """None if the report is missing or cut short. Runners pass on bytes that XML forbids."""
    try:
        text = _NOT_XML.sub("?", report.read_bytes().decode(errors="backslashreplace"))
        return list(ElementTree.fromstring(text.lstrip("\ufeff")).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        return None


def shortened(output: str, most_lines: int) -> list[str]:
    lines, half = output.strip().splitlines(), most_lines // 2
    if len(lines) > most_lines:
        lines[half:-half] = [f"[{len(lines) - most_lines} lines left out. See the log.]"]
    return lines


def account_of_failures(failures: Sequence[tuple[str, str]], total: int) -> str:
    """From each failed test's name and output."""
    lines = [f"({len(failures)} of {total} tests failed)"]
    for name, output in failures[:_MOST_ACCOUNTS]:
        lines += [name, *(f"  {line}" for line in shortened(output, _MOST_LINES))]
    if len(failures) > _MOST_ACCOUNTS:
        lines.append(f"{len(failures) - _MOST_ACCOUNTS} more failed. See the log.")
    return "\n".join(lines)
