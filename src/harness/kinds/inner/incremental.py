"""Runs the stale inner tests of a `Runner`, and caches each new pass on its own.

The tests are listed, selected, compared with the cache, and run in groups that `needs` ties together. After
each call of the runner, its accesses are divided among its tests and become their dependencies.

Each cache entry is an `InnerResult`. Its value is:

- for `LISTING`: `[project root, [fields of each Item]]`, or None if that would hold a private value;
- for a test's name: `[digest of its definition, [`cached_fields` of a verdict]]`, with the tests that it
  needs included.

The entries are stored under the case's key, which covers the harness's code, so they need no version.
"""

import math
import os
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from contextvars import copy_context
from os.path import realpath
from typing import Protocol

from harness.deps.attribution import Attribution, Command
from harness.deps.digests import digest_data
from harness.deps.observer.trace import UNOBSERVED
from harness.kinds.inner.items import Item, RunnerError, Verdict, group_by_needs, to_items
from harness.kinds.inner.verdicts import VerdictCollector, cached_fields
from harness.layout import relative
from harness.masking import Masks
from harness.model import Case, Context, Dependency, Outcome
from harness.process.job import JobContext
from harness_hooks.channel import COMMON, LISTING

# While other tasks hold some of the workers, the first batch has this many tests for each worker that it got.
_FIRST_BATCH_PER_WORKER = 4
# Why a listing that started no program is not cached: the observer cannot see what the kind itself reads.
_LISTED_IN_PROCESS = "its kind lists the tests by itself"


class InnerTestKind(Protocol):
    """The members of `Runner` that this module uses. `Runner` imports this module, and documents them."""

    advice: str

    def list_tests(self, case: Case, context: Context) -> Iterable[Item | str]: ...
    def run_tests(self, case: Case, context: Context, tests: Sequence[Item]) -> Iterable[Verdict]: ...
    def runs_batches(self, case: Case) -> bool: ...


def run_inner_tests(kind: InnerTestKind, case: Case, context: JobContext) -> Outcome:
    """Run the case's selected tests that are stale, and return the outcome of all the selected ones."""
    collector = VerdictCollector(case, context, kind.advice)
    with collector.catching_errors():
        _IncrementalRun(kind, case, context, collector).run(pop_keywords(context))
    return collector.outcome()


def pop_keywords(context: JobContext) -> list[str]:
    """Remove each `-k WORD` from `context.arguments`, and return the words.

    Only pytest knows that option itself. For the other runners, the harness does the filtering.
    """
    keywords, rest, arguments = [], [], iter(context.arguments)
    for argument in arguments:
        if argument == "-k":
            keywords.append(next(arguments, ""))
        else:
            rest.append(argument)
    context.arguments = rest
    return keywords


