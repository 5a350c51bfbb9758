"""Runs the tests of a `Runner` whose passes no longer hold, and remembers each new pass on its own."""

import math
import os
import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from contextvars import copy_context
from os.path import realpath

from harness.deps.attribution import Attribution, Command
from harness.deps.digests import digest_data
from harness.deps.observer.trace import UNSEEN
from harness.kinds.inner.runner import Item, Runner, RunnerError, Verdict, items_of
from harness.kinds.inner.tally import Tally, groups_of
from harness.layout import relative
from harness.masking import Masks
from harness.model import Case, Dependency, Outcome
from harness.process.job import JobContext
from harness_hooks.channel import COMMON, LISTING

# While other tasks hold some of the workers, the first call has this many tests for each that it has got.
_FIRST_BATCH = 4
_LISTED_UNOBSERVED = "its kind lists the tests by itself"


def run_inner_tests(kind: Runner, case: Case, context: JobContext) -> Outcome:
    tally = Tally(case, context, kind.advice)
    with tally.guarded():
        _Run(kind, case, context, tally).run(take_keywords(context))
    return tally.outcome()


def take_keywords(context: JobContext) -> list[str]:
    """Take each `-k WORD` out of the command line's arguments. Only pytest knows that option itself."""
    words, rest, arguments = [], [], iter(context.arguments)
    for argument in arguments:
        if argument == "-k":
            words.append(next(arguments, ""))
        else:
            rest.append(argument)
    context.arguments = rest
    return words


