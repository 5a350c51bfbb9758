"""Decides where each task runs, and takes a worker's word only where its files are known to be ours."""

import pickle
import re
import sys

from harness.cache.journal import Record
from harness.deps.dependencies import reason_not_to_cache
from harness.deps.globs import join
from harness.engine.execution import Execution
from harness.engine.up_to_date import PendingTask
from harness.errors import HarnessError
from harness.layout import folder_of
from harness.model import Result, Status
from harness.remote.cluster.connection import PATIENCE_SECONDS, Connection, Lost
from harness.remote.cluster.messages import Answer, Greeting, Refusal, Request, encoded
from harness.remote.entries import EntryPacker, NotCacheable
from harness.remote.portable import Portable
from harness.storage import remove_tree

Reached = tuple[Result, Record]

_UNLIKE = "its checkout differs from this one, and a case does not say what it reads"
_PHRASES = {
    "code": "the kind's code differs",
    "settings": "the case's settings differ",
    "platform": "its platform or its Python differs",
    "need": "what goes into {} differs",
    "coverage": "what coverage measures differs",
}


class Dispatcher:
    """Implements `Elsewhere`. Called from several threads at once."""

    def __init__(self, address: str, greeting: Greeting, execution: Execution) -> None:
        self._address = address
        self._execution = execution
        self._connection = Connection(address, greeting.run, encoded(greeting))
        self._portable = Portable(execution)
        self._parcels = EntryPacker(execution.workspace, execution.up_to_date.keys, self._portable)
        # Why a worker takes no case; why it takes none whose inputs are unknown.
        self._barred: dict[str, str] = {}
        self._unlike: dict[str, str] = {}
        self._said: set[tuple[str, str]] = set()

    @property
    def slots(self) -> int:
        """One case waits at each worker, to hide the time that it takes to get there."""
        workers = self._connection.await_workers()
        if not workers and not self._execution.interrupted:
            advice = f"In a checkout of the project, start one with `dask worker {self._address}`."
            raise HarnessError(f"the Dask scheduler at {self._address} has no worker. {advice}")
        return max(self._execution.options.jobs, sum(workers.values()) + len(workers))

    def interrupt(self) -> None:
        self._connection.stopped.set()

    def close(self) -> None:
        self._connection.close()

    def reach(self, work: PendingTask) -> Reached:
        """What leaves files for others runs here, since those files go into keys."""
        case = work.case
        if not (case.is_build or case.outputs or case.id in self._execution.needed):
            try:
                if reached := self._on_a_worker(work):
                    return reached
            except Lost as error:
                return self._unreached(work, f"the cluster lost it: {error}")
        return self._execution.reach_here(work)

    def _on_a_worker(self, work: PendingTask) -> Reached | None:
        """None if it has to run here, because no worker's word for it can be checked."""
        case = work.case
        request = encoded(Request(case.id, self._portable.parts(case, work.key), case.tests, case.shard))
        refused = dict(self._unlike) if work.key.always_runs else {}
        while not self._execution.interrupted:
            refused |= self._barred
            workers = self._connection.await_workers()
            if not workers:
                break
            willing = {worker: threads for worker, threads in workers.items() if worker not in refused}
            reasons = sorted({refused[worker] for worker in workers.keys() - willing.keys()})
            if not willing and _UNLIKE in reasons:
                return None
            if not willing:
                return self._unreached(work, f"every worker was refused: {'; '.join(reasons)}")
            if asked := self._connection.ask(request, willing):
                worker, reply = asked
                taken = self._taken(work, worker, reply)
                if not isinstance(taken, str):
                    return taken
                refused[worker] = taken
                self._say(worker, taken)
        return self._unreached(work, f"the cluster has had no worker for {PATIENCE_SECONDS} s")

    def _taken(self, work: PendingTask, worker: str, reply: bytes) -> Reached | str:
        """The worker's verdict, or else why it is refused."""
        answer = pickle.loads(reply) if reply else ("its agent died. See the worker's output", True)
        if not isinstance(answer, Answer):
            refusal = Refusal(*answer)
            if refusal.is_final:
                self._barred[worker] = refusal.reason
            return refusal.reason or self._difference(work, refusal)
        if answer.result.status is Status.NOT_RUN:
            return "it lost touch with the run"
        if work.key.always_runs and not answer.is_alike:
            self._unlike[worker] = _UNLIKE
            return _UNLIKE
        parcel = self._parcels.localised(work.case, answer.parcel)
        if objection := next(self._parcels.objections(parcel, work.key), ""):
            return re.sub(r" (changed|was added|was removed)$", " differs", objection)
        if not answer.is_alike and not _is_accounted_for(work, answer):
            self._unlike[worker] = _UNLIKE
            return _UNLIKE
        remove_tree(f"{self._execution.workspace.root}/{folder_of(work.case.id)}")
        try:
            record = self._parcels.unpack(work, parcel, answer.blobs)
        except NotCacheable:
            return "its coverage is of other builds than ours"
        result = answer.result._replace(case=work.case, reason=work.reason, coverage=record.coverage)
        if result.status.fails_run:
            result = result._replace(message=f"{result.message}\nworker: {worker}".lstrip())
        return result, record if answer.is_new else work.record

    def _difference(self, work: PendingTask, refusal: Refusal) -> str:
        sort, _, name = refusal.label.partition(" ")
        label_of = self._portable.label
        own = next(
            (each for label, each in work.key.snapshots.items() if label_of(label) == refusal.label), None
        )
        if own and sort in ("file", "code"):
            ours, theirs = own.contents(), refusal.contents
            paths = [path for path in ours.keys() | theirs.keys() if ours.get(path) != theirs.get(path)]
            return f"{join(own.base, min(paths)) if paths else own.pattern} differs"
        return _PHRASES.get(sort, f"the {sort} {{}} differs").format(name)

    def _unreached(self, work: PendingTask, why: str) -> Reached:
        if self._execution.interrupted:
            return Result(work.case, Status.NOT_RUN, "interrupted"), work.record
        return Result(work.case, Status.BLOCKED, why), work.record

    def _say(self, worker: str, reason: str) -> None:
        if (worker, reason) not in self._said:
            self._said.add((worker, reason))
            sys.stderr.write(f"warning: the worker {worker} is refused: {reason}.\n")


def _is_accounted_for(work: PendingTask, answer: Answer) -> bool:
    """Whether the key and the parcel name all that the verdict rests on. A failed piece names nothing."""
    record, pieces = answer.parcel.record, answer.parcel.pieces.values()
    if answer.result.status is Status.PASSED:
        return answer.is_new and bool(record.key) and not any(piece.doubt for piece in pieces)
    return not pieces and not reason_not_to_cache(answer.parcel.dependencies)
