"""Collects what a case's processes measured, and caches it by content.

Each measurement is a file `build/harness/coverage/DIGEST`: a pickled `Measurement` in the envelope of
`storage.save`, under `_VERSION`. A cached result lists the digests of its measurements. A file that is
missing, damaged or of another version loads as None, and the engine then runs its case again.

For a shared cache, a measurement is exported as a pickle, together with the ids of each .gcda file's
functions, which `gcda.relocate_counters` needs in the other checkout.
"""

import marshal
import os
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness import storage
from harness.coverage.instrumentation import WARNINGS_NAME, Arcs, read_arcs
from harness.coverage.native import gcda
from harness.coverage.scope import CoverageScope
from harness.deps.digests import digest_bytes
from harness.layout import STATE, relative

_DIRECTORY = f"{STATE}/coverage"
_VERSION = "2"
_CUT_SHORT = "a process was killed as it saved its counts, which are left out."


class Measurement(NamedTuple):
    """The raw coverage data of a case or an inner test, by path from the project's root.

    C and C++ are kept as the bytes of their .gcda files, which know nothing of lines. So they stay valid
    after an edit that moves lines and leaves the program the same.
    """

    arcs: Arcs
    counters: Mapping[str, bytes] = {}
    # For each .gcda path of an object that the case compiled itself, the notes, which may not last.
    notes: Mapping[str, bytes] = {}
    # What it is known to lack.
    warnings: Sequence[str] = ()


def notes_path(counters: str) -> str:
    """Return the path of the .gcno file that goes with a .gcda file."""
    return counters.removesuffix(".gcda") + ".gcno"


class StoredCoverage(NamedTuple):
    """The digests of some stored measurements, and the Python files that they cover.

    Arcs are line numbers, so the measurements are valid only while those files are unchanged.
    """

    digests: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()


class MeasurementStore:
    """The measurements of one project, by digest."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._loaded: dict[str, Measurement | None] = {}
        # By the file's content: every case of a warm worker leaves the same `loading.arcs`.
        self._worker_arcs: dict[bytes, StoredCoverage] = {}

    def load(self, digest: str) -> Measurement | None:
        """Return a measurement, or None if it is lost."""
        if not self._loaded.get(digest):
            self._loaded[digest] = storage.load(f"{self._root}/{_DIRECTORY}/{digest}", _VERSION)
        return self._loaded[digest]

    def gather(
        self, directory: str, scope: CoverageScope, is_written: Callable[[str], bool]
    ) -> dict[str, StoredCoverage]:
        """Store what a case's processes left in its coverage directory, and return it by label.

        `instrumentation.py` gives the layout. Arcs that coverage.py recorded under a context, as it does for
        each file of a pytest session, take that context as their label. `is_written` says whether the case
        wrote a file.
        """
        from coverage import CoverageException

        found: dict[str, list[StoredCoverage]] = defaultdict(list)
        arcs: dict[str, Arcs] = defaultdict(dict)
        counters: dict[str, dict[str, bytes]] = defaultdict(dict)
        warnings: dict[str, set[str]] = defaultdict(set)
        for label in os.listdir(directory) if os.path.isdir(directory) else ():
            for path, content in self._read_counters(f"{directory}/{label}/gcda"):
                if gcda.is_whole(content):
                    counters[label][path] = content
                else:
                    warnings[label].add(_CUT_SHORT)
            for name in sorted(os.listdir(f"{directory}/{label}")):
                path = f"{directory}/{label}/{name}"
                if name.endswith(".arcs"):
                    found[label].append(self._store_worker_arcs(path, scope))
                elif name == WARNINGS_NAME:
                    warnings[label].update(Path(path).read_text().splitlines())
                elif name.startswith("python") and not name.endswith("-journal"):
                    try:
                        for context, source, file_arcs in _read_database(path):
                            arcs[context or label].setdefault(source, set()).update(file_arcs)
                    except CoverageException:
                        warnings[label].add(_CUT_SHORT)
        for label in {*arcs, *counters, *warnings}:
            notes = {path: self._read_notes(path) for path in counters[label] if is_written(notes_path(path))}
            measurement = Measurement(arcs[label], counters[label], notes, sorted(warnings[label]))
            found[label].append(self._store_included(measurement, scope))
        return {
            label: StoredCoverage(
                tuple(digest for part in parts for digest in part.digests),
                tuple(source for part in parts for source in part.sources),
            )
            for label, parts in found.items()
        }

    def export_measurement(self, digest: str) -> bytes | None:
        """Return a measurement for `import_measurement` in another checkout, or None if it is lost.

        The builds must still be as they were when it was measured, since their notes are read.
        """
        if (measurement := self.load(digest)) is None:
            return None
        functions = {
            path: gcda.function_ids(notes)
            for path in measurement.counters
            if path not in measurement.notes and (notes := self._read_notes(path))
        }
        return pickle.dumps((measurement, functions))

    def import_measurement(self, data: bytes) -> str | None:
        """Store a measurement from another checkout, and return its digest here.

        Return None if this checkout's builds are not of the same sources.
        """
        measurement, functions = pickle.loads(data)
        counters = dict(measurement.counters)
        for path, theirs in functions.items():
            notes = self._read_notes(path)
            if not (relocated := notes and gcda.relocate_counters(counters[path], theirs, notes)):
                return None
            counters[path] = relocated
        return self._save(measurement._replace(counters=counters))

    def _read_notes(self, counters: str) -> bytes:
        """Return the .gcno file of a .gcda path, or nothing if it is gone."""
        with suppress(OSError):
            return Path(self._root, notes_path(counters)).read_bytes()
        return b""

    def _store_worker_arcs(self, path: str, scope: CoverageScope) -> StoredCoverage:
        """Store the arcs in a warm worker's `.arcs` file."""
        content = Path(path).read_bytes()
        if content not in self._worker_arcs:
            self._worker_arcs[content] = self._store_included(Measurement(marshal.loads(content)), scope)
        return self._worker_arcs[content]

    def _read_counters(self, prefix: str) -> Iterator[tuple[str, bytes]]:
        """Yield the .gcda files below a GCOV_PREFIX, with the paths that they would have had without it."""
        for directory, _, names in os.walk(prefix):
            for name in (name for name in names if name.endswith(".gcda")):
                path = relative(self._root, os.path.normpath(f"{directory.removeprefix(prefix)}/{name}"))
                yield path, Path(directory, name).read_bytes()

    def _store_included(self, measurement: Measurement, scope: CoverageScope) -> StoredCoverage:
        """Store a measurement with only the arcs of included files, unless that leaves it empty."""
        named = ((scope.included_name(path), own) for path, own in measurement.arcs.items() if own)
        measurement = measurement._replace(arcs={name: own for name, own in named if name})
        return (
            StoredCoverage((self._save(measurement),), tuple(measurement.arcs))
            if any(measurement)
            else StoredCoverage()
        )

    def _save(self, measurement: Measurement) -> str:
        digest = digest_bytes(pickle.dumps(measurement))
        if not self._loaded.get(digest):
            storage.save(f"{self._root}/{_DIRECTORY}/{digest}", _VERSION, measurement)
            self._loaded[digest] = measurement
        return digest


def _read_database(path: str) -> Iterator[tuple[str, str, set[tuple[int, int]]]]:
    """Yield each context, file and set of arcs in a data file of coverage.py."""
    from coverage import CoverageData

    data = CoverageData(path)
    try:
        data.read()
        for context in data.measured_contexts():
            data.set_query_context(context)
            yield from ((context, file, arcs) for file, arcs in read_arcs(data).items())
    finally:
        data.close(force=True)
