"""Decides whether a remembered pass still holds, and if not, says why in words."""

from collections.abc import Iterator, Mapping

from harness.cache.digests import digest_data
from harness.cache.files import MISSING, stamp_of
from harness.cache.journal import Record
from harness.cache.snapshots import Snapshots
from harness.engine.keys import Key, Keys
from harness.kinds.cmake.ledger import ALL
from harness.model import Case

CMAKE_IS_ASKED = "CMake is always asked"
DISTURBED = "changed while it last ran"

_MOST_NAMED = 3
_PHRASES = {
    "file": "{} changed",
    "code": "the kind's code changed",
    "harness": "the harness changed",
    "tool": "the tool {} changed",
    "variable": "the variable {} changed",
    "package": "the package {} changed",
    "need": "what goes into {} changed",
    "coverage": "what coverage measures changed",
    "platform": "the platform changed",
    "setting": "the setting '{}' changed",
}


def reason_to_run(case: Case, key: Key, record: Record | None, keys: Keys, snapshots: Snapshots) -> str:
    """Empty if the record is a pass that may be reused."""
    if case.is_cmake:
        edits = _edits_since_built(case, keys, snapshots)
        if record and record.parts and record.parts.get("setup") != cmake_setup(case):
            edits.insert(0, "its settings changed")
        return ", ".join(edits[:_MOST_NAMED]) or CMAKE_IS_ASKED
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


def cmake_setup(call: Case) -> str:
    return digest_data([{**call.settings, "targets": None}, call.env])


def _edits_since_built(call: Case, keys: Keys, snapshots: Snapshots) -> list[str]:
    """Why a `cmake` build is likely to have work to do. It runs either way."""
    ledger, targets = keys.ledger(call), call.settings.get("targets", [ALL])
    if unbuilt := [target for target in targets if target not in ledger.targets]:
        return [f"{unbuilt[0]} has not been built"]
    files, built = snapshots.files, ledger.of(targets)
    sources = {**ledger.scripts, **{path: state for own in built for path, state in own.sources.items()}}
    edited = [
        f"{path} changed" for path, state in sources.items() if files.state(path).digest != state.digest
    ]
    artifacts = sorted({path for own in built for path in own.artifacts})
    return sorted(edited) + [f"{path} is missing" for path in artifacts if not stamp_of(files.absolute(path))]


def changed_discoveries(record: Record, snapshots: Snapshots) -> list[str]:
    found = record.discovered.items()
    return [f"{path} changed" for path, digest in found if snapshots.recent(path).digest != digest]


def _changed_pieces(case: Case, record: Record, snapshots: Snapshots) -> list[str]:
    from harness.cache.pieces import load_pieces, objections

    pieces = load_pieces(snapshots.files.root, case.slot, record.key, record.ticket)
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
