"""Keeps what `--failed` is to run: each task that has been run, and is not known to have ended well since.

The file has lines of JSON objects, each of which updates those before it. A task's value lists its failed
tests, is empty if all of it is to run again, and is null once it has ended well. The first line names every
task, so a run that is killed leaves those that it had not finished.
"""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from harness.layout import STATE
from harness.model import Ended, Event, Result
from harness.storage import write_atomically

_FAILURES = f"{STATE}/failures"


def load_failures(root: str) -> Mapping[str, Sequence[str]] | None:
    """Return the failed tests of each task that is to run again, or None if that is not on record."""
    try:
        with open(f"{root}/{_FAILURES}", "rb") as file:
            failures = dict(json.loads(file.readline()))
            for line in file:
                with suppress(ValueError, TypeError):
                    failures.update(json.loads(line))
    except (OSError, ValueError, TypeError):
        return None
    return {name: tests for name, tests in failures.items() if tests is not None}


class FailureLog:
    """A reporter for a run of these tasks. It `is_partial` if it may run only a part of each."""

    def __init__(self, root: str, ids: Iterable[str], is_partial: bool = False) -> None:
        self._path, self._is_partial = f"{root}/{_FAILURES}", is_partial
        self._earlier, self._pending = load_failures(root) or {}, dict.fromkeys(ids, ())
        self._failures = {**self._earlier, **self._pending}
        self._save()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Ended):
            self._save()
        elif isinstance(event, Result) and (name := event.case.id) in self._pending:
            if (left := self._tests_to_rerun(event)) is None:
                del self._failures[name]
            else:
                self._failures[name] = left
            if event.reason:  # One that did not run costs nothing to select again.
                with suppress(OSError), open(self._path, "r+b") as file:
                    file.seek(0, os.SEEK_END)
                    file.write(_line({name: self._failures.get(name)}))

    def _tests_to_rerun(self, result: Result) -> Sequence[str] | None:
        failed = [test.name for test in result.tests if test.status == "failed" and result.status.fails_run]
        if result.status.fails_run and not (failed and result.is_complete):
            return ()
        earlier = self._earlier.get(result.case.id) if self._is_partial or result.case.part else None
        if earlier is not None and not earlier:
            return ()
        ran = {test.name for test in result.tests}
        return [*failed, *(name for name in earlier or () if name not in ran)] or None

    def _save(self) -> None:
        write_atomically(self._path, _line(self._failures))


def _line(failures: Mapping[str, Sequence[str] | None]) -> bytes:
    return f"{json.dumps(failures)}\n".encode()
