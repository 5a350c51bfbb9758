"""Runs one pytest session, and gathers what its plug-in reported.

`harness_hooks.pytest.plugin` is the other side, and describes the request and the reports.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from harness.kinds.inner.hooks import HookedCall
from harness.kinds.inner.items import Launch, Verdict
from harness.kinds.pytest.leaks import Leak
from harness.model import TestStatus
from harness.process.job import JobContext, signal_name
from harness_hooks.channel import LISTING

_PLUGIN = ("-p", "harness_hooks.pytest.plugin")
# From the worst to the best. A test's set-up, call and teardown may each report a status.
_SEVERITY: tuple[TestStatus, ...] = ("failed", "xfailed", "skipped", "passed")
_MAX_TRACEBACK_LINES = 20


def launch(context: JobContext, command: Sequence[str], name: str) -> Launch:
    """Return how `harness exec` starts a session for one test, with no xdist and no capture of output."""
    call = _make_call(context, f"{context.scratch}/tmp", {}, (), [name], ())
    has_xdist = find_spec("xdist") and "PYTEST_DISABLE_PLUGIN_AUTOLOAD" not in context.environment
    no_xdist = ["-n0"] if has_xdist else []
    return Launch([*command, *_PLUGIN, *no_xdist, "-s"], env=call.variables)


def _make_call(
    context: JobContext,
    temporary: str,
    cached: Mapping[str, object],
    leaking: Sequence[str],
    names: Sequence[str],
    done: Collection[str],
) -> HookedCall:
    """Write the plug-in's request, and return the call that uses it."""
    case = context.job.case
    # The idle workers are only counted, for `-n auto`. They are not held while the session runs.
    with context.workers.borrowed(context.jobs - 1) as idle:
        return HookedCall(
            context,
            cached=cached,
            leaking=leaking,
            names=names,
            shard=case.shard and [case.id, *case.shard],
            done=list(done),
            workers=1 + idle,
            cache_dir=f"{temporary}/.pytest_cache",
        )


