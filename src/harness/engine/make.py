"""Says when a command build that runs Make must remake everything, because time stamps would mislead it."""

import re

from harness.cache.digests import digest_parts
from harness.cache.journal import Record
from harness.engine.keys import Key
from harness.model import Case


def runs_make(case: Case) -> bool:
    return case.is_build and bool(re.search(r"(?<![\w.-])g?make(?![\w./-])", str(case.settings.get("run"))))


def setup_of(key: Key) -> str:
    """All of a key that Make does not look at, such as flags and variables."""
    return digest_parts(
        {label: digest for label, digest in key.parts.items() if not label.startswith(("file ", "harness"))}
    )


def would_be_misled(key: Key, record: Record, twin: Record | None) -> bool:
    """`twin` is the build's record with --cov if this run is without, and the other way round."""
    ended = record.ran[1]
    if record.made_under != setup_of(key) or (twin and twin.ran[1] > ended):
        return True
    stamps = (state.stamp for snapshot in key.snapshots.values() for state in snapshot.files.values())
    return any(changed > ended >= modified for changed, modified, *_ in filter(None, stamps))
