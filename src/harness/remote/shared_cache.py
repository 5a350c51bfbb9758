"""A run's dealings with --cache: borrows other checkouts' passes, lends its own, and withdraws false ones."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from harness.cache.content_store import DEFAULT_BYTES, ContentStore
from harness.cache.journal import Record
from harness.deps.digests import digest_data
from harness.engine.execution import Execution
from harness.engine.keys import Key
from harness.engine.up_to_date import PendingTask
from harness.model import Case
from harness.remote.entries import CacheEntry, EntryPacker, NotCacheable, identity
from harness.remote.portable import Portable

# One key has several passes where checkouts differ in what the task was found to read.
_MOST_TRIED = 32
_EPOCH = "epoch"
# It stays in the place of a pass, so that no checkout lends that pass again.
_WITHDRAWN = "withdrawn"


class SharedCache:
    """Implements `execution.RemoteCache`."""

    def __init__(self, execution: Execution) -> None:
        workspace, options, portable = execution.workspace, execution.options, Portable(execution)
        self._cache = ContentStore(options.cache)
        self._portable = portable
        self._store = workspace.dependencies
        self._parcels = EntryPacker(workspace, execution.up_to_date.keys, portable)
        self._journal = execution.journal
        self._options = options
        self._has_grown = False
        self._is_writable = True

    def fetch(self, work: PendingTask, is_needed: bool) -> bool:
        """Returns whether the journal has a new record for the task."""
        if not self._may_borrow(work):
            return False
        for _, parcel in self._passes(work.case, work.key):
            is_doubted = any(piece.doubt for piece in parcel.pieces.values())
            if (
                is_doubted
                or parcel.record.part != work.case.part
                or (is_needed and parcel.record.is_hollow)
                or any(self._parcels.objections(parcel, work.key))
            ):
                continue
            with suppress(NotCacheable):
                record = self._parcels.unpack(work, parcel, self._cache)
                self._journal.put(work.case.slot, record)
                return True
        return False

    def head_start(self, work: PendingTask) -> PendingTask:
        """For a task that has to run: another checkout's pieces or verdict stages, if it has none."""
        record = work.record
        has_its_own = record.epoch or (record.ticket and record.key == work.key.digest)
        if has_its_own or record.refuted or not self._may_borrow(work):
            return work
        start = Record(work.reason, outputs=record.outputs, borrowed=record.borrowed)
        parcels = (parcel for _, parcel in self._passes(work.case, work.key))
        for parcel in sorted(parcels, key=lambda each: each.record.part not in (work.case.part, "")):
            with suppress(NotCacheable):
                if ticket := self._parcels.unpack_pieces(work, parcel, self._cache):
                    return work._replace(
                        record=start._replace(
                            ticket=ticket, dependencies=self._store.pack(parcel.dependencies)
                        )
                    )
        epoch, dependencies = self._cache.load(digest_data(work.case.slot), _EPOCH) or ("", ())
        return (
            work._replace(record=start._replace(epoch=epoch, dependencies=self._store.pack(dependencies)))
            if epoch
            else work
        )

    def tell(self, work: PendingTask, record: Record) -> None:
        """What became of a task that ran."""
        if identity(record) == identity(work.record):
            return
        if record.refuted == work.key.digest:
            self._invalidate(work.case, work.key)
        else:
            self.store(work.case, work.key, record, is_new=True)

    def store(self, case: Case, key: Key, record: Record, is_new: bool = False) -> None:
        if record.key != key.digest or not self._is_writable or _has_unknown_effects(case):
            return
        shared_key = self._portable.digest(case, key)
        name = digest_data(
            [sorted(record.outputs), record.part, identity(record) if record.ticket else record.dependencies]
        )
        if not is_new and self._cache.has(shared_key, name):
            return
        with self._writing(), suppress(NotCacheable):
            self._cache.save(shared_key, name, self._parcels.pack(case, key, record, self._cache))
            if record.epoch:
                self._cache.save(
                    digest_data(case.slot), _EPOCH, (record.epoch, self._parcels.dependencies(record))
                )

    def close(self) -> None:
        if self._has_grown or self._options.cache_bytes is not None:
            self._cache.trim(
                DEFAULT_BYTES if self._options.cache_bytes is None else self._options.cache_bytes
            )

    def _may_borrow(self, work: PendingTask) -> bool:
        case, key, options = work.case, work.key, self._options
        is_wanted = (
            not options.force if case.is_build else options.reuses_verdicts and options.stores_verdicts
        )
        is_refuted = work.record.refuted == key.digest
        return is_wanted and not (key.always_runs or case.tests or is_refuted or _has_unknown_effects(case))

    def _passes(
        self, case: Case, key: Key, most: int | None = _MOST_TRIED
    ) -> Iterator[tuple[str, CacheEntry]]:
        shared_key = self._portable.digest(case, key)
        for name in self._cache.names(shared_key)[:most]:
            if isinstance(parcel := self._cache.load(shared_key, name), CacheEntry):
                yield name, self._parcels.localised(case, parcel)

    def _invalidate(self, case: Case, key: Key) -> None:
        """A pass that was made with other files than we have is not refuted."""
        with self._writing():
            self._cache.remove(digest_data(case.slot), _EPOCH)
            for name, parcel in self._passes(case, key, most=None):
                if not any(self._parcels.objections(parcel, key)):
                    self._cache.save(self._portable.digest(case, key), name, _WITHDRAWN)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A cache that is full or read-only costs other checkouts time, but changes no verdict here."""
        self._has_grown = True
        try:
            yield
        except OSError as error:
            if self._is_writable:
                what = f"cannot write to the shared cache {self._options.cache}: {error.strerror}"
                print(f"warning: {what}. The run goes on without adding to it.", file=sys.stderr)
            self._is_writable = False


def _has_unknown_effects(case: Case) -> bool:
    return case.is_configured or (case.is_build and not case.outputs)
