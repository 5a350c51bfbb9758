"""Runs a GoogleTest program, and judges its tests by its exit status and its report together."""

import os
import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from harness.kinds.gtest.output import Progress
from harness.kinds.inner.junit import testcases_in
from harness.kinds.inner.runner import Item, RunnerError, Verdict
from harness.kinds.inner.running import take_keywords
from harness.kinds.inner.tally import Tally
from harness.layout import relative
from harness.model import Case, Outcome
from harness.process.job import JobContext, Program, signal_name
from harness.process.launcher import Aborted

_LISTED = re.compile(r"^(?:(\S+\.)|  (\S+))(?:  #.*)?$", re.MULTILINE)
# Linux takes no longer argument than 128 KB.
_MAX_FILTER = 100_000
# So many runs may end with no test to blame before the rest are given up.
_MAX_BLIND_RUNS = 40
_OUTSIDE = "(outside any test)"


class _Stopped(RunnerError):
    """The program ended before it had written its report. `is_blamed` on a test, which has its verdict."""

    is_blamed = False


class GTestProgram:
    def __init__(self, case: Case, context: JobContext, command: Sequence[str]) -> None:
        self._case, self._context, self._command = case, context, command

    def list_tests(self) -> list[str]:
        status, output, errors = self._start(["--gtest_list_tests"], capture=True)
        if status:
            ending = os.fsdecode(output + errors)[-2000:]
            raise RunnerError(f"it could not list its tests: {_ending(status)}\n{ending}", max(0, -status))
        names, suite = [], ""
        for found in _LISTED.finditer(os.fsdecode(output).replace("\r", "")):
            suite = found[1] or suite
            names += [suite + found[2]] if suite and found[2] else []
        return list(dict.fromkeys(names))

    def run_alone(self, name: str) -> Verdict:
        verdicts: list[Verdict] = []
        try:
            for verdict in self._run([name]):
                verdicts.append(verdict)
        except RunnerError as error:
            output = "\n".join(each.output for each in verdicts)
            account = output if str(error) in output else f"{output}\n{error}"
            return Verdict(name, "failed", account, True, signal=error.signal)
        if failures := [each.output for each in verdicts if each.status == "failed"]:
            return Verdict(name, "failed", "\n".join(failures))
        return next((each for each in verdicts if each.name == name), Verdict(name, "skipped"))

    def run_together(self, advice: str) -> Outcome:
        """The tests share a process, as they are written to, so the case is remembered as a whole."""
        tally = Tally(self._case, self._context, advice)
        tally.has_run, keywords = True, take_keywords(self._context)
        with tally.guarded():
            if not (self._case.part or keywords):
                self._run_through(None, tally)
            elif chosen := tally.choose(list(map(Item, self.list_tests())), keywords):
                self._run_through([test.name for test in chosen], tally)
        tally.is_complete = _OUTSIDE not in tally.verdicts
        return tally.outcome()

    def _run_through(self, names: Sequence[str] | None, tally: Tally) -> None:
        """After a crash, go on with the tests that are left. Halve them if none can be blamed."""
        batches, blind_runs = [names], 0
        while batches:
            batch = batches.pop()
            if batch and len(batch) > 1 and sum(map(len, batch)) + len(batch) > _MAX_FILTER:
                batches += _halves(batch)
                continue
            try:
                for verdict in self._run(batch):
                    tally.add(verdict)
            except _Stopped as stop:
                if not stop.is_blamed:
                    tally.error, blind_runs = tally.error or stop, blind_runs + 1
                left = [name for name in batch or self.list_tests() if name not in tally.verdicts]
                if blind_runs > _MAX_BLIND_RUNS or (not stop.is_blamed and len(left) == 1):
                    for name in left:
                        tally.add(Verdict(name, "failed", f"It did not get to run: {stop}", True))
                elif left:
                    batches += [left] if stop.is_blamed else _halves(left)

    def _run(self, names: Sequence[str] | None) -> Iterator[Verdict]:
        # Under a name that is new for each run, so no earlier report can pass for this one.
        report, progress = self._context.scratch / f"gtest-{os.urandom(4).hex()}.xml", Progress()
        chosen = [f"--gtest_filter={':'.join(names)}"] if names else []
        try:
            status = self._start([*chosen, f"--gtest_output=xml:{report}"], progress=progress)[0]
        except Aborted:
            yield from progress.verdicts
            raise
        if (testcases := testcases_in(report)) is not None:
            yield from (verdicts := list(map(_verdict, testcases)))
            if status < 0 or (status and all(each.status != "failed" for each in verdicts)):
                raise RunnerError(f"{_ending(status)} after its last test", max(0, -status))
            return
        yield from progress.verdicts
        if (
            not progress.running
            and self._case.settings.get("wrapper")
            and progress.has_ended
            and status in (0, 1)
        ):
            # On a board, it cannot write its report here.
            if status and all(each.status != "failed" for each in progress.verdicts):
                raise RunnerError("exit status 1, though no test failed")
            return
        stop = _Stopped(f"{_ending(status)} before it had written its report", max(0, -status))
        if progress.running:
            stop.is_blamed = True
            yield Verdict(
                progress.running, "failed", f"{progress.output}\n({stop})", True, signal=stop.signal
            )
        raise stop

    def _start(
        self, arguments: Sequence[str], capture: bool = False, progress: Progress | None = None
    ) -> tuple[int, bytes, bytes]:
        context = self._context
        command = [*self._command, *context.arguments, *arguments]
        program = Program(
            command, context.environment, capture, capture, listener=progress.feed if progress else None
        )
        try:
            return context.run(program)
        except OSError as error:
            name = relative(context.job.root, command[0])
            raise RunnerError(f"cannot start {name}: {error.strerror}") from None


def _halves(names: Sequence[str]) -> list[Sequence[str]]:
    """The first comes last, to be popped first."""
    return [names[len(names) // 2 :], names[: len(names) // 2]]


def _ending(status: int) -> str:
    return f"it died of {signal_name(-status)}" if status < 0 else f"exit status {status}"


def _verdict(testcase: Element) -> Verdict:
    # A failure outside any test, as in SetUpTestSuite, has no name.
    name = ".".join(filter(None, (testcase.get("classname"), testcase.get("name")))) or _OUTSIDE
    if failures := [failure.text or "" for failure in testcase.iter("failure")]:
        return Verdict(name, "failed", "\n".join(failures))
    # When a global Environment skips or fails, each test is `completed`, and never got a start time.
    has_started = not testcase.get("timestamp", "").startswith(("1970-01-01", "1969-12-31"))
    has_run = testcase.get("status") == "run" and testcase.get("result", "completed") == "completed"
    return Verdict(name, "passed" if has_run and has_started else "skipped")
