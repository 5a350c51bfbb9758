"""Finds where and why a task or an inner test failed, in whatever it printed.

No runner's format is assumed. The cause is the first line that has both a `PATH:LINE` and a word such as
"error", as compilers, `assert`, sanitizers, FileCheck and most test frameworks print, or else the end of a
Python traceback. Failing those, it is the last thing printed.
"""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from harness.events import Cause, Result
from harness.model import Status
from harness.text import printable, read_log, truncate_message

_MAX_SUMMARY_LENGTH = 240
_MAX_TEXT_LINES = 40
_MAX_BRIEF_LENGTH = 1000
# Longer lines are data, and slow to search.
_MAX_LINE_LENGTH = 2000

_PLACE = re.compile(r"(?<=\w)\.\w+:(\d{1,9})(?::\d+)?\b:?")
_FAILURE_WORD = re.compile(r"(?i)error\b|\bfail|\bassert|\bexpected\b|Sanitizer\b|\bpanic")
# Make's own remarks name a makefile, and follow the real error.
_NO_FAILURE = re.compile(r"\b(?:warning|note|remark):|:(?:PASS|IGNORE)\b|\*\*\* \[")
# After one of these, the values are on the next lines.
_BARE_WORD = re.compile(r"(?i)(?:failure|failed|error):?")
_FRAME = re.compile(r'\s*File "(.+)", line (\d{1,9})')
_TRACEBACK = "Traceback (most recent call last):"
_NEXT_TEST = ("[ RUN      ]", "[----------]")
# lit puts this before a command's output.
_MARGIN = re.compile(r"^# \| ")


class _Finding(NamedTuple):
    """What an output says of its failure."""

    # The index of the line to start showing it from.
    start: int
    summary: str
    # The places that it names, the likeliest first. Each is a text that ends in a path, and a line number.
    places: list[tuple[str, int]]


def find_causes(root: str, result: Result) -> list[Cause]:
    """Return a cause for each failed and then each flaky inner test, after the task's own if it has one."""
    tests = (
        [] if result.case.is_build else [test for test in result.tests if test.status in ("failed", "flaky")]
    )
    tests.sort(key=lambda test: test.status == "flaky")
    causes = [_cause(root, result, test.name, test.message or result.message) for test in tests]
    if not has_own_failure(result):
        return causes
    headline, _, rest = result.message.partition("\n")
    headline = headline[1:-1] if headline.startswith("(") and headline.endswith(")") else headline
    if result.excerpt and not rest:
        cause = _cause(root, result, "", read_log(root, result.log))
    else:
        cause = _cause(root, result, "", result.message, fallback=rest.strip().partition("\n")[0])
    summary = ": ".join(dict.fromkeys(filter(None, (headline, cause.summary))))
    if result.status is Status.FLAKY or headline.endswith(cause.summary):
        summary = headline
    return [cause._replace(summary=_one_line(summary)), *causes]


def has_own_failure(result: Result) -> bool:
    """Return whether a failed or flaky task is so for a reason that none of its inner tests shows."""
    shown = "flaky" if result.status is Status.FLAKY else "failed"
    return (
        result.case.is_build
        or all(test.status != shown for test in result.tests)
        or result.status in (Status.TIMEOUT, Status.NOT_RUN)
        or (result.is_broken and not result.is_complete)
    )


def shorten_output(output: str, *, is_brief: bool) -> str:
    """Return a test's output within the limits of a message, or much shorter, without losing its cause."""
    if len(output) <= _MAX_BRIEF_LENGTH or (not is_brief and truncate_message(output) == output):
        return output
    lines = printable(output).split("\n")
    start = found.start if (found := _find(lines)) else max(0, len(lines) - _MAX_TEXT_LINES) * is_brief
    text = "\n".join([f"[{start} lines left out]"] * bool(start) + lines[start:])
    return text[:_MAX_BRIEF_LENGTH] if is_brief else truncate_message(text)


