"""Stores the cached passes of a case's inner tests, such as the files of a pytest case.

Each has its own dependencies, so after an edit only the affected tests run again. They are too large for the
journal, and lie in `build/harness/pieces/ID.pieces`: a mapping from names to `InnerResult`, written by
`storage.save`. The file's version line also holds the case's key and a random id, which the journal's record
repeats. So results are loaded only for the record and the key that they were saved with. If the file is lost
or damaged, all the case's tests run again.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from harness import storage
from harness.deps.check import DependencyCheck
from harness.layout import STATE, id_to_path
from harness.model import Dependency, InnerResult

_VERSION = "4"

# By the name of the inner test.
InnerResults = Mapping[str, InnerResult]


def inner_results_path(cache_id: str) -> str:
    """Return the path of a case's inner results, from the project's root."""
    return f"{STATE}/pieces/{id_to_path(cache_id)}.pieces"


def save_inner_results(root: str, cache_id: str, key: str, results: InnerResults) -> str:
    """Store a case's inner results under its key, and return the id that is needed to load them."""
    results_id = os.urandom(8).hex()
    # Tests have many dependencies in common. Equal ones are made one object, which is pickled only once.
    shared: dict[Dependency, Dependency] = {}
    compact = {
        name: result._replace(dependencies=[shared.setdefault(each, each) for each in result.dependencies])
        for name, result in results.items()
    }
    storage.save(f"{root}/{inner_results_path(cache_id)}", f"{_VERSION} {results_id} {key}", compact)
    return results_id


def load_inner_results(root: str, cache_id: str, key: str, results_id: str) -> InnerResults | None:
    """Return a case's inner results, or None if they are lost or were saved with another key or id."""
    results: InnerResults | None = storage.load(
        f"{root}/{inner_results_path(cache_id)}", f"{_VERSION} {results_id} {key}"
    )
    return results


def stale_reasons(result: InnerResult, check: DependencyCheck) -> Iterator[str]:
    """Yield the reasons why a cached inner result cannot be reused. There are none if it is up to date."""
    if result.rerun_reason:
        yield result.rerun_reason
    else:
        yield from check.changes(result.dependencies)
        yield from check.shared_changes(result.shared)


def map_dependencies(
    results: InnerResults, convert: Callable[[Dependency], Iterable[Dependency]]
) -> InnerResults:
    """Return the results with each dependency replaced by those that `convert` returns for it.

    A list of dependencies that several results share remains shared.
    """
    convert_once = cache(lambda dependency: list(convert(dependency)))

    def converted(dependencies: Iterable[Dependency]) -> list[Dependency]:
        return [own for each in dependencies for own in convert_once(each)]

    lists = {id(result.shared): result.shared for result in results.values()}
    shared = {list_id: converted(own) for list_id, own in lists.items()}
    return {
        name: result._replace(dependencies=converted(result.dependencies), shared=shared[id(result.shared)])
        for name, result in results.items()
    }


def all_dependencies(results: Iterable[InnerResult]) -> set[Dependency]:
    """Return every dependency of any of the results, going through each shared list only once."""
    lists = {id(own): own for result in results for own in (result.dependencies, result.shared)}
    return set().union(*lists.values())
