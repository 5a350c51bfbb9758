"""One run's process on one worker: does what a case needs, checks that the keys agree, and runs the case."""

import json
import os
import pickle
import select
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial

from harness.deps.globs import Search
from harness.engine.execution import Execution
from harness.engine.options import Options, cores
from harness.engine.plan import make_plan
from harness.engine.up_to_date import PendingTask
from harness.engine.workspace import Workspace
from harness.errors import HarnessError, summary
from harness.layout import SUITES, folder_of
from harness.manifest.graph import in_dependency_order
from harness.model import Result, Shard
from harness.process.environment import is_locale
from harness.remote.cluster.messages import (
    Answer,
    Bundle,
    Greeting,
    Refusal,
    Request,
    checkout_digest,
    claim,
    is_claimed,
)
from harness.remote.entries import EntryPacker, NotCacheable
from harness.remote.portable import Portable

_SILENCE_SECONDS = 15
# Long enough for the agent of a run that was killed to give up.
_LOCK_SECONDS = 2 * _SILENCE_SECONDS


def main(root: str | None, descriptor: int) -> None:
    with ExitStack() as stack:
        try:
            agent = _Agent(root, json.load(sys.stdin), stack)
        except (HarnessError, OSError) as error:
            stack.close()
            refusal = Refusal(str(error).partition("\n")[0].rstrip("."), is_final=True)
            _serve(descriptor, lambda request: refusal, lambda: None)
        else:
            _serve(descriptor, agent.answer, agent.execution.interrupt)


def _serve(descriptor: int, answer: Callable[[Request], Answer | Refusal], stop: Callable[[], None]) -> None:
    """Until the worker closes the control socket, or the run falls silent."""
    threads: list[threading.Thread] = []
    with socket.socket(fileno=descriptor) as control, suppress(ConnectionError):
        while select.select([control], [], [], _SILENCE_SECONDS)[0]:
            word, channels, *_ = socket.recv_fds(control, 1, 1)
            if not word:
                break
            threads = [thread for thread in threads if thread.is_alive()]
            for channel in channels:
                threads.append(threading.Thread(target=partial(_attend, channel, answer)))
                threads[-1].start()
    stop()
    for thread in threads:
        thread.join()


def _attend(descriptor: int, answer: Callable[[Request], Answer | Refusal]) -> None:
    with socket.socket(fileno=descriptor) as channel, channel.makefile("rb") as stream:
        try:
            reply = answer(Request(**json.load(stream)))
        except Exception as error:
            reply = Refusal(summary(error))
        # A refusal goes as plain data, since the run's harness may be another version.
        with suppress(OSError):
            channel.sendall(pickle.dumps(tuple(reply) if isinstance(reply, Refusal) else reply))


class _Agent:
    def __init__(self, root: str | None, fields: dict[str, object], stack: ExitStack) -> None:
        if root is None:
            raise HarnessError(
                f"it was started in {os.getcwd()}, which has no {SUITES}/ folder in it or above it"
            )
        if fields.get("harness") != Workspace(root, root).own_code.digest:
            raise HarnessError("its harness is another version")
        greeting = Greeting(**fields)  # type: ignore[arg-type]
        deadline = time.monotonic() + _LOCK_SECONDS

        def gives_up() -> bool:
            if is_claimed(root, greeting.run):
                raise HarnessError(f"it has no checkout of its own: this run is already using {root}")
            return time.monotonic() > deadline

        os.chdir(root)

        def moved(text: str) -> str:
            return text.replace(greeting.root, root)

        for name in {*filter(is_locale, os.environ), *greeting.variables}:
            os.environ.pop(name, None)
        os.environ.update(
            {name: moved(value) for name, value in greeting.variables.items() if value is not None}
        )
        options = Options(**{**greeting.options, "jobs": cores()})
        workspace = stack.enter_context(closing(Workspace(root, moved(greeting.started_in))))
        self._journal = stack.enter_context(workspace.locked(gives_up))
        claim(root, greeting.run)
        project = workspace.load(
            {name: moved(value) for name, value in greeting.params.items()}, covered=options.covered
        )
        plan = make_plan(project, workspace.kinds, filter(None, map(project.tasks.get, greeting.selection)))
        self._is_alike = checkout_digest(workspace, project) == greeting.checkout
        self.execution = Execution(workspace, plan, self._journal, options, [])
        self._portable = Portable(self.execution)
        self._parcels = EntryPacker(workspace, self.execution.up_to_date.keys, self._portable)
        self._turn = threading.Lock()

    def answer(self, request: Request) -> Answer | Refusal:
        with self._turn:
            work, verdicts = self._prepare(request), self.execution.verdicts
        if isinstance(work, Refusal):
            return work
        result, record = verdicts.reach(work)
        with self._turn:
            self._journal.put(work.case.slot, record)
            blobs, papers = Bundle(), Search(self.execution.workspace.root, folder_of(work.case.id)).paths
            whole = record._replace(coverage=result.coverage, details=result.details)
            try:
                parcel = self._parcels.pack(work.case, work.key, whole, blobs, papers)
            except NotCacheable:
                return Refusal("what the case left could not be sent")
        return Answer(result, parcel, blobs, record.ran != work.record.ran, self._is_alike)

    def _prepare(self, request: Request) -> PendingTask | Refusal:
        execution, plan = self.execution, self.execution.plan
        if (case := plan.tasks.get(request.case)) is None:
            return Refusal("its manifests lack the case")
        case = replace(
            case, tests=tuple(request.tests), shard=Shard(*request.shard) if request.shard else None
        )
        execution.run(in_dependency_order(plan.waits(case.id), plan.waits))
        if execution.interrupted:
            return Refusal("it lost touch with the run", is_final=True)
        execution.up_to_date.keys.expire()
        # The run wants it done, whatever this checkout remembers.
        self._journal.forget(case.slot)
        work = execution.up_to_date.examine(case, execution.results)
        if isinstance(work, Result):
            return Refusal(f"the case is {work.status} there: {work.message.rstrip('.')}")
        own = self._portable.parts(case, work.key)
        snapshots = {self._portable.label(label): each for label, each in work.key.snapshots.items()}
        for label in sorted(own.keys() | request.parts.keys()):
            if own.get(label) != request.parts.get(label):
                return Refusal(
                    "", label=label, contents=snapshots[label].contents() if label in snapshots else {}
                )
        return work
