"""Records what `--failed` selects: each task that was to run and is not known to have succeeded since.

`build/harness/failures` has one JSON object on each line, which maps task ids to values and overrides the
lines before it. A value lists the task's failed inner tests, is empty if the whole task is to run again, and
is null once it has succeeded. The first line names every task of the run, so a run that is killed leaves
those that it had not finished.

The file has no version. A damaged later line is skipped. If the file is missing or its first line is damaged,
`--failed` selects everything.
"""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from harness.events import Event, Result, RunEnded
from harness.layout import STATE
from harness.model import Status
from harness.storage import write_atomically

_FAILURES = f"{STATE}/failures"


def load_failures(root: str) -> Mapping[str, Sequence[str]] | None:
    """Return the failed inner tests of each task that is to run again, or None if there is no record."""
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
    """The reporter that keeps the file up to date during a run of the tasks `ids`.

    `is_partial` says that the run may do only a part of each task, so that a pass does not clear a failure.
    """

    def __init__(self, root: str, ids: Iterable[str], is_partial: bool = False) -> None:
        self._path, self._is_partial = f"{root}/{_FAILURES}", is_partial
        self._earlier, self._pending = load_failures(root) or {}, dict.fromkeys(ids, ())
        self._failures = {**self._earlier, **self._pending}
        self._save()

    def __call__(self, event: Event) -> None:
        if isinstance(event, RunEnded):
            self._save()
        elif isinstance(event, Result) and (name := event.case.id) in self._pending:
            if (left := self._tests_to_rerun(event)) is None:
                del self._failures[name]
            else:
                self._failures[name] = left
            if event.reason:  # A task that did not run costs nothing to select again.
                with suppress(OSError):
                    descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
                    try:
                        os.write(descriptor, _line({name: self._failures.get(name)}))
                    finally:
                        os.close(descriptor)

    def _tests_to_rerun(self, result: Result) -> Sequence[str] | None:
        """Return a task's new value in the file: the tests to rerun, () for the whole task, or None."""
        if result.status is Status.PASSED and result.case.id not in self._earlier:
            return None
        failed = [test.name for test in result.tests if test.status == "failed" and result.status.fails_run]
        if result.status.fails_run and not (failed and result.is_complete):
            return ()
        # After a partial run, the earlier failures that it did not repeat still stand.
        earlier = self._earlier.get(result.case.id) if self._is_partial or result.case.test_subset else None
        if earlier is not None and not earlier:
            return ()
        ran = {test.name for test in result.tests}
        return [*failed, *(name for name in earlier or () if name not in ran)] or None

    def _save(self) -> None:
        write_atomically(self._path, _line(self._failures))


def _line(failures: Mapping[str, Sequence[str] | None]) -> bytes:
    return f"{json.dumps(failures)}\n".encode()
