"""Caches stages: the steps of a case, such as a compilation, that its kind keys by content.

A kind calls `Context.stage` with a key and a function that produces a JSON value and some files. Any case
that gives the same key gets the same result, so an edit that leaves one stage's output unchanged reruns no
later stage. A verdict stage is one whose result is the check itself, and is kept only if its case passes.

| Path below `build/harness/` | Holds                                                                        |
|-----------------------------|------------------------------------------------------------------------------|
| `stages/DIGEST[-verdict]`   | A `_Record`, by `storage.save`. DIGEST covers the name, the key and a salt   |
| `blobs/DIGEST[.SUFFIX]`     | A stage's file, read-only, under the digest of its content                   |

Both are verified when they are read. If either is lost or damaged, the stage runs again.
"""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

from harness import storage
from harness.cache.content_store import ContentStore
from harness.cache.embedded_root import embeds_root
from harness.deps.digests import digest_bytes, digest_data, digest_file
from harness.layout import STATE
from harness.masking import Masks
from harness.model import Dependency, Produce, Stage

_VERSION = "3"
_RECORDS = f"{STATE}/stages"
_VERDICT = "-verdict"
# Beside the new records, `pending` holds the path of a damaged file, and each reused stage's dependencies.
_DAMAGED = "damaged"
_INHERITED = ".inherited"
# A record's name in the `ContentStore`, where its digest is the key.
_SHARED_NAME = "stage"


class _Record(NamedTuple):
    """The stored result of a stage."""

    # As JSON, so that a fresh value and a reused one cannot differ in type.
    value: str
    # The digest of each file, by the name that `produce` gave it.
    digests: Mapping[str, str]
    # What the case that made it was observed to depend on, beyond its key.
    dependencies: Sequence[Dependency] = ()


