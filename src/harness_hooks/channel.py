"""How a runner's process speaks to the harness: reports go to a file, and markers to the observer."""

from __future__ import annotations

import hashlib
import json
import os
from typing import Any

# It names the request, a JSON file. Reports are added to the file beside it, one JSON list to a line.
REQUEST_VARIABLE = "HARNESS_REQUEST"
REPORTS_SUFFIX = ".reports"
# With a label after it, the path that a process looks for to have its accesses counted under that label.
MARKER = "/proc/harness-mark-"
# The names of what counts for every test, and of the search for tests. No test can have them.
COMMON, LISTING = "\0common", "\0listing"
UBSAN_SUMMARY = "SUMMARY: UndefinedBehaviorSanitizer"
_MAX_HALF_LENGTH = 1 << 17


def label_of(name: str) -> str:
    """Return a short word that stands for any name in a path."""
    return hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=12).hexdigest()


def shard_number(name: str, count: int) -> int:
    return int(label_of(name), 16) % count + 1


def clip_output(output: str) -> str:
    """Return the start and the end of a test's output, and the first summary of UBSan's in between."""
    if len(output) <= 2 * _MAX_HALF_LENGTH:
        return output
    found = output.find(UBSAN_SUMMARY, _MAX_HALF_LENGTH - len(UBSAN_SUMMARY))
    summary = output[found : found + 200].partition("\n")[0] + "\n" if found >= 0 else ""
    note = f"\n[{len(output) - 2 * _MAX_HALF_LENGTH} characters left out]\n{summary}"
    return output[:_MAX_HALF_LENGTH] + note + output[-_MAX_HALF_LENGTH:]


class Channel:
    def __init__(self) -> None:
        path = os.environ[REQUEST_VARIABLE]
        with open(path) as file:
            self.request: dict[str, Any] = json.load(file)
        self._reports = os.open(path + REPORTS_SUFFIX, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        # Bound now, because a test may mock them.
        self._write, self._stat, self._encode = os.write, os.stat, json.JSONEncoder().encode

    def report(self, *fields: object) -> None:
        """The line is written at once and whole, so it outlives a crash, and processes may share the file."""
        self._write(self._reports, f"{self._encode(fields)}\n".encode())

    def mark(self, name: str) -> bool:
        """From now on, count the accesses of this process and its new children under the name.

        Return whether it has read data or started a process since its last marker.
        """
        try:
            self._stat(MARKER + label_of(name))
        except OSError as error:
            return isinstance(error, FileExistsError)
        return False

    def coverage_env(self, name: str) -> dict[str, str]:
        """Return the variables that send a program's coverage to a test. There are none without --cov."""
        common, label = label_of(COMMON), label_of(name)
        return {key: value.replace(common, label) for key, value in self.request["coverage_env"].items()}

    def relative(self, path: str | os.PathLike[str]) -> str:
        """Return an absolute path from the project's root, if it lies within."""
        text, prefix = os.path.normpath(path), self.request["root"] + "/"
        return text[len(prefix) :] if text.startswith(prefix) else text
