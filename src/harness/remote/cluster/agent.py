"""The process that runs one run's cases on one worker.

It makes the same plan as the run in the worker's checkout, and holds that checkout's lock until it exits. For
each request it runs the case's dependencies, checks that its key equals the run's, runs the case, and replies
with a cache entry. `relay.py` starts it, and describes its sockets.
"""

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

from harness.deps.globs import GlobSearch
from harness.engine.execution import Execution
from harness.engine.options import Options, available_cores
from harness.engine.plan import make_plan
from harness.engine.pruning import prune_if_due
from harness.engine.up_to_date import PendingTask
from harness.engine.workspace import Workspace
from harness.errors import HarnessError, summary
from harness.events import Result
from harness.layout import SUITES, case_directory
from harness.manifest.graph import topological_order
from harness.model import Shard
from harness.process.environment import is_locale
from harness.remote.cluster.messages import (
    CaseReply,
    CaseRequest,
    InMemoryBlobs,
    Rejection,
    RunSpec,
    checkout_digest,
    is_marked_by,
    mark_checkout,
)
from harness.remote.entries import EntryPacker, NotCacheable
from harness.remote.relocation import RelocatableKeys

_HEARTBEAT_TIMEOUT_SECONDS = 15
# How long to wait for the checkout's lock: long enough for the agent of a killed run to exit.
_LOCK_SECONDS = 2 * _HEARTBEAT_TIMEOUT_SECONDS


def main(root: str | None, descriptor: int) -> None:
    """Read the run's spec from standard input, and serve requests from the control socket `descriptor`.

    An agent that cannot start stays alive, and rejects every request with the reason.
    """
    with ExitStack() as stack:
        try:
            agent = _Agent(root, json.load(sys.stdin), stack)
        except (HarnessError, OSError) as error:
            stack.close()
            rejection = Rejection(str(error).partition("\n")[0].rstrip("."), is_final=True)
            _serve(descriptor, lambda request: rejection, lambda: None)
        else:
            _serve(descriptor, agent.handle, agent.execution.interrupt)


def _serve(
    descriptor: int, handle: Callable[[CaseRequest], CaseReply | Rejection], stop: Callable[[], None]
) -> None:
    """Handle each request in a thread, until the worker closes the control socket or heartbeats stop."""
    threads: list[threading.Thread] = []
    with socket.socket(fileno=descriptor) as control, suppress(ConnectionError):
        while select.select([control], [], [], _HEARTBEAT_TIMEOUT_SECONDS)[0]:
            word, channels, *_ = socket.recv_fds(control, 1, 1)
            if not word:
                break
            threads = [thread for thread in threads if thread.is_alive()]
            for channel in channels:
                threads.append(threading.Thread(target=partial(_serve_request, channel, handle)))
                threads[-1].start()
    stop()
    for thread in threads:
        thread.join()


def _serve_request(descriptor: int, handle: Callable[[CaseRequest], CaseReply | Rejection]) -> None:
    """Read one request from its own socket, and write the reply there."""
    with socket.socket(fileno=descriptor) as channel, channel.makefile("rb") as stream:
        try:
            reply = handle(CaseRequest(**json.load(stream)))
        except Exception as error:
            reply = Rejection(summary(error))
        # A rejection is sent as a plain tuple, since the run's harness may be another version.
        with suppress(OSError):
            channel.sendall(pickle.dumps(tuple(reply) if isinstance(reply, Rejection) else reply))


