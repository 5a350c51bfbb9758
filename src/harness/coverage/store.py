"""Collects what a case's processes measured, and caches it by content.

Each measurement is a file `build/harness/coverage/DIGEST`: a pickled `Measurement` in the envelope of
`storage.save`, under `_VERSION`. A cached result lists the digests of its measurements. A file that is
missing, damaged or of another version loads as None, and the engine then runs its case again.

For a shared cache, a measurement is exported as a pickle of `(arcs, counters)`. There each .gcda file comes
with the ids of its functions, which `gcda.relocate_counters` needs in the other checkout.
"""

import marshal
import os
import pickle
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness import storage
from harness.coverage import gcda
from harness.coverage.instrumentation import Arcs, read_arcs
from harness.coverage.scope import CoverageScope
from harness.deps.digests import digest_bytes
from harness.layout import STATE, relative

_DIRECTORY = f"{STATE}/coverage"
_VERSION = "1"


class Measurement(NamedTuple):
    """The raw coverage data of a case or an inner test, by path from the project's root.

    C and C++ are kept as the bytes of their .gcda files, which know nothing of lines. So they stay valid
    after an edit that moves lines and leaves the program the same.
    """

    arcs: Arcs
    counters: Mapping[str, bytes]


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

    def gather(self, directory: str, scope: CoverageScope) -> dict[str, StoredCoverage]:
        """Store what a case's processes left in its coverage directory, and return it by label.

        `instrumentation.py` gives the layout. Arcs that coverage.py recorded under a context, as it does for
        each file of a pytest session, take that context as their label.
        """
        found: dict[str, list[StoredCoverage]] = defaultdict(list)
        arcs: dict[str, Arcs] = defaultdict(dict)
        counters: dict[str, dict[str, bytes]] = {}
        for label in os.listdir(directory) if os.path.isdir(directory) else ():
            counters[label] = self._read_counters(f"{directory}/{label}/gcda")
            for name in sorted(os.listdir(f"{directory}/{label}")):
                path = f"{directory}/{label}/{name}"
                if name.endswith(".arcs"):
                    found[label].append(self._store_worker_arcs(path, scope))
                elif name.startswith("python"):
                    for context, source, file_arcs in _read_database(path):
                        arcs[context or label].setdefault(source, set()).update(file_arcs)
        for label in arcs.keys() | counters.keys():
            found[label].append(self._store_included(arcs[label], counters.get(label, {}), scope))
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
        arcs = {path: sorted(file_arcs) for path, file_arcs in measurement.arcs.items()}
        counters = {
            path: (content, gcda.function_ids(notes))
            for path, content in measurement.counters.items()
            if (notes := self._read_notes(path))
        }
        return pickle.dumps((arcs, counters))

    def import_measurement(self, data: bytes) -> str | None:
        """Store a measurement from another checkout, and return its digest here.

        Return None if this checkout's builds are not of the same sources.
        """
        arcs, theirs = pickle.loads(data)
        counters = {}
        for path, (content, functions) in theirs.items():
            if notes := self._read_notes(path):
                if not (relocated := gcda.relocate_counters(content, functions, notes)):
                    return None
                counters[path] = relocated
        return self._save(Measurement({path: set(file_arcs) for path, file_arcs in arcs.items()}, counters))

    def _read_notes(self, counters: str) -> bytes:
        """Return the .gcno file of a .gcda path, or nothing if a test built that object and removed it."""
        with suppress(OSError):
            return Path(self._root, counters.removesuffix(".gcda") + ".gcno").read_bytes()
        return b""

    def keep_only(self, digests: Collection[str]) -> None:
        """Delete every stored measurement but these."""
        with suppress(FileNotFoundError):
            for name in set(os.listdir(f"{self._root}/{_DIRECTORY}")).difference(digests):
                storage.remove_tree(f"{self._root}/{_DIRECTORY}/{name}")

    def _store_worker_arcs(self, path: str, scope: CoverageScope) -> StoredCoverage:
        """Store the arcs in a warm worker's `.arcs` file."""
        content = Path(path).read_bytes()
        if content not in self._worker_arcs:
            self._worker_arcs[content] = self._store_included(marshal.loads(content), {}, scope)
        return self._worker_arcs[content]

    def _read_counters(self, prefix: str) -> dict[str, bytes]:
        """Read the .gcda files below a GCOV_PREFIX, by the paths that they would have had without it."""
        counters = {}
        for directory, _, names in os.walk(prefix):
            for name in (name for name in names if name.endswith(".gcda")):
                with open(f"{directory}/{name}", "rb") as file:
                    counters[relative(self._root, f"{directory.removeprefix(prefix)}/{name}")] = file.read()
        return counters

    def _store_included(
        self, arcs: Arcs, counters: Mapping[str, bytes], scope: CoverageScope
    ) -> StoredCoverage:
        """Store the counters, and the arcs of included files, as one measurement unless it is empty."""
        named = {relative(self._root, path): file_arcs for path, file_arcs in arcs.items() if file_arcs}
        measurement = Measurement(
            {path: file_arcs for path, file_arcs in named.items() if scope.includes(path)}, counters
        )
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
    """Yield each context, file and set of arcs in a data file of coverage.py. A damaged one ends early."""
    from coverage import CoverageData, CoverageException

    data = CoverageData(path)
    try:
        data.read()
        for context in data.measured_contexts():
            data.set_query_context(context)
            yield from ((context, file, arcs) for file, arcs in read_arcs(data).items())
    except CoverageException:  # Its process was killed as it wrote.
        return
    finally:
        data.close(force=True)
