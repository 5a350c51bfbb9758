"""One run of a plan: takes each task to its verdict, remembers it, and tells the reporters."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from harness.cache.journal import Journal, Record
from harness.cache.storage import remove_tree
from harness.engine.options import Options
from harness.engine.plan import Plan
from harness.engine.scheduler import schedule
from harness.engine.triage import Triage, Work
from harness.engine.workspace import Workspace
from harness.layout import SCRATCH
from harness.model import CoverageSummary, Ended, Event, Result, Started, Status

if TYPE_CHECKING:
    from harness.engine.verdicts import Verdicts


class Execution:
    """Implements `scheduler.Steps`. The caller holds the project's lock."""

    def __init__(
        self,
        workspace: Workspace,
        plan: Plan,
        journal: Journal,
        options: Options,
        reporters: Sequence[Callable[[Event], None]],
    ) -> None:
        self.results: dict[str, Result] = {}
        self.interrupted = False
        self._workspace = workspace
        self._plan = plan
        self._journal = journal
        self._options = options
        self._reporters = reporters
        self._triage = Triage(workspace, plan, journal, options)
        self._verdicts: Verdicts | None = None
        self._cut_off_by = ""
        self._work: dict[str, Work] = {}
        self._reached: dict[str, tuple[Result, Record]] = {}

    def run(self) -> None:
        with self._catching_signals():
            schedule(self._plan, self, self._options.jobs)

    def end(self, coverage: CoverageSummary | None = None) -> None:
        self._tell(Ended((time.time_ns() - self._workspace.opened_ns) / 1e9, coverage))

    def settle(self, name: str) -> bool:
        case = self._plan.tasks[name]
        found = self._triage.examine(case, self.results)
        if isinstance(found, Work) and not self._cut_off_by:
            self._work[name] = found
            return False
        self._publish(Result(case, Status.NOT_RUN, self._cut_off_by) if isinstance(found, Work) else found)
        return True

    def begin(self, name: str) -> None:
        if self._verdicts is None:
            from harness.engine.attempts import Attempts
            from harness.engine.verdicts import Verdicts

            with suppress(OSError):
                remove_tree(f"{self._workspace.root}/{SCRATCH}")
            attempts = Attempts(self._workspace, self._plan, self._triage.keys, self._options)
            self._verdicts = Verdicts(self._workspace, self._triage.keys, attempts, self._options)
        self._tell(Started(self._plan.tasks[name]))

    def perform(self, name: str) -> None:
        assert self._verdicts is not None
        work = self._work.pop(name)
        if self._cut_off_by:
            self._reached[name] = Result(work.case, Status.NOT_RUN, self._cut_off_by), work.record
        else:
            self._reached[name] = self._verdicts.reach(work)

    def finish(self, name: str) -> None:
        result, record = self._reached.pop(name)
        self._journal.put(result.case.slot, record)
        if name in self._plan.orders and result.status in (Status.PASSED, Status.FAILED):
            from harness.engine.generated import note_generated

            note_generated(self._plan, result.case, self._journal, self._workspace.snapshots)
        self._triage.keys.expire()
        self._publish(result)

    def _publish(self, result: Result) -> None:
        self.results[result.case.id] = result
        if self._options.stop_at_failure and result.status.fails_run:
            self._cut_off_by = self._cut_off_by or "cut off by -x"
        self._tell(result)

    def _tell(self, event: Event) -> None:
        for reporter in self._reporters:
            reporter(event)

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """The first signal stops the cases and lets the reports be written. A second one acts as usual."""
        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        usual = {number: signal.getsignal(number) for number in numbers}
        if usual[signal.SIGHUP] == signal.SIG_IGN:  # Under nohup.
            del usual[signal.SIGHUP]

        def restore() -> None:
            for number, handler in usual.items():
                signal.signal(number, handler)

        def interrupt(*_: object) -> None:
            restore()
            self.interrupted = True
            self._cut_off_by = "interrupted"
            if self._verdicts:
                self._workspace.pool.interrupt()

        for number in usual:
            signal.signal(number, interrupt)
        try:
            yield
        finally:
            restore()