class Session:
    """One pytest process, and what it reported. `run` fills the attributes in.

    `temporary` is its TMPDIR. `cached`, `leaking` and `done` are as in the plug-in's request.
    """

    def __init__(
        self,
        context: JobContext,
        temporary: str,
        cached: Mapping[str, object],
        leaking: Sequence[str],
        done: Collection[str],
    ) -> None:
        self.context, self.temporary = context, temporary
        self._call = _make_call(context, temporary, cached, leaking, context.job.case.tests, done)
        self.status = 0
        # Whether pytest got as far as the end of its session.
        self.has_ended = False
        # For each file that was collected, its definition and the node ids that were to run.
        self.definitions: dict[str, str] = {}
        self.selected: dict[str, list[str]] = {}
        # The files that were deselected as cache hits.
        self.cached_files: set[str] = set()
        # The implicit imports of each file whose tests have run.
        self.implicit_imports: dict[str, set[str]] = {}
        # The files that have tests, in the order of those tests, and the leaks of each file that ran.
        self.order: Sequence[str] = ()
        self.leaks: dict[str, list[Leak]] = {}
        # For each file, the collectors that were skipped or failed, by node id.
        self.collection_verdicts: dict[str, dict[str, Verdict]] = defaultdict(dict)
        # The entries of `Case.tests` that selected a test.
        self.matched: set[str] = set()
        # For each owner, those that it uses, each with the number of the report that first said so.
        self.uses: dict[str, dict[str, int]] = defaultdict(dict)
        # For each file, the number of the report that its tests had finished.
        self.ends: dict[str, int] = {}
        # The modules that each owner searched for, as `DIRECTORY/MODULE`.
        self.lookups: dict[str, set[str]] = defaultdict(set)
        # The real directories on `sys.path`, and its entries that are no directories.
        self.searched: set[str] = set()
        self.absent: set[str] = set()
        self._collecting = LISTING
        # By node id. A test may run more than once.
        self._started: Counter[str] = Counter()
        self._finished: Counter[str] = Counter()
        self._seconds: dict[str, float] = {}
        # For each node id, the output that goes with each status that it reported.
        self._outcomes: dict[str, dict[str, str]] = defaultdict(dict)

    @property
    def output(self) -> str:
        """The end of what pytest printed."""
        return self._call.output

    @property
    def running(self) -> list[str]:
        """The node ids of the tests that started and did not finish."""
        return list(self._started - self._finished)

    def run(self, command: Sequence[str]) -> None:
        """Run pytest, and read its reports even if it times out or is interrupted."""
        try:
            self.status = self._call.run([*command, *_PLUGIN], env={"TMPDIR": self.temporary})
        finally:
            for number, report in enumerate(self._call.reports()):
                self._handle_report(number, *report)

    def file_verdicts(self, name: str) -> Iterator[Verdict]:
        """Yield the verdicts of a file's failed or skipped collectors, and of its finished tests."""
        yield from self.collection_verdicts[name].values()
        for test in self.selected.get(name, ()):
            outcomes = self._outcomes[test]
            status = next((each for each in _SEVERITY if each in outcomes), None)
            if status == "passed" and "rerun" in outcomes and self._finished[test]:
                yield Verdict(test, "flaky", outcomes["rerun"], seconds=self._seconds[test])
            elif status and self._finished[test]:
                yield Verdict(test, status, outcomes[status], seconds=self._seconds[test])

    def has_finished(self, name: str) -> bool:
        """Return whether each of the file's selected tests has a verdict, and its end was reported."""
        selected = self.selected[name]
        has_verdicts = all(
            self._outcomes[test].keys() - {"rerun"} and self._finished[test] >= count
            for test, count in Counter(selected).items()
        )
        return has_verdicts and (not selected or name in self.implicit_imports)

    def crash_verdicts(self) -> dict[str, Verdict]:
        """Return a failure for each test that the session died in, or for the file that it was collecting.

        The keys are as `done` takes them. There are none if the session reached its end, or died elsewhere.
        """
        if self.has_ended:
            return {}
        start = self.output.rfind("Fatal Python error")
        trace = "\n".join(self.output[start:].splitlines()[:_MAX_TRACEBACK_LINES]) if start >= 0 else ""
        ending = (
            f"died of {signal_name(-self.status)}" if self.status < 0 else f"exited with status {self.status}"
        )
        names = self.running or ([] if self._collecting == LISTING else [self._collecting])
        message = f"{trace}\npytest {ending} here, before it had run every test"
        signal = max(0, -self.status)
        return {name: Verdict(name, "failed", message, broken=True, signal=signal) for name in names}

    def _handle_report(self, number: int, tag: str, name: str = "", *fields: Any) -> None:
        """Apply one report. `number` is its position among the reports, which serves as a clock."""
        report: tuple[Any, ...] = tag, *fields
        match report:
            case "uses", used:
                self.uses[name].setdefault(used, number)
            case "lookup", path:
                self.lookups[name].add(path)
            case "outcome", status, output:
                self._outcomes[name][status] = f"{self._outcomes[name].get(status, '')}\n{output}".strip()
            case "order", order:
                self.order = order
            case "file_finished", implicit_imports, leaks:
                self.leaks.setdefault(name, []).extend(map(Leak._make, leaks))
                self.ends[name] = number
                self.implicit_imports.setdefault(name, set()).update(implicit_imports)
            case "file", definition, is_cached, selected:
                if is_cached:
                    self.cached_files.add(name)
                self.definitions[name], self.selected[name] = definition, list(selected)
            case "uncollected", node, status, output:
                self.collection_verdicts[name][node] = Verdict(
                    node, status, output, broken=status == "failed"
                )
            case ("started",):
                self._started[name] += 1
            case "finished", seconds:
                self._seconds[name] = seconds
                self._finished[name] += 1
            case ("collecting",):
                self._collecting = name
            case ("ended",):
                self.has_ended = True
            case _:
                {"matched": self.matched, "absent": self.absent, "searched": self.searched}[tag].add(name)
