"""The protocol between the harness and the hooks in a runner's process: a request, reports and markers.

The request is a JSON object in a file, which the environment variable HARNESS_REQUEST names. It always has
`root`, the project's root, and `coverage_env`, the variables that credit coverage to `COMMON` under --cov.
Each runner's hooks describe their further keys.

Reports are appended to the request's path plus `.reports`. Each is one line with a JSON list: `[tag,
field...]`. The harness reads them when the runner has ended, and drops a last line that is cut short. Each
runner's hooks describe their tags. Any may send `["temporary", directory]`, which says that nothing in that
directory is a dependency.

A marker tells the observer whom a process works for from now on. It is a `stat` of `/proc/harness-mark-` plus
the `short_digest` of a name. The observer intercepts the call, so markers fall in order with the process's
other accesses. The call fails with EEXIST if the process has read data or started a child since its last
marker. Otherwise, and when there is no observer, it fails with ENOENT.

Both files lie in the scratch directory of one run of a case. Both sides come from one installation, so the
protocol has no version.
"""

from __future__ import annotations

import hashlib
import json
import os
from typing import Any

REQUEST_VARIABLE = "HARNESS_REQUEST"
REPORTS_SUFFIX = ".reports"
# The observer has a constant of the same value.
MARKER = "/proc/harness-mark-"
# The names for work that counts for every test, and for the search for tests. No test's name has a NUL.
COMMON, LISTING = "\0common", "\0listing"
UBSAN_SUMMARY = "SUMMARY: UndefinedBehaviorSanitizer"
_MAX_HALF_LENGTH = 1 << 17


def short_digest(name: str) -> str:
    """Return 24 hexadecimal digits that stand for any text, and are safe in a path."""
    return hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=12).hexdigest()


def shard_number(name: str, count: int) -> int:
    """Return which of `count` shards, numbered from 1, a name belongs to. It is the same on any machine."""
    return int(short_digest(name), 16) % count + 1


def clip_output(output: str) -> str:
    """Return a test's output, with the middle left out if it is long.

    The first summary line of UndefinedBehaviorSanitizer after the start is kept, since the harness looks for
    it.
    """
    if len(output) <= 2 * _MAX_HALF_LENGTH:
        return output
    found = output.find(UBSAN_SUMMARY, _MAX_HALF_LENGTH - len(UBSAN_SUMMARY))
    summary = output[found : found + 200].partition("\n")[0] + "\n" if found >= 0 else ""
    note = f"\n[{len(output) - 2 * _MAX_HALF_LENGTH} characters left out]\n{summary}"
    return output[:_MAX_HALF_LENGTH] + note + output[-_MAX_HALF_LENGTH:]


class Channel:
    """The hooks' end of the protocol. `request` is the request."""

    def __init__(self) -> None:
        path = os.environ[REQUEST_VARIABLE]
        with open(path) as file:
            self.request: dict[str, Any] = json.load(file)
        self._reports = os.open(path + REPORTS_SUFFIX, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        # Bound now, because a test may mock them.
        self._write, self._stat, self._encode = os.write, os.stat, json.JSONEncoder().encode

    def report(self, *fields: object) -> None:
        """Append a report.

        The line is written unbuffered and in one call, so it outlives a crash, and processes may share the
        file.
        """
        self._write(self._reports, f"{self._encode(fields)}\n".encode())

    def mark(self, name: str) -> bool:
        """Attribute the accesses of this process and its new children to `name` from now on.

        Return whether the process has read data or started a child since its last marker.
        """
        try:
            self._stat(MARKER + short_digest(name))
        except OSError as error:
            return isinstance(error, FileExistsError)
        return False

    def coverage_env(self, name: str) -> dict[str, str]:
        """Return the environment variables that credit coverage to a test. There are none without --cov."""
        # The variables name a directory after the digest of the test.
        common, label = short_digest(COMMON), short_digest(name)
        return {key: value.replace(common, label) for key, value in self.request["coverage_env"].items()}

    def relative(self, path: str | os.PathLike[str]) -> str:
        """Return an absolute path as relative to the project's root, if it lies within."""
        text, prefix = os.path.normpath(path), self.request["root"] + "/"
        return text[len(prefix) :] if text.startswith(prefix) else text