class _Agent:
    """The worker's checkout, set up for one run. Raises `HarnessError` if it cannot take part."""

    def __init__(self, root: str | None, fields: dict[str, object], stack: ExitStack) -> None:
        if root is None:
            raise HarnessError(
                f"it was started in {os.getcwd()}, which has no {SUITES}/ directory in it or above it"
            )
        # This is checked first, since another version's spec may have other fields.
        if fields.get("harness") != Workspace(root, root).harness_code.digest:
            raise HarnessError("its harness is another version")
        spec = RunSpec(**fields)  # type: ignore[arg-type]
        deadline = time.monotonic() + _LOCK_SECONDS

        def gives_up() -> bool:
            if is_marked_by(root, spec.run_id):
                raise HarnessError(f"it has no checkout of its own: this run is already using {root}")
            return time.monotonic() > deadline

        os.chdir(root)

        def relocate(text: str) -> str:
            return text.replace(spec.root, root)

        # Take the run's locale, and its value of each environment variable that goes into a key.
        for name in {*filter(is_locale, os.environ), *spec.variables}:
            os.environ.pop(name, None)
        os.environ.update(
            {name: relocate(value) for name, value in spec.variables.items() if value is not None}
        )
        options = Options(**{**spec.options, "jobs": available_cores()})
        workspace = stack.enter_context(closing(Workspace(root, relocate(spec.started_in))))
        self._journal = stack.enter_context(workspace.locked(gives_up))
        mark_checkout(root, spec.run_id)
        project = workspace.load(
            {name: relocate(value) for name, value in spec.params.items()}, covered=options.covered
        )
        plan = make_plan(project, workspace.kinds, filter(None, map(project.tasks.get, spec.selection)))
        stack.callback(prune_if_due, root, project, plan, self._journal, spec.params)
        self._has_same_checkout = checkout_digest(workspace, project) == spec.checkout_digest
        self.execution = Execution(workspace, plan, self._journal, options, [])
        self._relocatable = RelocatableKeys(self.execution)
        self._packer = EntryPacker(workspace, self.execution.up_to_date.keys, self._relocatable)
        # Cases run side by side, but only one thread at a time may use the execution and the journal.
        self._lock = threading.Lock()

    def handle(self, request: CaseRequest) -> CaseReply | Rejection:
        """Run the requested case, and return its reply. Several threads may call this at once."""
        with self._lock:
            task, task_runner = self._prepare(request), self.execution.task_runner
        if isinstance(task, Rejection):
            return task
        result, record = task_runner.run_task(task)
        with self._lock:
            self._journal.put(task.case.cache_id, record)
            blobs, logs = (
                InMemoryBlobs(),
                GlobSearch(self.execution.workspace.root, case_directory(task.case.id)).paths,
            )
            logs = [*logs, *(each.copy for each in result.evidence)]
            whole = record._replace(coverage=result.coverage, details=result.details)
            try:
                entry = self._packer.pack(task.case, task.key, whole, blobs, logs)
            except NotCacheable:
                return Rejection("what the case left could not be sent")
        return CaseReply(result, entry, blobs, record.ran != task.record.ran, self._has_same_checkout)

    def _prepare(self, request: CaseRequest) -> PendingTask | Rejection:
        """Run the case's prerequisites, and return it as a pending task if its key equals the run's."""
        execution, plan = self.execution, self.execution.plan
        if (case := plan.tasks.get(request.case)) is None:
            return Rejection("its manifests lack the case")
        case = replace(
            case, tests=tuple(request.tests), shard=Shard(*request.shard) if request.shard else None
        )
        execution.run(topological_order(plan.prerequisites(case.id), plan.prerequisites))
        if execution.interrupted:
            return Rejection("it lost touch with the run", is_final=True)
        execution.up_to_date.keys.expire()
        # The run has decided that the case must run, whatever this checkout has cached.
        self._journal.forget(case.cache_id)
        task = execution.up_to_date.check(case, execution.results)
        if isinstance(task, Result):
            return Rejection(f"the case is {task.status} there: {task.message.rstrip('.')}")
        own = self._relocatable.key_parts(case, task.key)
        snapshots = {self._relocatable.label(label): each for label, each in task.key.snapshots.items()}
        for label in sorted(own.keys() | request.parts.keys()):
            if own.get(label) != request.parts.get(label):
                return Rejection(
                    "",
                    differing_part=label,
                    contents=snapshots[label].contents() if label in snapshots else {},
                )
        return task
