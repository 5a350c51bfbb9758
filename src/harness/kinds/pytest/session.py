"""Runs one pytest session, and reads what its plug-in reported. `harness_hooks.pytest` is the other side."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from harness.kinds.inner.hooked import HookedCall
from harness.kinds.inner.runner import Launch, Verdict
from harness.kinds.pytest.leaks import Leak
from harness.model import TestStatus
from harness.process.job import JobContext, signal_name
from harness_hooks.channel import LISTING

_PLUGIN = ("-p", "harness_hooks.pytest.plugin")
_SEVERITY: tuple[TestStatus, ...] = ("failed", "skipped", "passed")
_CRASH_LINES = 20


def launch(context: JobContext, command: Sequence[str], name: str) -> Launch:
    """Return a session that runs one test in its own process, with its output on the terminal."""
    call = _call(context, f"{context.scratch}/tmp", {}, (), [name], ())
    alone = (
        ["-n0"] if find_spec("xdist") and "PYTEST_DISABLE_PLUGIN_AUTOLOAD" not in context.environment else []
    )
    return Launch([*command, *_PLUGIN, *alone, "-s"], env=call.variables)


def _call(
    context: JobContext,
    temporary: str,
    remembered: Mapping[str, object],
    leaking: Sequence[str],
    names: Sequence[str],
    done: Collection[str],
) -> HookedCall:
    case = context.job.case
    with context.workers.borrowed(context.jobs - 1) as idle:
        return HookedCall(
            context,
            remembered=remembered,
            leaking=leaking,
            names=names,
            shard=case.shard and [case.id, *case.shard],
            done=list(done),
            workers=1 + idle,
            cache=f"{temporary}/.pytest_cache",
        )


class Session:
    """`remembered`, `leaking` and `done` are as in the plug-in's request. Files go by their paths."""

    def __init__(
        self,
        context: JobContext,
        temporary: str,
        remembered: Mapping[str, object],
        leaking: Sequence[str],
        done: Collection[str],
    ) -> None:
        self.context, self.temporary = context, temporary
        self._call = _call(context, temporary, remembered, leaking, context.job.case.tests, done)
        self.status = 0
        self.has_ended = False
        # For each file that was collected, its definition and the node ids that were to run.
        self.definitions: dict[str, str] = {}
        self.chosen: dict[str, list[str]] = {}
        # The files whose passes hold, and for each file that was run, the modules that it borrowed.
        self.holding: set[str] = set()
        self.borrowed: dict[str, set[str]] = {}
        # The files that have tests, in the order of those, and what each that ran has left changed.
        self.order: Sequence[str] = ()
        self.leaks: dict[str, list[Leak]] = {}
        # The collectors of each file that were skipped or failed.
        self.uncollected: dict[str, dict[str, Verdict]] = defaultdict(dict)
        self.matched: set[str] = set()
        # For each owner, those that it uses, each with the number of the report that first said so.
        self.uses: dict[str, dict[str, int]] = defaultdict(dict)
        # The number of the report that each file's tests were over.
        self.ends: dict[str, int] = {}
        # Each owner's look-ups of `DIRECTORY/MODULE`.
        self.lookups: dict[str, set[str]] = defaultdict(set)
        # The real directories on `sys.path`, and its entries that are no directories.
        self.searched: set[str] = set()
        self.absent: set[str] = set()
        self._collecting = LISTING
        self._started: Counter[str] = Counter()
        self._finished: Counter[str] = Counter()
        self._outcomes: dict[str, dict[str, str]] = defaultdict(dict)

    @property
    def output(self) -> str:
        return self._call.output

    @property
    def running(self) -> list[str]:
        """The node ids of the tests that started and did not finish."""
        return list(self._started - self._finished)

    def run(self, command: Sequence[str]) -> None:
        try:
            self.status = self._call.run([*command, *_PLUGIN], env={"TMPDIR": self.temporary})
        finally:
            for number, report in enumerate(self._call.reports()):
                self._take(number, *report)

    def verdicts_of(self, name: str) -> Iterator[Verdict]:
        """Yield the verdicts on the tests of a file that have one."""
        yield from self.uncollected[name].values()
        for test in self.chosen.get(name, ()):
            outcomes = self._outcomes[test]
            if status := self._finished[test] and next(
                (each for each in _SEVERITY if each in outcomes), None
            ):
                yield Verdict(test, status, outcomes[status])

    def has_finished(self, name: str) -> bool:
        """Whether each of the file's tests that was to run has a verdict."""
        chosen = self.chosen[name]
        is_judged = all(
            self._outcomes[test] and self._finished[test] >= count for test, count in Counter(chosen).items()
        )
        return is_judged and (not chosen or name in self.borrowed)

    def casualties(self) -> dict[str, Verdict]:
        """Return the tests, or the file being collected, that the session died in, by their `done` names."""
        if self.has_ended:
            return {}
        start = self.output.rfind("Fatal Python error")
        trace = "\n".join(self.output[start:].splitlines()[:_CRASH_LINES]) if start >= 0 else ""
        ending = (
            f"died of {signal_name(-self.status)}" if self.status < 0 else f"exited with status {self.status}"
        )
        names = self.running or [self._collecting] * (self._collecting != LISTING)
        account = f"{trace}\npytest {ending} here, before it had run every test"
        return {name: Verdict(name, "failed", account, True, signal=max(0, -self.status)) for name in names}

    def _take(self, number: int, sort: str, name: str = "", *fields: Any) -> None:
        report: tuple[Any, ...] = sort, *fields
        match report:
            case "uses", used:
                self.uses[name].setdefault(used, number)
            case "lookup", path:
                self.lookups[name].add(path)
            case "outcome", status, output:
                self._outcomes[name][status] = f"{self._outcomes[name].get(status, '')}\n{output}".strip()
            case "order", order:
                self.order = order
            case "left", borrowed, leaks:
                self.leaks.setdefault(name, []).extend(map(Leak._make, leaks))
                self.ends[name] = number
                self.borrowed.setdefault(name, set()).update(borrowed)
            case "file", definition, holds, chosen:
                self.holding.update([name] if holds else ())
                self.definitions[name], self.chosen[name] = definition, list(chosen)
            case "uncollected", node, status, output:
                failed = Verdict(node, "failed", output, broken=True)
                self.uncollected[name][node] = failed if status == "failed" else Verdict(node, "skipped")
            case ("started",):
                self._started[name] += 1
            case ("finished",):
                self._finished[name] += 1
            case ("collecting",):
                self._collecting = name
            case ("ended",):
                self.has_ended = True
            case _:
                {"matched": self.matched, "absent": self.absent, "searched": self.searched}[sort].add(name)