def _cause(root: str, result: Result, test: str, output: str, fallback: str | None = None) -> Cause:
    """Return the cause in an output. If that names no place, `fallback` or its last words are the summary."""
    lines = printable(output).strip().split("\n")
    found = _find(lines)
    if found is None:
        start = max(0, len(lines) - _MAX_TEXT_LINES // 2)
        found = (
            _Finding(start, _last_words(lines[start:]), []) if fallback is None else _Finding(0, fallback, [])
        )
    manifest, _, number = result.case.locate().rpartition(":")
    places = [
        (path, line) for text, line in found.places for path in _project_files(root, result.case.cwd, text)
    ]
    file, line = places[0] if places else (manifest, int(number)) if number.isdecimal() else ("", 0)
    first, *rest = lines[found.start : found.start + _MAX_TEXT_LINES]
    text = truncate_message(
        "\n".join([first, *takewhile(lambda each: not each.startswith(_NEXT_TEST), rest)])
    )
    return Cause(test, _one_line(found.summary), text, file, line)


def _find(lines: list[str]) -> _Finding | None:
    """Return the first failure that names its place."""
    for index, line in enumerate(lines):
        if line.startswith(_TRACEBACK):
            return _python_exception(lines, index)
        if ":" not in line or not (place := _PLACE.search(line := _MARGIN.sub("", line[:_MAX_LINE_LENGTH]))):
            continue
        before, after = line[: place.start(1) - 1], line[place.end() :].strip()
        words = f"{before.rpartition(' ')[0]} {after}"
        # A message from pytest or GoogleTest starts with its place, whatever follows.
        if (
            _FAILURE_WORD.search(words) or (not index and (place[0].endswith(":") or not after))
        ) and not _NO_FAILURE.search(line):
            following = " ".join(_paragraph(lines[index + 1 : index + 10]))
            if not after or _BARE_WORD.fullmatch(after):
                after = following or after
            elif after.endswith(":"):
                after += f" {following}"
            is_sanitizer = line.startswith("SUMMARY: ")
            starts = (
                n for n in range(index) if is_sanitizer and "ERROR: " in lines[n] and "Sanitizer" in lines[n]
            )
            summary = before.rpartition(" ")[0].removeprefix("SUMMARY: ") if is_sanitizer else after
            return _Finding(next(starts, index), summary, [(before, int(place[1]))])
    return None


def _python_exception(lines: list[str], first: int) -> _Finding:
    """Return the exception of the last traceback, which starts at or after the line `first`."""
    start = max(index for index in range(first, len(lines)) if lines[index].startswith(_TRACEBACK))
    end = next((index for index in range(start + 1, len(lines)) if not lines[index].startswith(" ")), start)
    frames = [frame for line in lines[start:end] if (frame := _FRAME.match(line))]
    places = [(frame[1], int(frame[2])) for frame in reversed(frames) if "-packages/" not in frame[1]]
    return _Finding(max(start, end - _MAX_TEXT_LINES // 2), lines[end], places)


def _paragraph(lines: list[str]) -> Iterator[str]:
    """Yield lines up to the first that is empty, or is one of GoogleTest's own."""
    for line in lines:
        if not line.strip() or line.startswith("[ "):
            return
        yield line


def _last_words(lines: list[str]) -> str:
    """Return the last line that tells of a failure, or else the last, with any `(ending)` that follows."""
    lines = [line.strip() for line in lines if line.strip()]
    ending = [lines.pop()] if lines and lines[-1].startswith("(") else []
    telling = [line for line in lines if _FAILURE_WORD.search(line) and not _NO_FAILURE.search(line)]
    return " ".join([*(telling or lines)[-1:], *ending])


def _project_files(root: str, cwd: str, text: str) -> Iterator[str]:
    """Yield each file of the project that the end of a text may name, by its path from the root.

    A relative path may start in a build directory that is not known, so its leading `../` are tried without.
    """
    for start in (0, *(found.end() for found in re.finditer(r"""[\s'"(\[]""", text))):
        name = text[start:]
        for path in (os.path.join(root, cwd, name), os.path.join(root, re.sub(r"^(\.\./)+", "", name))):
            if (path := os.path.normpath(path)).startswith(f"{root}/") and os.path.isfile(path):
                yield path.removeprefix(f"{root}/")


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _MAX_SUMMARY_LENGTH else f"{line[: _MAX_SUMMARY_LENGTH - 3]}..."


def causes_of(result: Result) -> Sequence[Cause]:
    """Return a result's causes. One that did not run, as when it was blocked, has its message for a cause."""
    if result.causes or not result.status.fails_run:
        return result.causes
    return [Cause("", _one_line(printable(result.message)), printable(result.message))]
