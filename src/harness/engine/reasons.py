"""Decides whether a remembered pass still holds, and if not, says why in words."""

from collections.abc import Iterator, Mapping

from harness.cache.files import MISSING
from harness.cache.journal import Record
from harness.cache.snapshots import Snapshots
from harness.deps.dependencies import HOME
from harness.engine.keys import Key, Keys
from harness.engine.workspace import Workspace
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
    "coverage": "what coverage measures changed",
    "platform": "the platform changed",
    "folder": "the project has moved",
    "setting": "the setting '{}' changed",
}


def reason_to_run(case: Case, key: Key, record: Record | None, keys: Keys, workspace: Workspace) -> str:
    """Empty if the record is a pass that may be reused."""
    snapshots = workspace.snapshots
    if key.always_runs:
        return f"{key.always_runs}, so it always runs"
    if record is None:
        return "it has not run before"
    if not record.key:
        return record.note
    reasons: list[str] = []
    if record.key != key.digest:
        reasons += _changed_parts(record.parts, keys.detailed_parts(case, key), key, snapshots)
        reasons = reasons or ["its key changed"]
    if case.is_configured and (others := set(case.settings.get("targets", ())).difference(record.targets)):
        reasons.append(f"it was not asked for {min(others)} when it last ran")
    if record.part != case.part:
        reasons.append(f"it last ran {record.part or 'all its tests'}")
    for pattern, digest in record.outputs.items():
        if (now := snapshots.recent(pattern).digest) != digest:
            reasons.append(f"its output {pattern} {'is missing' if now == MISSING else 'was altered'}")
    if record.dependencies:
        reasons += _most_telling(changed_dependencies(key, record, workspace))
    if record.ticket:
        reasons += _most_telling(_changed_pieces(case, key, record, workspace))
    if not reasons:
        return ""
    named = list(dict.fromkeys(reasons))
    if len(named) > _MOST_NAMED:
        named[_MOST_NAMED:] = [f"and {len(named) - _MOST_NAMED} more"]
    return ", ".join(named)


def changed_dependencies(key: Key, record: Record, workspace: Workspace) -> list[str]:
    return workspace.dependencies.changes(record.dependencies, workspace.recent_check(key.environment))


def _most_telling(changes: list[str]) -> list[str]:
    """Put the project's own files first, and drop what is said again of a path through HOME."""
    plain = [change for change in changes if not change.startswith(HOME)]
    said = {change.rpartition("/")[2] for change in plain}
    through_home = [each for each in changes if each.startswith(HOME) and each.rpartition("/")[2] not in said]
    return sorted(plain, key=lambda change: (change.startswith("/"), change)) + through_home


def _changed_pieces(case: Case, key: Key, record: Record, workspace: Workspace) -> list[str]:
    from harness.deps.pieces import load_pieces, objections

    pieces = load_pieces(workspace.root, case.slot, record.key, record.ticket)
    if pieces is None:
        return ["the record of what it read is lost"]
    check = workspace.recent_check(key.environment)
    return list({reason for piece in pieces.values() for reason in objections(piece, check)})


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