class Stages(NamedTuple):
    """The stage cache, as one run of one case sees it.

    The case, which may run in a worker, leaves new records in the directory `pending`. Only the main process
    knows the verdict, and whether the inputs changed during the run, so it decides whether to `commit` them.
    """

    root: str
    pending: str
    # Added to every key: what the case depends on that its kind cannot see. Verdict stages have their own.
    salt: Any
    verdict_salt: Any
    # If false, every stage runs.
    reuse: bool
    # The directory of --cache, or empty.
    cache: str
    secrets: Masks

    def get(self, name: str, key: Any, produce: Produce, verdict: bool, log: Callable[[str], None]) -> Stage:
        """Return a stage's cached result, or else call `produce` and leave its result pending.

        The local cache is tried first, then the shared one. `log` gets a line that says whether the stage
        ran.
        """
        record_name = digest_data([name, key, self.verdict_salt if verdict else self.salt], self.root)
        if verdict:
            record_name += _VERDICT
        if self.reuse and (record := self._load_local(record_name) or self._fetch_shared(record_name)):
            log(f"stage {name}: reused")
            storage.save(f"{self.pending}/{record_name}{_INHERITED}", _VERSION, record.dependencies)
            return self._stage(record, cached=True)
        try:
            value, files = produce()
        finally:
            log(f"stage {name}: ran")
        record = _Record(
            json.dumps(value), {name: self._store_blob(name, each) for name, each in files.items()}
        )
        storage.save(f"{self.pending}/{record_name}", _VERSION, record)
        return self._stage(record, cached=False)

    def inherited(self) -> list[Dependency]:
        """Return the observed dependencies of the stages that were reused, for the main process to check."""
        paths = (f"{self.pending}/{name}" for name in self._pending_names() if name.endswith(_INHERITED))
        return [each for path in paths for each in storage.load(path, _VERSION) or ()]

    def used(self) -> list[str]:
        """Return the names of the stages that were made or reused."""
        return sorted({name.removesuffix(_INHERITED) for name in self._pending_names()} - {_DAMAGED})

    def _pending_names(self) -> list[str]:
        return os.listdir(self.pending) if os.path.isdir(self.pending) else []

    def commit(self, dependencies: Sequence[Dependency], *, verdicts: bool) -> bool:
        """Move the pending stages into the cache, with the case's observed dependencies.

        Verdict stages are kept only with `verdicts`. Return whether any was.
        """
        names = [name for name in self._pending_names() if not name.endswith(_INHERITED)]
        if _DAMAGED in names:
            names.remove(_DAMAGED)
            storage.warn_of_damage(os.fsdecode(Path(self.pending, _DAMAGED).read_bytes()))
        names = [name for name in names if verdicts or not name.endswith(_VERDICT)]
        for name in names:
            if dependencies and (record := storage.load(f"{self.pending}/{name}", _VERSION)):
                storage.save(f"{self.pending}/{name}", _VERSION, record._replace(dependencies=dependencies))
            if self.cache:
                with suppress(OSError):  # The run warns once, when it cannot store a pass there either.
                    self._store_shared(name)
            storage.write_atomically(f"{self._records}/{name}", Path(self.pending, name).read_bytes())
        return any(name.endswith(_VERDICT) for name in names)

    def _load_local(self, name: str) -> _Record | None:
        for folder in (self._records, self.pending):
            record: _Record | None = storage.load(f"{folder}/{name}", _VERSION, self._note_damage)
            if record and all(self._is_intact(*entry) for entry in record.digests.items()):
                return record
        return None

    def _fetch_shared(self, name: str) -> _Record | None:
        """Copy a stage from the shared cache, leaving its record pending. Return None on a miss."""
        shared = ContentStore(self.cache, self._note_damage)
        record: _Record | None = shared.load(name, _SHARED_NAME) if self.cache else None
        for file, digest in record.digests.items() if record else ():
            if (content := shared.get(digest)) is None:
                return None
            self._store_blob(file, content)
        if record:
            storage.save(f"{self.pending}/{name}", _VERSION, record)
        return record

    def _store_shared(self, name: str) -> None:
        """Copy a pending stage to the shared cache, unless it embeds the project's root or a secret."""
        record: _Record | None = storage.load(f"{self.pending}/{name}", _VERSION)
        if record is None:
            return
        contents = [Path(self._blob_path(*entry)).read_bytes() for entry in record.digests.items()]
        if not any(
            embeds_root(content, self.root) or self.secrets.occur_in(content)
            for content in (record.value.encode(), *contents)
        ):
            shared = ContentStore(self.cache)
            for content in contents:
                shared.put(content)
            shared.save(name, _SHARED_NAME, record)

    def _note_damage(self, path: str) -> None:
        """Leave a damaged file's path for the main process to report. A worker prints only to the log."""
        storage.write_atomically(f"{self.pending}/{_DAMAGED}", os.fsencode(path))

    @property
    def _records(self) -> str:
        return f"{self.root}/{_RECORDS}"

    def _stage(self, record: _Record, *, cached: bool) -> Stage:
        files = {name: Path(self._blob_path(name, digest)) for name, digest in record.digests.items()}
        return Stage(json.loads(record.value), files, record.digests, cached)

    def _blob_path(self, name: str, digest: str) -> str:
        return f"{self.root}/{_blob_path(name, digest)}"

    def _is_intact(self, name: str, digest: str) -> bool:
        try:
            if digest_file(self._blob_path(name, digest)) == digest:
                return True
        except OSError:
            return False
        self._note_damage(self._blob_path(name, digest))
        return False

    def _store_blob(self, name: str, content: bytes) -> str:
        digest = digest_bytes(content)
        if not self._is_intact(name, digest):
            storage.write_atomically(self._blob_path(name, digest), content, 0o555)
        return digest


def is_verdict_stage(name: str) -> bool:
    """Return whether a name from `Stages.used` is that of a verdict stage."""
    return name.endswith(_VERDICT)


def stage_paths(root: str, name: str) -> list[str]:
    """Return the paths of a stage's record and of its files, given its name from `Stages.used`."""
    path = f"{_RECORDS}/{name}"
    record: _Record | None = storage.load(f"{root}/{path}", _VERSION)
    return [path, *starmap(_blob_path, record.digests.items())] if record else []


def _blob_path(name: str, digest: str) -> str:
    # Keep the suffix, because compilers and loaders choose a file's format by it.
    suffix = re.search(r"\.\w{1,10}$", name, re.ASCII)
    return f"{STATE}/blobs/{digest}{suffix[0] if suffix else ''}"
