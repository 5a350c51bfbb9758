"""The pieces of a case that are remembered on their own, such as the files of a pytest case."""

import os
from collections.abc import Iterator, Mapping

from harness.cache import storage
from harness.cache.digests import digest_data
from harness.cache.files import FileDigests
from harness.deps.check import DependencyCheck
from harness.deps.dependencies import DISTURBED
from harness.layout import STATE, path_of_id
from harness.model import Dependency, Piece

_VERSION = "3"

Pieces = Mapping[str, Piece]


def _path(root: str, slot: str) -> str:
    return f"{root}/{STATE}/pieces/{path_of_id(slot)}.pieces"


def save_pieces(root: str, slot: str, key: str, pieces: Pieces) -> str:
    """Returns the ticket that loads them. They are too large for the journal, which holds only that."""
    ticket = os.urandom(8).hex()
    # Pieces see much the same. Equal dependencies are made one object, which is pickled once.
    shared: dict[Dependency, Dependency] = {}
    compact = {
        name: piece._replace(seen=[shared.setdefault(each, each) for each in piece.seen])
        for name, piece in pieces.items()
    }
    storage.save(_path(root, slot), f"{_VERSION} {ticket} {key}", compact)
    return ticket


def load_pieces(root: str, slot: str, key: str, ticket: str) -> Pieces | None:
    """None if they are lost, or were saved under another key."""
    pieces: Pieces | None = storage.load(_path(root, slot), f"{_VERSION} {ticket} {key}")
    return pieces


def objections(piece: Piece, check: DependencyCheck) -> Iterator[str]:
    """The reasons why a piece's pass no longer holds."""
    if piece.doubt:
        yield piece.doubt
    else:
        yield from check.changes(piece.seen)


def hand_in(folder: str, name: str, piece: Piece) -> None:
    """Leaves a new piece where the main process finds it, even if the case goes on to crash."""
    storage.save(f"{folder}/{digest_data(name)}", _VERSION, (name, piece))


def collect(root: str, folder: str) -> Pieces:
    """Return the pieces handed in. Where a dependency has a stamp in the place of a digest, that is added."""
    if not os.path.isdir(folder):
        return {}
    files = FileDigests(root)  # Never saved: see `DependencyCheck.fingerprint`.
    check = DependencyCheck(files, {})
    entries = (storage.load(f"{folder}/{name}", _VERSION) for name in os.listdir(folder))
    return {name: _completed(piece, files, check) for name, piece in filter(None, entries)}


def _completed(piece: Piece, files: FileDigests, check: DependencyCheck) -> Piece:
    if piece.doubt:
        return piece._replace(seen=())
    if not any(each.stamp for each in piece.seen):
        return piece
    seen = []
    for dependency in piece.seen:
        if dependency.kind == "content":
            state = files.state(dependency.path)
            held_still = state.stamp == dependency.stamp
            seen.append(dependency._replace(fingerprint=state.digest))
        else:
            held_still = not check.change(dependency)
            seen.append(dependency)
        if not held_still:
            return piece._replace(seen=(), doubt=f"{dependency.path} {DISTURBED}")
    return piece._replace(seen=seen)
