"""The pieces of a case that are remembered on their own, such as the files of a pytest case."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from harness import storage
from harness.deps.check import DependencyCheck
from harness.layout import STATE, path_of_id
from harness.model import Dependency, InnerResult

_VERSION = "4"

Pieces = Mapping[str, InnerResult]


def _path(root: str, slot: str) -> str:
    return f"{root}/{STATE}/pieces/{path_of_id(slot)}.pieces"


def save_pieces(root: str, slot: str, key: str, results: Pieces) -> str:
    """Returns the ticket that loads them. They are too large for the journal, which holds only that."""
    ticket = os.urandom(8).hex()
    # Pieces see much the same. Equal dependencies are made one object, which is pickled once.
    shared: dict[Dependency, Dependency] = {}
    compact = {
        name: result._replace(seen=[shared.setdefault(each, each) for each in result.seen])
        for name, result in results.items()
    }
    storage.save(_path(root, slot), f"{_VERSION} {ticket} {key}", compact)
    return ticket


def load_pieces(root: str, slot: str, key: str, ticket: str) -> Pieces | None:
    """None if they are lost, or were saved under another key."""
    results: Pieces | None = storage.load(_path(root, slot), f"{_VERSION} {ticket} {key}")
    return results


def objections(result: InnerResult, check: DependencyCheck) -> Iterator[str]:
    """The reasons why a piece's pass no longer holds."""
    if result.doubt:
        yield result.doubt
    else:
        yield from check.changes(result.seen)
        yield from check.shared_changes(result.shared)


def mapped(results: Pieces, convert: Callable[[Dependency], Iterable[Dependency]]) -> Pieces:
    """Put what `convert` makes of each dependency in its place. A list that was shared stays so."""
    convert_once = cache(lambda dependency: list(convert(dependency)))

    def converted(dependencies: Iterable[Dependency]) -> list[Dependency]:
        return [own for each in dependencies for own in convert_once(each)]

    lists = {id(result.shared): result.shared for result in results.values()}
    shared = {identity: converted(own) for identity, own in lists.items()}
    return {
        name: result._replace(seen=converted(result.seen), shared=shared[id(result.shared)])
        for name, result in results.items()
    }


def dependencies_of(results: Iterable[InnerResult]) -> set[Dependency]:
    lists = {id(own): own for result in results for own in (result.seen, result.shared)}
    return set().union(*lists.values())
