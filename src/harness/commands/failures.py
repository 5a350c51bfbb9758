"""Keeps what `--failed` is to run: each task of the last run that is not known to have ended well.

The file has lines of JSON objects, each of which updates those before it. A task's value lists its failed
tests, is empty if all of it is to run again, and is null once it has ended well. The first line names every
task, so a run that is killed leaves those that it had not finished.
"""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from harness.cache.storage import write_atomically
from harness.layout import STATE
from harness.model import Ended, Event, Result

_FAILURES = f"{STATE}/failures"


def last_failures(root: str) -> Mapping[str, Sequence[str]] | None:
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
    """A reporter for a run of the tasks with these ids."""

    def __init__(self, root: str, ids: Iterable[str]) -> None:
        self._path = f"{root}/{_FAILURES}"
        self._failures: dict[str, Sequence[str]] = dict.fromkeys(ids, ())
        self._save()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Ended):
            self._save()
        elif isinstance(event, Result) and (name := event.case.id) in self._failures:
            if event.status.fails_run:
                tests = event.tests if event.is_complete else ()
                self._failures[name] = [test.name for test in tests if test.status == "failed"]
            else:
                del self._failures[name]
            if event.reason:  # One that did not run costs nothing to select again.
                with suppress(OSError), open(self._path, "r+b") as file:
                    file.seek(0, os.SEEK_END)
                    file.write(_line({name: self._failures.get(name)}))

    def _save(self) -> None:
        write_atomically(self._path, _line(self._failures))


def _line(failures: Mapping[str, Sequence[str] | None]) -> bytes:
    return f"{json.dumps(failures)}\n".encode()
