"""Steps of a case that are remembered by content, and the blobs that they make."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from harness.cache import storage
from harness.cache.digests import digest_bytes, digest_data, digest_file
from harness.layout import STATE
from harness.model import Produce, Stage

_VERSION = "1"
_VERDICT = "verdict-"


class Stages(NamedTuple):
    """The stages of one run of one case.

    New records wait in `pending`. Only the main process can tell whether the inputs held still and what the
    verdict was, so it is the one to `commit` them.
    """

    root: str
    pending: str
    # What the case depends on that its kind cannot see, and so cannot put in a key.
    salt: str
    verdict_salt: str
    reuse: bool

    def get(self, name: str, key: Any, produce: Produce, verdict: bool, log: Callable[[str], None]) -> Stage:
        record_name = digest_data([name, key, self.verdict_salt if verdict else self.salt], self.root)
        record_name = _VERDICT + record_name if verdict else record_name
        if self.reuse:
            for folder in (self._records, self.pending):
                record = storage.load(f"{folder}/{record_name}", _VERSION)
                if record and all(self._is_intact(*entry) for entry in record[1].items()):
                    log(f"stage {name}: reused")
                    return self._stage(*record, cached=True)
        try:
            value, files = produce()
        finally:
            log(f"stage {name}: ran")
        # Through JSON now, so that a fresh value and a reused one cannot differ in type.
        record = (json.dumps(value), {name: self._store(name, content) for name, content in files.items()})
        storage.save(f"{self.pending}/{record_name}", _VERSION, record)
        return self._stage(*record, cached=False)

    def commit(self, *, verdicts: bool) -> None:
        if not os.path.isdir(self.pending):
            return
        os.makedirs(self._records, exist_ok=True)
        for name in os.listdir(self.pending):
            if verdicts or not name.startswith(_VERDICT):
                os.replace(f"{self.pending}/{name}", f"{self._records}/{name}")

    @property
    def _records(self) -> str:
        return f"{self.root}/{STATE}/stages"

    def _stage(self, value: str, digests: dict[str, str], *, cached: bool) -> Stage:
        files = {name: Path(self._blob(name, digest)) for name, digest in digests.items()}
        return Stage(json.loads(value), files, digests, cached)

    def _blob(self, name: str, digest: str) -> str:
        # Compilers and loaders go by the suffix.
        suffix = re.search(r"\.\w{1,10}$", name, re.ASCII)
        return f"{self.root}/{STATE}/blobs/{digest}{suffix[0] if suffix else ''}"

    def _is_intact(self, name: str, digest: str) -> bool:
        try:
            return digest_file(self._blob(name, digest)) == digest
        except OSError:
            return False

    def _store(self, name: str, content: bytes) -> str:
        digest = digest_bytes(content)
        if not self._is_intact(name, digest):
            storage.write_atomically(self._blob(name, digest), content, 0o555)
        return digest
