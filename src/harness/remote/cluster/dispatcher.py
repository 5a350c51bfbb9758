"""Decides where each task runs, and accepts a worker's result only if its inputs were the same as here.

A worker that is rejected for a case gets a warning, and the case goes to another. If all are rejected the
case is blocked, unless its inputs are unknown: then it runs locally.
"""

import pickle
import re
import sys

from harness.cache.journal import Record
from harness.deps.fingerprints import reason_not_to_cache
from harness.deps.globs import join
from harness.engine.execution import Execution
from harness.engine.up_to_date import PendingTask
from harness.errors import HarnessError
from harness.events import Result
from harness.layout import case_directory
from harness.model import Status
from harness.remote.cluster.connection import WORKER_WAIT_SECONDS, Connection, RequestLost
from harness.remote.cluster.messages import CaseReply, CaseRequest, Rejection, RunSpec, encode_message
from harness.remote.entries import EntryPacker, NotCacheable
from harness.remote.relocation import RelocatableKeys
from harness.storage import remove_tree

_Finished = tuple[Result, Record]

_CHECKOUT_DIFFERS = "its checkout differs from this one, and a case does not say what it reads"
# How to word a difference in a part of the key, by the first word of its label.
_PHRASES = {
    "code": "the kind's code differs",
    "settings": "the case's settings differ",
    "platform": "its platform or its Python differs",
    "need": "what goes into {} differs",
    "coverage": "what coverage measures differs",
}