class _Run:
    def __init__(self, kind: Runner, case: Case, context: JobContext, tally: Tally) -> None:
        self._kind, self._case, self._context, self._tally = kind, case, context, tally
        self._tests: dict[str, Item] = {}
        self._lock = threading.Lock()

    def run(self, keywords: Sequence[str]) -> None:
        tally, remembered = self._tally, self._context.remembered
        self._tests = {test.name: test for test in self._list()}
        stale: set[str] = set()
        try:
            for test in tally.choose(list(self._tests.values()), keywords):
                if self._case.tests or remembered.get(test.name, [""])[0] != self._definition(test):
                    stale.update((test.name, *test.needs))
                else:
                    tally.kept.add(test.name)
            tally.kept -= stale
            for name in tally.kept - {LISTING}:
                statuses = remembered[name][1]
                for verdict in (Verdict(*each) for each in statuses.items() if each[0] not in stale):
                    tally.add(verdict)
            groups = groups_of([test for test in self._tests.values() if test.name in stale])
            (self._in_batches if self._kind.runs_batches(self._case) else self._one_by_one)(deque(groups))
        finally:
            tally.put_in_order(self._tests)

    def _list(self) -> list[Item]:
        context = self._context
        if context.remembered.get(LISTING):
            root, listed = context.remembered[LISTING]
            # Tests' commands hold the path of the checkout that listed them.
            if root == context.job.root:
                self._tally.kept.add(LISTING)
                return [Item(*fields) for fields in listed]
        branch = context.branch(LISTING)
        tests = items_of(self._kind.list_tests(self._case, branch))
        if len({test.name for test in tests}) < len(tests):
            raise RunnerError(f"the kind '{self._case.kind}' listed two tests under one name")
        attribution = Attribution(branch.recorder)
        everything = set(range(len(attribution.accesses)))
        (piece,) = attribution.pieces({LISTING: ([COMMON, LISTING], everything)}, {}).values()
        doubt = piece.doubt if attribution.accesses or not context.recorder else _LISTED_UNOBSERVED
        value: object = [context.job.root, list(map(tuple, tests))]
        # Its commands and variables may hold the caller's. Then only what it depends on is remembered.
        if Masks(context.job.private).are_in(os.fsencode(repr(value))):
            value = None
        context.remember(LISTING, piece._replace(value=value, doubt=doubt))
        return tests

    def _definition(self, test: Item) -> str:
        group = [test, *(self._tests[name] for name in test.needs)]
        parts = [[each.name, each.definition, each.marks, each.command, each.cwd] for each in group]
        return digest_data(parts, self._context.job.root)

    def _in_batches(self, groups: deque[list[Item]]) -> None:
        """A runner keeps the workers that it starts with. While it lacks some, it gets only some tests."""
        context, each = self._context, _FIRST_BATCH
        while count := sum(map(len, groups)):
            with context.workers.borrowed(min(context.jobs, count) - 1) as others:
                jobs, batch = 1 + others, list[Item]()
                size = count if jobs == min(context.jobs, count) else jobs * each
                while groups and len(batch) < size:
                    batch += groups.popleft()
                self._call(batch, jobs)
            each = min(2 * each, max(_FIRST_BATCH, math.ceil(count / context.jobs)))

    def _one_by_one(self, groups: deque[list[Item]]) -> None:
        """Each worker that is idle, or becomes so, joins in."""
        workers, errors, helpers = self._context.workers, list[BaseException](), list[threading.Thread]()

        def work(is_helper: bool) -> None:
            try:
                while groups and not errors:
                    with self._lock:
                        group = groups.popleft() if groups else []
                        if groups and not is_helper:
                            for _ in range(workers.borrow(len(groups))):
                                helpers.append(threading.Thread(target=copy_context().run, args=(work, True)))
                                helpers[-1].start()
                    if group:
                        self._call(group, 1)
            except BaseException as error:
                errors.append(error)
            finally:
                workers.give_back(int(is_helper))

        work(is_helper=False)
        for helper in helpers:
            helper.join()
        if errors:
            raise errors[0]

    def _call(self, tests: Sequence[Item], jobs: int) -> None:
        is_batch = self._kind.runs_batches(self._case)
        branch = self._context.branch(COMMON if is_batch else tests[0].name, jobs)
        verdicts: dict[str, Verdict] = {}
        self._tally.has_run, is_sound = True, True
        try:
            for verdict in self._kind.run_tests(self._case, branch, tests):
                if verdict.status == "failed" or verdict.name not in verdicts:
                    verdicts[verdict.name] = verdict
            for test in tests:
                verdicts.setdefault(test.name, Verdict(test.name, "failed", "It was not reported on.", True))
        except RunnerError:
            is_sound = False
            raise
        finally:  # Even after a time-out, the tests that had passed by then stay passed.
            with self._lock:
                self._take_in(tests, verdicts, branch, is_sound)

    def _take_in(
        self, tests: Sequence[Item], verdicts: dict[str, Verdict], branch: JobContext, is_sound: bool
    ) -> None:
        context, tally = self._context, self._tally
        for verdict in verdicts.values():
            tally.add(verdict)
            if not context.recorder:
                tally.discovered += verdict.discovered
        commands: dict[Command, list[str]] = defaultdict(list)
        for test in tests:
            commands[tuple(test.command), realpath(test.cwd or context.job.cwd)].append(test.name)
        attribution = Attribution(branch.recorder, commands)
        everyones = attribution.of(COMMON)
        # A runner reads of all its tests as it starts. For one with a process of its own, the listing
        # answers for that.
        runners = self._unlisted(attribution, everyones)
        shares, extra = {}, {}
        for test in tests:
            names = [test.name, *test.needs]
            if is_sound and all(name in verdicts and not tally.has_failed(name) for name in names):
                marks = [mark for name in names for mark in (name, *self._tests[name].marks)]
                is_apart = all(self._tests[name].command and attribution.of(name) for name in names)
                indices = (runners if is_apart else everyones).union(*map(attribution.of, marks))
                shares[test.name] = [COMMON, *marks], indices
                extra[test.name] = list(self._discovered(verdicts[name] for name in names))
            else:
                context.forget(test.name)
        for name, piece in attribution.pieces(shares, extra).items():
            test = self._tests[name]
            statuses = {each: verdicts[each].status for each in (name, *test.needs)}
            context.remember(name, piece._replace(value=[self._definition(test), statuses]))

    def _unlisted(self, attribution: Attribution, indices: set[int]) -> set[int]:
        """Return those of the accesses whose paths the listing does not depend on."""
        recorder, listing = self._context.recorder, self._context.piece(LISTING)
        if not recorder or not listing:
            return indices
        listed, name = {each.path for each in (*listing.seen, *listing.shared)}, recorder.translator.name
        accesses = attribution.accesses
        return {
            index
            for index in indices
            if accesses[index][0] == UNSEEN or name(accesses[index][1]) not in listed
        }

    def _discovered(self, verdicts: Iterable[Verdict]) -> Iterable[Dependency]:
        if recorder := self._context.recorder:
            paths = (relative(self._context.job.root, path) for each in verdicts for path in each.discovered)
            yield from (recorder.translator.current("content", path) for path in paths)