class _IncrementalRun:
    """One run of a case. The verdicts, cached or new, go to the collector."""

    def __init__(
        self, kind: InnerTestKind, case: Case, context: JobContext, collector: VerdictCollector
    ) -> None:
        self._kind, self._case, self._context, self._collector = kind, case, context, collector
        self._tests: dict[str, Item] = {}
        self._lock = threading.Lock()

    def run(self, keywords: Sequence[str]) -> None:
        self._tests = {test.name: test for test in self._list_tests()}
        try:
            selected = self._collector.select(list(self._tests.values()), keywords)
            stale = self._reuse_cached(selected)
            groups = deque(group_by_needs([test for test in self._tests.values() if test.name in stale]))
            if self._kind.runs_batches(self._case):
                self._run_in_batches(groups)
            else:
                self._run_one_by_one(groups)
        finally:
            self._collector.reorder(self._tests)

    def _reuse_cached(self, selected: Iterable[Item]) -> set[str]:
        """Report the tests that are cache hits, and return the names of those that must run.

        A test that was asked for by name always runs. So does whatever a stale test needs.
        """
        collector, cached = self._collector, self._context.cached_values
        stale: set[str] = set()
        for test in selected:
            cached_definition, _ = cached.get(test.name, ("", {}))
            if self._case.tests or cached_definition != self._definition_digest(test):
                stale.update((test.name, *test.needs))
            else:
                collector.cache_hits.add(test.name)
        collector.cache_hits -= stale
        for name in collector.cache_hits - {LISTING}:
            for member, *fields in cached[name][1]:
                if member not in stale:
                    collector.reuse(member, *fields)
        return stale

    def _list_tests(self) -> list[Item]:
        """Return the case's tests from the cached listing, or else ask the kind and cache its answer."""
        context = self._context
        if context.cached_values.get(LISTING):
            root, listed = context.cached_values[LISTING]
            # Tests' commands hold the path of the checkout that listed them.
            if root == context.job.root:
                self._collector.cache_hits.add(LISTING)
                return [Item(*fields) for fields in listed]
        branch = context.branch(LISTING)
        tests = to_items(self._kind.list_tests(self._case, branch))
        if len({test.name for test in tests}) < len(tests):
            raise RunnerError(f"the kind '{self._case.kind}' listed two tests under one name")
        attribution = Attribution(branch.recorder)
        everything = set(range(len(attribution.accesses)))
        (result,) = attribution.inner_results({LISTING: ([COMMON, LISTING], everything)}, {}).values()
        reason = result.rerun_reason if attribution.accesses or not context.recorder else _LISTED_IN_PROCESS
        value: object = [context.job.root, list(map(tuple, tests))]
        # The commands and variables may hold values from the caller's environment, which are never stored.
        # The entry then keeps only its dependencies.
        if Masks(context.job.private).occur_in(os.fsencode(repr(value))):
            value = None
        context.store_result(LISTING, result._replace(value=value, rerun_reason=reason))
        return tests

    def _definition_digest(self, test: Item) -> str:
        """Return a digest of how a test, and each test that it needs, is run."""
        group = [test, *(self._tests[name] for name in test.needs)]
        parts = [
            [each.name, each.definition, each.markers, each.command, each.cwd, dict(each.env)]
            for each in group
        ]
        return digest_data(parts, self._context.job.root)

    def _run_in_batches(self, groups: deque[list[Item]]) -> None:
        """Run the groups in as few calls as the idle workers allow.

        A runner cannot take on workers once it has started. So while other tasks hold some, it gets only a
        part of the tests, and the next call may find more idle. The parts grow, to limit the number of calls.
        """
        context, per_worker = self._context, _FIRST_BATCH_PER_WORKER
        while count := sum(map(len, groups)):
            with context.workers.borrowed(min(context.jobs, count) - 1) as extra:
                jobs, batch = 1 + extra, list[Item]()
                size = count if jobs == min(context.jobs, count) else jobs * per_worker
                while groups and len(batch) < size:
                    batch += groups.popleft()
                self._call(batch, jobs)
            per_worker = min(2 * per_worker, max(_FIRST_BATCH_PER_WORKER, math.ceil(count / context.jobs)))

    def _run_one_by_one(self, groups: deque[list[Item]]) -> None:
        """Run each group in a call of its own, on this thread and on one more for each idle worker.

        This thread looks for idle workers before each of its groups. The first exception stops all the
        threads from taking more, and is raised here.
        """
        workers = self._context.workers
        errors: list[BaseException] = []
        threads: list[threading.Thread] = []

        def work(is_extra: bool) -> None:
            try:
                while groups and not errors:
                    with self._lock:
                        group = groups.popleft() if groups else []
                        if groups and not is_extra:
                            for _ in range(workers.borrow(len(groups))):
                                threads.append(threading.Thread(target=copy_context().run, args=(work, True)))
                                threads[-1].start()
                    if group:
                        self._call(group, 1)
            except BaseException as error:
                errors.append(error)
            finally:
                workers.give_back(int(is_extra))

        work(is_extra=False)
        for thread in threads:
            thread.join()
        if errors:
            raise errors[0]

    def _call(self, tests: Sequence[Item], jobs: int) -> None:
        """Call the runner once for these tests, and record the verdicts however the call ends."""
        is_batch = self._kind.runs_batches(self._case)
        branch = self._context.branch(COMMON if is_batch else tests[0].name, jobs)
        verdicts: dict[str, Verdict] = {}
        self._collector.has_run = True
        is_cacheable, started = True, time.monotonic()
        try:
            for verdict in self._kind.run_tests(self._case, branch, tests):
                if not (is_batch or verdict.seconds):
                    verdict = verdict._replace(seconds=time.monotonic() - started)
                    started = time.monotonic()
                # A test may be reported more than once. A failure wins.
                if verdict.status == "failed" or verdict.name not in verdicts:
                    verdicts[verdict.name] = verdict
            for test in tests:
                if test.name not in verdicts:
                    verdicts[test.name] = Verdict(test.name, "failed", "It was not reported on.", broken=True)
        except RunnerError:
            is_cacheable = False
            raise
        finally:  # Even after a time-out, the tests that had passed by then are cached.
            with self._lock:
                self._record_call(tests, verdicts, branch, is_cacheable)

    def _record_call(
        self, tests: Sequence[Item], verdicts: dict[str, Verdict], branch: JobContext, is_cacheable: bool
    ) -> None:
        """Report the verdicts of one call, cache its passes, and invalidate its other tests.

        A test is cached only if neither it nor a test that it needs has failed. `branch` is the context that
        the call ran in, which holds its accesses.
        """
        context, collector = self._context, self._collector
        for verdict in verdicts.values():
            collector.add(verdict)
            if not context.recorder:
                collector.discovered += verdict.discovered
        # ctest has no hooks, so its tests' processes are recognised by their command and directory.
        commands: dict[Command, list[str]] = defaultdict(list)
        for test in tests:
            commands[tuple(test.command), realpath(test.cwd or context.job.cwd)].append(test.name)
        attribution = Attribution(branch.recorder, commands)
        common = attribution.of(COMMON)
        # As it starts, a runner reads the files that define all its tests. The listing depends on those. A
        # test with a process of its own need not, or a change to one definition would rerun every test.
        common_unlisted = self._not_in_listing(attribution, common)
        accesses_by_test, extra = {}, {}
        for test in tests:
            names = [test.name, *test.needs]
            if is_cacheable and all(name in verdicts for name in names):
                markers = [marker for name in names for marker in (name, *self._tests[name].markers)]
                has_own_process = all(self._tests[name].command and attribution.of(name) for name in names)
                runner_accesses = common_unlisted if has_own_process else common
                indices = runner_accesses.union(*map(attribution.of, markers))
                accesses_by_test[test.name] = [COMMON, *markers], indices
                extra[test.name] = list(self._discovered_dependencies(verdicts[name] for name in names))
            else:
                context.invalidate(test.name)
        for name, result in attribution.inner_results(accesses_by_test, extra).items():
            test = self._tests[name]
            group = [collector.verdicts[each] for each in (name, *test.needs)]
            if all(each.is_cacheable for each in group):
                value = [self._definition_digest(test), list(map(cached_fields, group))]
                context.store_result(name, result._replace(value=value))
            else:
                context.invalidate(name, result)

    def _not_in_listing(self, attribution: Attribution, indices: set[int]) -> set[int]:
        """Return those of the accesses whose paths the listing does not depend on."""
        recorder, listing = self._context.recorder, self._context.inner_result(LISTING)
        if not recorder or not listing:
            return indices
        listed = {each.path for each in (*listing.dependencies, *listing.shared)}
        accesses, name = attribution.accesses, recorder.translator.name
        return {
            index
            for index in indices
            if accesses[index][0] == UNOBSERVED or name(accesses[index][1]) not in listed
        }

    def _discovered_dependencies(self, verdicts: Iterable[Verdict]) -> Iterable[Dependency]:
        if recorder := self._context.recorder:
            paths = (relative(self._context.job.root, path) for each in verdicts for path in each.discovered)
            yield from (recorder.translator.current("content", path) for path in paths)
