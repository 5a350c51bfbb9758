"""Has a report of UndefinedBehaviorSanitizer fail a case. By itself it prints the report and goes on."""

import re
from collections.abc import Mapping

from harness_hooks.channel import UBSAN_SUMMARY

_VARIABLE = "UBSAN_OPTIONS"
_DEFAULTS = "halt_on_error=1:print_summary=1:print_stacktrace=1"
_SUMMARY = UBSAN_SUMMARY.encode()
REPORTED = f"UndefinedBehaviorSanitizer reported an error. To allow that, set halt_on_error=0 in {_VARIABLE}"


def with_defaults(environment: Mapping[str, str], written: Mapping[str, str | None]) -> dict[str, str]:
    """Put the case's own options after ours, where they win. `written` is its `env`, which may unset them."""
    if written.get(_VARIABLE, "") is None:
        return dict(environment)
    return {**environment, _VARIABLE: ":".join(filter(None, (_DEFAULTS, environment.get(_VARIABLE))))}


def has_fatal_report(output: str, environment: Mapping[str, str]) -> bool:
    finder = ReportFinder(environment)
    finder.feed(output.encode(errors="replace"))
    return finder.has_fatal_report


class ReportFinder:
    """Searches a test's output, since a script may ignore an exit status, or expect a failure."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._options, self._end = environment.get(_VARIABLE, ""), b""
        self._has_seen = False

    def feed(self, content: bytes) -> None:
        content = self._end + content
        self._has_seen |= _SUMMARY in content
        self._end = content[-len(_SUMMARY) :]

    @property
    def has_fatal_report(self) -> bool:
        values = re.findall(r"\bhalt_on_error=(\w+)", self._options) if self._has_seen else []
        return values[-1:] in (["1"], ["true"], ["yes"])
