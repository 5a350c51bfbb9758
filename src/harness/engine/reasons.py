"""Decides whether a remembered pass still holds, and if not, says why in words."""

from collections.abc import Iterator, Mapping

from harness.cache.files import MISSING
from harness.cache.journal import Record
from harness.cache.snapshots import Snapshots
from harness.engine.keys import Key, Keys
from harness.model import Case

_MOST_NAMED = 3
_PHRASES = {
    "file": "{} changed",
    "code": "the kind's code changed",
    "harness": "the harness changed",
    "tool": "the tool {} changed",
    "variable": "the variable {} changed",
    "package": "the package {} changed",
    "need": "what goes into {} changed",
    "platform": "the platform changed",
    "setting": "the setting '{}' changed",
}


def reason_to_run(case: Case, key: Key, record: Record | None, keys: Keys, snapshots: Snapshots) -> str:
    """Empty if the record is a pass that may be reused."""
    if key.always_runs:
        return "it has no `inputs` key, so it always runs"
    if record is None:
        return "it has not run before"
    if not record.key:
        return record.note
    reasons: list[str] = []
    if record.key != key.digest:
        reasons += _changed_parts(record.parts, keys.detailed_parts(case, key), key, snapshots)
        reasons = reasons or ["its key changed"]
    for pattern, digest in record.outputs.items():
        if (now := snapshots.recent(pattern).digest) != digest:
            reasons.append(f"its output {pattern} {'is missing' if now == MISSING else 'was altered'}")
    reasons += changed_discoveries(record, snapshots)
    if record.ticket:
        reasons += _changed_pieces(case, record, snapshots)
    named = list(dict.fromkeys(reasons))
    if len(named) > _MOST_NAMED:
        named[_MOST_NAMED:] = [f"and {len(named) - _MOST_NAMED} more"]
    return ", ".join(named)


def changed_discoveries(record: Record, snapshots: Snapshots) -> list[str]:
    found = record.discovered.items()
    return [f"{path} changed" for path, digest in found if snapshots.recent(path).digest != digest]


def _changed_pieces(case: Case, record: Record, snapshots: Snapshots) -> list[str]:
    from harness.cache.pieces import load_pieces, objections

    pieces = load_pieces(snapshots.files.root, case.id, record.key, record.ticket)
    if pieces is None:
        return ["the record of what it read is lost"]
    review = snapshots.recent_review()
    return sorted({reason for piece in pieces.values() for reason in objections(piece, review)})


def _changed_parts(
    old: Mapping[str, str], new: Mapping[str, str], key: Key, snapshots: Snapshots
) -> Iterator[str]:
    changed = [label for label in {**new, **old} if old.get(label) != new.get(label)]
    # A part that came or went follows from a changed setting, which is the better thing to name.
    for label in sorted(changed, key=lambda label: label not in old or label not in new):
        sort, _, name = label.partition(" ")
        if sort in ("file", "code") and label in old and label in new:
            yield from snapshots.differences(old[label], key.snapshots[label])
        elif sort not in ("file", "tool") or (label in old and label in new):
            yield _PHRASES[sort].format(name)
