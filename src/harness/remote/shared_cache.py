"""Implements --cache: fetches other checkouts' passes, stores this one's, and invalidates false ones.

The cache is a `ContentStore` in `DIR/harness-cache/`, which holds blobs, and pickled values by a key and a
name. Apart from stages, which `cache.stages` keeps there, the values are:

| Key                        | Name                 | Value                                                 |
|----------------------------|----------------------|-------------------------------------------------------|
| The task's relocatable key | A digest of the pass | A `CacheEntry`, or "withdrawn" once it is invalidated |
| A digest of the task's id  | "epoch"              | The epoch of its verdict stages, and its dependencies |

One key holds several entries if checkouts differ in what the task was observed to read. The store gives each
file a version and a checksum. A file of another version is a cache miss. A damaged one is removed with a
warning, and is a miss too.
"""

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
from harness.remote.entries import CacheEntry, EntryPacker, NotCacheable, pass_id
from harness.remote.relocation import RelocatableKeys

# Checking an entry takes time, and one key may have many.
_MAX_ENTRIES_TRIED = 32
_EPOCH = "epoch"
# It takes the place of an invalidated pass, so that no checkout stores that pass again.
_TOMBSTONE = "withdrawn"


class SharedCache:
    """One run's use of the shared cache. It implements `execution.RemoteCache`."""

    def __init__(self, execution: Execution) -> None:
        workspace, options, relocatable = execution.workspace, execution.options, RelocatableKeys(execution)
        self._store = ContentStore(options.cache)
        self._relocatable = relocatable
        self._dependency_store = workspace.dependencies
        self._packer = EntryPacker(workspace, execution.up_to_date.keys, relocatable)
        self._journal = execution.journal
        self._options = options
        self._has_grown = False
        self._is_writable = True

    def fetch(self, task: PendingTask, is_needed: bool) -> bool:
        if not self._may_fetch(task):
            return False
        for _, entry in self._entries(task.case, task.key):
            has_uncacheable_test = any(inner.rerun_reason for inner in entry.inner_results.values())
            if (
                has_uncacheable_test
                or entry.record.part != task.case.test_subset
                or (is_needed and entry.record.is_verdict_only)
                or any(self._packer.stale_reasons(entry, task.key))
            ):
                continue
            with suppress(NotCacheable):
                record = self._packer.unpack(task, entry, self._store)
                self._journal.put(task.case.cache_id, record)
                return True
        return False

    def fetch_partial(self, task: PendingTask) -> PendingTask:
        record = task.record
        has_its_own = record.epoch or (record.inner_results_id and record.key == task.key.digest)
        if has_its_own or record.invalidated_key or not self._may_fetch(task):
            return task
        start = Record(task.reason, outputs=record.outputs, fetched_from=record.fetched_from)
        entries = (entry for _, entry in self._entries(task.case, task.key))
        # Prefer an entry of the same shard or of the whole case, which has the tests that are wanted.
        for entry in sorted(entries, key=lambda each: each.record.part not in (task.case.test_subset, "")):
            with suppress(NotCacheable):
                if inner_results_id := self._packer.unpack_inner_results(task, entry, self._store):
                    return task._replace(
                        record=start._replace(
                            inner_results_id=inner_results_id,
                            dependencies=self._dependency_store.pack(entry.dependencies),
                        )
                    )
        # With another checkout's epoch, the case finds that checkout's verdict stages.
        epoch, dependencies = self._store.load(digest_data(task.case.cache_id), _EPOCH) or ("", ())
        if not epoch:
            return task
        packed = self._dependency_store.pack(dependencies)
        return task._replace(record=start._replace(epoch=epoch, dependencies=packed))

    def update(self, task: PendingTask, record: Record) -> None:
        # The run left the old record in place.
        if pass_id(record) == pass_id(task.record):
            return
        if record.invalidated_key == task.key.digest:
            self._invalidate(task.case, task.key)
        else:
            self.store(task.case, task.key, record, is_new=True)

    def store(self, case: Case, key: Key, record: Record, is_new: bool = False) -> None:
        """Store a task's pass if it can be shared. Only one that `is_new` replaces an entry or tombstone."""
        if record.key != key.digest or not self._is_writable or _has_unknown_effects(case):
            return
        shared_key = self._relocatable.key_digest(case, key)
        name = digest_data(
            [
                sorted(record.outputs),
                record.part,
                pass_id(record) if record.inner_results_id else record.dependencies,
            ]
        )
        if not is_new and self._store.has(shared_key, name):
            return
        with self._writing(), suppress(NotCacheable):
            self._store.save(shared_key, name, self._packer.pack(case, key, record, self._store))
            if record.epoch:
                self._store.save(
                    digest_data(case.cache_id), _EPOCH, (record.epoch, self._packer.dependencies(record))
                )

    def close(self) -> None:
        if self._has_grown or self._options.cache_bytes is not None:
            self._store.trim(
                DEFAULT_BYTES if self._options.cache_bytes is None else self._options.cache_bytes
            )

    def _may_fetch(self, task: PendingTask) -> bool:
        case, key, options = task.case, task.key, self._options
        is_wanted = (
            not options.force if case.is_build else options.reuses_verdicts and options.stores_verdicts
        )
        has_failed = task.record.invalidated_key == key.digest
        return is_wanted and not (
            key.always_run_reason or case.tests or has_failed or _has_unknown_effects(case)
        )

    def _entries(
        self, case: Case, key: Key, limit: int | None = _MAX_ENTRIES_TRIED
    ) -> Iterator[tuple[str, CacheEntry]]:
        """Yield the name and the relocated entry of the task's passes, the most recently used first."""
        shared_key = self._relocatable.key_digest(case, key)
        for name in self._store.names(shared_key)[:limit]:
            if isinstance(entry := self._store.load(shared_key, name), CacheEntry):
                yield name, self._packer.relocate(case, entry)

    def _invalidate(self, case: Case, key: Key) -> None:
        """Replace with a tombstone each pass that a failure here disproves.

        A pass that read other files than this checkout has is not disproved.
        """
        with self._writing():
            self._store.remove(digest_data(case.cache_id), _EPOCH)
            for name, entry in self._entries(case, key, limit=None):
                if not any(self._packer.stale_reasons(entry, key)):
                    self._store.save(self._relocatable.key_digest(case, key), name, _TOMBSTONE)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Turn a failed write into one warning.

        A cache that is full or read-only costs other checkouts time, but changes no result here.
        """
        self._has_grown = True
        try:
            yield
        except OSError as error:
            if self._is_writable:
                what = f"cannot write to the shared cache {self._options.cache}: {error.strerror}"
                print(f"warning: {what}. The run goes on without adding to it.", file=sys.stderr)
            self._is_writable = False


def _has_unknown_effects(case: Case) -> bool:
    """Return whether a task makes files that it does not declare, and so must run in every checkout."""
    return case.is_configured or (case.is_build and not case.outputs)