class Dispatcher:
    """Implements `execution.RemoteExecutor` on a Dask cluster. Several threads may use it at once."""

    def __init__(self, address: str, spec: RunSpec, execution: Execution) -> None:
        self._address = address
        self._execution = execution
        self._connection = Connection(address, spec.run_id, encode_message(spec))
        self._relocatable = RelocatableKeys(execution)
        self._packer = EntryPacker(execution.workspace, execution.up_to_date.keys, self._relocatable)
        # The workers that may take no case, each with the reason.
        self._always_rejected: dict[str, str] = {}
        # The workers whose checkouts differ from this one. They take no case whose inputs are unknown.
        self._other_checkouts: dict[str, str] = {}
        self._warned: set[tuple[str, str]] = set()

    @property
    def slots(self) -> int:
        """The workers' threads, and one more for each worker to hide the network's latency."""
        workers = self._connection.await_workers()
        if not workers and not self._execution.interrupted:
            advice = f"In a checkout of the project, start one with `dask worker {self._address}`."
            raise HarnessError(f"the Dask scheduler at {self._address} has no worker. {advice}")
        return max(self._execution.options.jobs, sum(workers.values()) + len(workers))

    def interrupt(self) -> None:
        self._connection.stopped.set()

    def close(self) -> None:
        self._connection.close()

    def run_task(self, task: PendingTask) -> _Finished:
        """Run a case on a worker if possible, and any other task locally.

        Builds, cases with outputs and cases that others need run here, since their files go into keys.
        """
        case = task.case
        if not (case.is_build or case.outputs or case.id in self._execution.needed):
            try:
                if finished := self._run_on_worker(task):
                    return finished
            except RequestLost as error:
                return self._not_run(task, f"the cluster lost it: {error}")
        return self._execution.run_locally(task)

    def _run_on_worker(self, task: PendingTask) -> _Finished | None:
        """Offer a case to one worker after another, until a reply is accepted.

        Return None if it has to run locally, because no worker's result can be validated.
        """
        case = task.case
        request = encode_message(
            CaseRequest(case.id, self._relocatable.key_parts(case, task.key), case.tests, case.shard)
        )
        rejected = dict(self._other_checkouts) if task.key.always_run_reason else {}
        while not self._execution.interrupted:
            rejected |= self._always_rejected
            workers = self._connection.await_workers()
            if not workers:
                break
            eligible = {worker: threads for worker, threads in workers.items() if worker not in rejected}
            reasons = sorted({rejected[worker] for worker in workers.keys() - eligible.keys()})
            if not eligible and _CHECKOUT_DIFFERS in reasons:
                return None
            if not eligible:
                return self._not_run(task, f"every worker was refused: {'; '.join(reasons)}")
            if answered := self._connection.send_request(request, eligible):
                worker, pickled = answered
                accepted = self._accept_reply(task, worker, pickled)
                if not isinstance(accepted, str):
                    return accepted
                rejected[worker] = accepted
                self._warn(worker, accepted)
        return self._not_run(task, f"the cluster has had no worker for {WORKER_WAIT_SECONDS} s")

    def _accept_reply(self, task: PendingTask, worker: str, pickled: bytes) -> _Finished | str:
        """Validate and unpack a worker's reply. Return its result and record, or the reason to reject it."""
        reply = pickle.loads(pickled) if pickled else ("its agent died. See the worker's output", True)
        if not isinstance(reply, CaseReply):
            rejection = Rejection(*reply)
            if rejection.is_final:
                self._always_rejected[worker] = rejection.reason
            return rejection.reason or self._describe_difference(task, rejection)
        if reply.result.status is Status.NOT_RUN:
            return "it lost touch with the run"
        if task.key.always_run_reason and not reply.has_same_checkout:
            self._other_checkouts[worker] = _CHECKOUT_DIFFERS
            return _CHECKOUT_DIFFERS
        entry = self._packer.relocate(task.case, reply.entry)
        if reason := next(self._packer.stale_reasons(entry, task.key), ""):
            return re.sub(r" (changed|was added|was removed)$", " differs", reason)
        if not reply.has_same_checkout and not _has_complete_dependencies(task, reply):
            self._other_checkouts[worker] = _CHECKOUT_DIFFERS
            return _CHECKOUT_DIFFERS
        remove_tree(f"{self._execution.workspace.root}/{case_directory(task.case.id)}")
        try:
            record = self._packer.unpack(task, entry, reply.blobs)
        except NotCacheable:
            return "its coverage is of other builds than ours"
        result = reply.result._replace(case=task.case, reason=task.reason, coverage=record.coverage)
        if result.status.fails_run:
            result = result._replace(message=f"{result.message}\nworker: {worker}".lstrip())
        return result, record if reply.replaces_record else task.record

    def _describe_difference(self, task: PendingTask, rejection: Rejection) -> str:
        """Say which part of a worker's key differs, naming the very file where that is known."""
        category, _, name = rejection.differing_part.partition(" ")
        label_of = self._relocatable.label
        own = next(
            (
                each
                for label, each in task.key.snapshots.items()
                if label_of(label) == rejection.differing_part
            ),
            None,
        )
        if own and category in ("file", "code"):
            ours, theirs = own.contents(), rejection.contents
            paths = [path for path in ours.keys() | theirs.keys() if ours.get(path) != theirs.get(path)]
            return f"{join(own.base, min(paths)) if paths else own.pattern} differs"
        return _PHRASES.get(category, f"the {category} {{}} differs").format(name)

    def _not_run(self, task: PendingTask, why: str) -> _Finished:
        """Return the result of a case that no worker ran, with its old record."""
        if self._execution.interrupted:
            return Result(task.case, Status.NOT_RUN, "interrupted"), task.record
        return Result(task.case, Status.BLOCKED, why), task.record

    def _warn(self, worker: str, reason: str) -> None:
        if (worker, reason) not in self._warned:
            self._warned.add((worker, reason))
            sys.stderr.write(f"warning: the worker {worker} is refused: {reason}.\n")


def _has_complete_dependencies(task: PendingTask, reply: CaseReply) -> bool:
    """Return whether the key and the entry list everything that a result depends on.

    They do not for a failed case with inner tests, since a test that failed has no inner result.
    """
    record, inner_results = reply.entry.record, reply.entry.inner_results.values()
    if reply.result.status is Status.PASSED:
        return (
            reply.replaces_record
            and bool(record.key)
            and not any(inner.rerun_reason for inner in inner_results)
        )
    return not inner_results and not reason_not_to_cache(reply.entry.dependencies)
