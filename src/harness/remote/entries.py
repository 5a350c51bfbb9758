"""Packs a task's record and files into a cache entry, and unpacks an entry in another checkout.

A `CacheEntry` is pickled: into the shared cache, or into a cluster worker's reply. It holds no file contents,
only the digests of blobs that are stored or sent beside it. It needs no version of its own, because the
harness's code is part of every key, so an entry is only ever read by the code that wrote it.

To use an entry, `relocate` it, check that it has no `stale_reasons`, and `unpack` it.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from operator import and_
from pathlib import Path
from typing import AnyStr, NamedTuple

from harness.cache.content_store import BlobStore
from harness.cache.embedded_root import embeds_root
from harness.cache.inner_results import (
    InnerResults,
    all_dependencies,
    load_inner_results,
    map_dependencies,
    save_inner_results,
)
from harness.cache.journal import Record
from harness.coverage.store import MeasurementStore
from harness.deps.fingerprints import names_a_path
from harness.engine.keys import Key, Keys
from harness.engine.outputs import Outputs
from harness.engine.up_to_date import PendingTask
from harness.engine.workspace import Workspace
from harness.layout import log_path
from harness.masking import Masks
from harness.model import Case, Dependency, InnerResult
from harness.remote.relocation import RelocatableKeys, Translate, relocate_dependency
from harness.storage import write_atomically

# A file is read into memory whole.
_MAX_FILE_BYTES = 1 << 30


class NotCacheable(Exception):
    """Raised when an entry cannot be packed, or cannot be unpacked here."""


class _File(NamedTuple):
    """A file, a link or a directory in an entry. A directory has neither a `blob` nor a `link`."""

    blob: str = ""
    mode: int = 0o644
    link: str = ""


class CacheEntry(NamedTuple):
    """One run of a task, in a form that any checkout can use. Paths of files are relative to the root."""

    # The root of the checkout that ran the task.
    root: str
    # Without its key's parts and its dependencies. Its `coverage` names blobs.
    record: Record
    # What the task was observed to depend on, with relocatable digests, as in the inner results.
    dependencies: Sequence[Dependency]
    inner_results: InnerResults
    outputs: Mapping[str, _File]
    # The log, the details for the report page, and from a cluster the files of the case's own directory.
    logs: Mapping[str, _File]


def pass_id(record: Record) -> str:
    """Return a text that identifies one run of a task, in whichever checkout its record now is."""
    return record.fetched_from or "-".join(map(str, record.ran))


class EntryPacker:
    """Converts between this checkout's records and cache entries."""

    def __init__(self, workspace: Workspace, keys: Keys, relocatable: RelocatableKeys) -> None:
        self._workspace = workspace
        self._root = workspace.root
        self._keys = keys
        self._relocatable = relocatable

    def pack(
        self, case: Case, key: Key, record: Record, blobs: BlobStore, logs: Iterable[str] = ()
    ) -> CacheEntry:
        """Make the entry for a record, and put its files into `blobs`. `logs` are further files to send.

        Raises `NotCacheable` if something that the record refers to is lost or altered, or if an output lies
        outside the project, is too large, or holds the root's path or a secret.
        """
        translate = self._relocatable.translator(case)
        inner_results = (
            load_inner_results(self._root, case.cache_id, key.digest, record.inner_results_id)
            if record.inner_results_id
            else {}
        )
        if inner_results is None:
            raise NotCacheable
        outputs: dict[str, _File] = {}
        secrets = self._workspace.environments.output_masks(key.environment)
        for path in self._created_outputs(record):
            # A blob must not be readable by anyone whom a directory around its file keeps out.
            modes = (outputs[str(each)].mode for each in Path(path).parents if str(each) in outputs)
            denied = _denied_permissions(reduce(and_, modes, 0o777))
            outputs[path] = self._pack_file(path, blobs, secrets, denied, is_output=True)
        logs = [path for path in (log_path(case.id), record.details, *logs) if self._is_file(path)]
        packed = record._replace(
            parts={},
            outputs=dict(record.outputs),
            dependencies=(),
            written={},
            coverage=self._export_coverage(record.coverage, blobs),
            fetched_from=pass_id(record),
        )
        inner_results = {
            name: inner._replace(coverage=self._export_coverage(inner.coverage, blobs))
            for name, inner in map_dependencies(
                inner_results, lambda each: [_translated(each, translate)]
            ).items()
        }
        return CacheEntry(
            self._root,
            packed,
            [_translated(each, translate) for each in self.dependencies(record)],
            inner_results,
            outputs,
            {path: self._pack_file(path, blobs, secrets) for path in logs},
        )

    def dependencies(self, record: Record) -> list[Dependency]:
        """Return those of a record's dependencies that apply in another checkout.

        That checkout gets only the declared outputs, so dependencies on other products or on the root do not.
        """
        found = self._workspace.dependencies.unpack(record.dependencies)
        products = {each.path for each in found if each.kind == "product"}
        return [each for each in found if each.path not in products and each.kind != "root"]

    def relocate(self, case: Case, entry: CacheEntry) -> CacheEntry:
        """Return an entry whose dependencies can be checked against this checkout.

        External paths are mapped to this root. A relocatable digest that matches the file here is replaced
        with that file's plain digest.
        """
        translate = self._relocatable.translator(case)

        def relocated(dependency: Dependency) -> Iterator[Dependency]:
            for each in relocate_dependency(dependency, entry.root, self._root):
                is_file = each.kind == "content" and names_a_path(each)
                digest = self._workspace.files.state(each.path).digest if is_file else ""
                is_alike = is_file and translate(each.path, digest) == each.fingerprint
                yield each._replace(fingerprint=digest) if is_alike else each

        return entry._replace(
            dependencies=[own for each in entry.dependencies for own in relocated(each)],
            inner_results=map_dependencies(entry.inner_results, relocated),
        )

    def stale_reasons(self, entry: CacheEntry, key: Key) -> Iterator[str]:
        """Yield each way in which this checkout differs from what a relocated entry's task read."""
        check = self._workspace.dependency_check(key.environment)
        for dependencies in (entry.dependencies, sorted(all_dependencies(entry.inner_results.values()))):
            yield from check.changes(each for each in dependencies if each.kind != "always")

    def unpack_inner_results(self, task: PendingTask, entry: CacheEntry, blobs: BlobStore) -> str:
        """Store an entry's inner results here, and return the id that loads them, or else an empty text."""
        inner_results: dict[str, InnerResult] = {
            name: inner._replace(coverage=self._import_coverage(inner.coverage, blobs))
            for name, inner in entry.inner_results.items()
        }
        return (
            save_inner_results(self._root, task.case.cache_id, task.key.digest, inner_results)
            if inner_results
            else ""
        )

    def unpack(self, task: PendingTask, entry: CacheEntry, blobs: BlobStore) -> Record:
        """Write a relocated entry's files, and return its record under this checkout's key.

        If the outputs do not come out as recorded, the returned record is not a pass. Raises `NotCacheable`
        if a log or its coverage cannot be restored.
        """
        case, key, record = task.case, task.key, entry.record
        record = record._replace(
            key=record.key and key.digest,
            invalidated_key=record.invalidated_key and key.digest,
            parts=self._keys.detailed_parts(case, key) if record.key else {},
            coverage=self._import_coverage(record.coverage, blobs),
            inner_results_id=self.unpack_inner_results(task, entry, blobs),
            ran=(0, 0),
            stages=task.record.stages,
            dependencies=self._workspace.dependencies.pack(entry.dependencies),
        )
        for path, file in entry.logs.items():
            self._unpack_file(path, file, blobs)
        for snapshot in key.snapshots.values():
            self._workspace.snapshots.save_listing(snapshot)
        return self._restore_outputs(task, record, entry, blobs) if record.outputs else record

    def _restore_outputs(
        self, task: PendingTask, record: Record, entry: CacheEntry, blobs: BlobStore
    ) -> Record:
        outputs = Outputs(self._workspace, task.case, task.key.input_files)
        outputs.prepare()
        ownership, written = self._workspace.ownership, []
        with suppress(NotCacheable):
            # A file that is still there is the user's. If it differs, the check below fails and the task
            # runs.
            for path, file in sorted(entry.outputs.items()):
                if not os.path.lexists(f"{self._root}/{path}"):
                    self._unpack_file(path, file, blobs)
                    written.append(path)
        # Deepest first, since a directory's mode may forbid changes inside it.
        for path in reversed(written):
            if not entry.outputs[path].link:
                os.chmod(f"{self._root}/{path}", entry.outputs[path].mode)
        ownership.claim(task.case.id, map(ownership.canonical_path, written))
        self._keys.expire(task.case)
        if any(self._workspace.snapshots.take(path).digest != own for path, own in record.outputs.items()):
            return Record("its outputs could not be taken from the shared cache")
        return record

    def _created_outputs(self, record: Record) -> list[str]:
        """Return the output files that tasks created.

        Any other file among the outputs is the user's. It is not sent, and must be the same where the entry
        is unpacked.
        """
        snapshots = [self._workspace.snapshots.take(pattern) for pattern in record.outputs]
        if [snapshot.digest for snapshot in snapshots] != list(record.outputs.values()):
            raise NotCacheable
        ownership = self._workspace.ownership
        names = {path: ownership.canonical_path(path) for snapshot in snapshots for path in snapshot.files}
        made = ownership.intact(names.values())
        return sorted(path for path, name in names.items() if name in made)

    def _is_file(self, path: str) -> bool:
        return bool(path) and os.path.isfile(f"{self._root}/{path}")

    def _pack_file(
        self, name: str, blobs: BlobStore, secrets: Masks, denied: int = 0, is_output: bool = False
    ) -> _File:
        """Put a file into `blobs` without the `denied` permissions, and return its description."""
        path = Path(self._root, name)
        if is_output and (os.path.isabs(name) or ".." in name.split("/")):
            raise NotCacheable
        if is_output and path.is_symlink():
            content, file = os.fsencode(os.readlink(path)), _File(link=os.readlink(path))
        elif path.is_dir():
            return _File(mode=path.stat().st_mode & 0o777)
        elif path.is_file() and path.stat().st_size <= _MAX_FILE_BYTES:
            content, file = path.read_bytes(), _File(mode=path.stat().st_mode & 0o777)
        else:
            raise NotCacheable
        if is_output and (embeds_root(content, self._root) or secrets.occur_in(content)):
            raise NotCacheable
        if file.link:
            return file
        return file._replace(blob=blobs.put(content, (file.mode & 0o666 & ~denied) | 0o600))

    def _unpack_file(self, name: str, file: _File, blobs: BlobStore) -> None:
        path = Path(self._root, name)
        if file.blob:
            if (content := blobs.get(file.blob)) is None:
                raise NotCacheable
            write_atomically(str(path), content, file.mode)
        elif file.link:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(file.link)
        else:
            path.mkdir(parents=True, exist_ok=True)

    def _export_coverage(self, digests: Iterable[str], blobs: BlobStore) -> list[str]:
        return [blobs.put(_require(self._coverage_store.export_measurement(digest))) for digest in digests]

    def _import_coverage(self, names: Iterable[str], blobs: BlobStore) -> list[str]:
        return [
            _require(self._coverage_store.import_measurement(_require(blobs.get(name)))) for name in names
        ]

    @property
    def _coverage_store(self) -> MeasurementStore:
        assert self._workspace.coverage_collector, "only a run with --cov has a key that coverage goes with"
        return self._workspace.coverage_collector.store


def _denied_permissions(mode: int) -> int:
    """Return the permission bits of the group and of others, for each that this directory mode keeps out."""
    return (0 if mode & 0o010 else 0o070) | (0 if mode & 0o001 else 0o007)


def _require(value: AnyStr | None) -> AnyStr:
    if value is None:
        raise NotCacheable
    return value


def _translated(dependency: Dependency, translate: Translate) -> Dependency:
    if dependency.kind != "content":
        return dependency
    return dependency._replace(fingerprint=translate(dependency.path, dependency.fingerprint))
