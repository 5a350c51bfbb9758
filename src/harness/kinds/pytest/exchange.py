"""What the harness asks of the tests' Python, and what it hears back, as JSON files in one folder."""

import json
import os
from typing import Any, NamedTuple

# The name of the session that finds the files. It also runs any test that belongs to no file.
SEARCH = ""
_NO_TESTS_COLLECTED = 5


class Request(NamedTuple):
    root: str
    # Where each session makes its `TMPDIR`.
    scratch: str
    paths: list[str]
    arguments: list[str]
    # For each file whose pass still holds, the `setup` that it passed under.
    remembered: dict[str, str]
    # Under --cov, the folder that each session's own goes in.
    coverage: str


class Report(NamedTuple):
    """One session's account of itself."""

    # pytest reached its end, and every test that it collected has a status.
    complete: bool = False
    # pytest wants no more tests to be run, as after a failure under `-x`.
    stopped: bool = False
    # Something failed for want of a module or an attribute, which another file's imports may supply.
    lacked_a_name: bool = False
    # A digest of which root folder, settings file and conftest.py files were in force.
    setup: str = ""
    files: tuple[str, ...] = ()
    tests: tuple[tuple[str, str], ...] = ()
    seen: tuple[tuple[Any, ...], ...] = ()
    # A path that changed under the session; something that it did which cannot be watched.
    unsteady: str = ""
    unwatched: str = ""


class Session(NamedTuple):
    """A pytest process that has ended. A negative status is the signal that it died of."""

    name: str
    status: int
    output: str
    report: Report

    @property
    def passed(self) -> bool:
        """A file may well hold no test, or none that `-k` selects. It is the case that needs one."""
        statuses = {status for _, status in self.report.tests}
        expected = (0,) if "passed" in statuses else (0, _NO_TESTS_COLLECTED)
        return self.report.complete and self.status in expected and "failed" not in statuses


def write(path: str, value: tuple[Any, ...]) -> None:
    with open(f"{path}.part", "w") as file:
        json.dump(value, file)
    os.replace(f"{path}.part", path)


def read(path: str) -> Any:
    """The fields that were written, or none."""
    try:
        with open(path) as file:
            return json.load(file)
    except FileNotFoundError:
        return []


def session_path(folder: str, number: int) -> str:
    return f"{folder}/session-{number}.json"


def read_sessions(folder: str) -> list[Session]:
    sessions: list[Session] = []
    while fields := read(session_path(folder, len(sessions))):
        name, status, output, report = fields
        sessions.append(Session(name, status, output, Report(*report)))
    return sessions
