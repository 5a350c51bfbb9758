"""Makes a report of UndefinedBehaviorSanitizer (UBSan) fail a case.

By default UBSan prints its report and lets the program go on. So cases get `halt_on_error=1`, and their
output is searched as well, since a script may ignore an exit status or expect a failure.
"""

import re
from collections.abc import Mapping

from harness_hooks.channel import UBSAN_SUMMARY

_VARIABLE = "UBSAN_OPTIONS"
_DEFAULTS = "halt_on_error=1:print_summary=1:print_stacktrace=1"
_SUMMARY = UBSAN_SUMMARY.encode()
# A program that has lost the options, as under `env -i`, prints no summary. Look for the report itself too.
_REPORT = re.compile(
    rb":\d+:\d+: runtime error: (signed integer overflow|shift exponent|left shift of|negation of"
    rb"|load of|store to|member (access within|call on)|reference binding to|null pointer passed"
    rb"|index \S+ out of bounds for type)"
)
UBSAN_FAILURE_MESSAGE = (
    f"UndefinedBehaviorSanitizer reported an error. To allow that, set halt_on_error=0 in {_VARIABLE}"
)


def with_ubsan_options(environment: Mapping[str, str], case_env: Mapping[str, str | None]) -> dict[str, str]:
    """Return the environment with the harness's UBSan options put before the case's own, which so win.

    `case_env` is the case's `env` key. If that unsets the variable, it stays unset.
    """
    if case_env.get(_VARIABLE, "") is None:
        return dict(environment)
    return {**environment, _VARIABLE: ":".join(filter(None, (_DEFAULTS, environment.get(_VARIABLE))))}


def has_fatal_report(output: str, environment: Mapping[str, str]) -> bool:
    """Say whether the output holds a report of UBSan, and the options make that an error."""
    finder = ReportFinder(environment)
    finder.feed(output.encode(errors="replace"))
    return finder.has_fatal_report


class ReportFinder:
    """A search for UBSan's reports in output that arrives in blocks."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._options, self._tail = environment.get(_VARIABLE, ""), b""
        self._has_report = False

    def feed(self, content: bytes) -> None:
        """Search the next block of output."""
        content = self._tail + content
        self._has_report |= _SUMMARY in content or (
            b": runtime error: " in content and bool(_REPORT.search(content))
        )
        self._tail = content[-100:]  # A report may be split between two blocks.

    @property
    def has_fatal_report(self) -> bool:
        """Whether there was a report, and the last `halt_on_error` among the options is on."""
        values = re.findall(r"\bhalt_on_error=(\w+)", self._options) if self._has_report else []
        return values[-1:] in (["1"], ["true"], ["yes"])
