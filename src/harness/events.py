"""The results of tasks, and the other events of a run.

The engine makes a `Result` of each task's `Outcome`. Each `Reporter` receives the results as a stream of
`Event`s.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from harness.model import Case, InnerTest, Status


class Cause(NamedTuple):
    """Where and why a task, or one of its inner tests, failed."""

    # The inner test's name, or empty for the task as a whole.
    test: str
    # One line.
    summary: str
    # The output from the line that tells of the failure.
    text: str = ""
    # The place that the output names, or else the task's place in its manifest.
    file: str = ""
    line: int = 0


class Evidence(NamedTuple):
    """A file that is published with a failure."""

    label: str
    # What the output calls it: a path, or `PATH:LINE` for an excerpt of a source file.
    original: str
    # The path of the copy, among the logs. It is empty if the file was too large.
    copy: str


class Result(NamedTuple):
    """The final result of a task, whether it ran, was cached, or was skipped or blocked.

    A shard's report stores these fields under their names.
    """

    case: Case
    status: Status
    message: str = ""
    # An earlier pass was reused.
    cached: bool = False
    # Why it ran. Empty if it did not.
    reason: str = ""
    seconds: float = 0.0
    # The path of its log.
    log: str = ""
    tests: tuple[InnerTest, ...] = ()
    # Pairs of label and path.
    attachments: tuple[tuple[str, str], ...] = ()
    # The end of the log, where the message alone does not explain a failure.
    excerpt: str = ""
    # The path of the stored copy of its log and attachments, for the report page. Empty if it has none.
    details: str = ""
    # The digests of its coverage data.
    coverage: Sequence[str] = ()
    # As in `Outcome`.
    is_complete: bool = False
    unmatched: Sequence[str] = ()
    is_broken: bool = False
    # These two are filled in if it ran and failed, or was flaky.
    causes: Sequence[Cause] = ()
    evidence: Sequence[Evidence] = ()
    # For the history: when it ended, as from `time.time_ns`, or 0 if this run does not count; how often it
    # ran under --repeat; and whether it had failed last time with just the same inputs.
    ended_ns: int = 0
    runs: int = 1
    repeats_failed_inputs: bool = False


class CoverageSummary(NamedTuple):
    """What a run with --cov says of its coverage."""

    # The line and branch coverage, as text. Empty if no report was written.
    totals: str
    # Why the coverage fails the run. Empty if it does not.
    failure: str
    # Each says which counts are missing from the figures, and why.
    warnings: Sequence[str] = ()
    # Under --cov-diff: the coverage of the changed lines as text, and for each file the first and last number
    # of each stretch of them that did not run.
    changed: str = ""
    missed: Sequence[tuple[str, Sequence[tuple[int, int]]]] = ()


class RerunCommand(NamedTuple):
    """The parts of a run's command line from which a command to rerun one task is made."""

    program: Sequence[str] = ("harness", "run")
    selectors: Sequence[str] = ()
    # --cov and the params, with secrets masked.
    options: Sequence[str] = ()

    def for_result(self, result: Result) -> str:
        """Return the command that reruns a failed task, or just its inner test if only one failed."""
        import shlex

        case = result.case
        # A configured build makes the targets that the selection needs, so only that selection repeats it.
        selectors = self.selectors if case.is_configured else [case.id]
        failed = [test.name for test in result.tests if test.status == "failed"]
        if len(failed) == 1 and result.is_complete:
            selectors = [f"{case.id}::{failed[0]}"]
        return shlex.join([*self.program, *selectors, "-v", *self.options])


class TaskStarted(NamedTuple):
    """The event that a task has started to run. A cache hit has only a `Result`."""

    case: Case


class RunEnded(NamedTuple):
    """The last event of a run."""

    seconds: float
    coverage: CoverageSummary | None = None
    # The reasons for the run to fail that show in no task's status.
    problems: Sequence[str] = ()


Event = TaskStarted | Result | RunEnded
# Is called with each event of a run, in order.
Reporter = Callable[[Event], None]
