"""Turns one of pytest's reports into the text that the harness shows for it."""

from __future__ import annotations

import os
from typing import Any

from harness_hooks.channel import Channel, clip_output

# pytest gives a frame's path from the directory that it started in, which a test may leave.
_STARTED_IN = os.getcwd()
_MAX_HEADLINE = 300


def describe_failure(report: Any, channel: Channel) -> str:
    """Return a failure's place and message, as `PATH:LINE: MESSAGE`, then its traceback and captured output.

    The place is the innermost frame in the project, since an assertion often fails inside a library.
    """
    parts = [clip_output(report.longreprtext)]
    parts += [f"--- {title} ---\n{clip_output(text)}" for title, text in report.sections]
    if crash := getattr(report.longrepr, "reprcrash", None):
        frames = [getattr(each, "reprfileloc", None) for each in report.longrepr.reprtraceback.reprentries]
        places = [
            (channel.relative(os.path.join(_STARTED_IN, each.path)), each.lineno)
            for each in (*frames, crash)
            if each
        ]
        own = [
            place for place in places if not place[0].startswith(("/", "<")) and "-packages/" not in place[0]
        ]
        path, line = (own or places)[-1]
        first, _, rest = crash.message.strip().partition("\n")
        # After a bare `AssertionError:`, as from NumPy, the values are on the next lines.
        headline = " ".join(f"{first} {rest[:_MAX_HEADLINE] if first.strip().endswith(':') else ''}".split())
        parts.insert(0, f"{path}:{line}: {headline[:_MAX_HEADLINE]}\n")
    return "\n".join(parts)


def skip_reason(report: Any) -> str:
    """Return why a test was skipped, or expected to fail."""
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else getattr(report, "wasxfail", "")
    return str(reason).replace("Skipped: ", "", 1).replace("reason: ", "", 1)
