"""Load a project's manifests, parsing and expanding only those that are not in the cache.

The modules that parse and expand are imported only on a cache miss, to keep start-up fast.

The cache is `build/harness/manifests/`. Each file is a pickle in the envelope of `storage.save`:

- `variables` lists the environment variables that params are read from.
- One file holds the project's `Shared`, with a digest of what it was made from.
- One file for each manifest holds its `_CachedManifest`.

The last two are named by a digest of the manifest's path ("" for `Shared`) and of whether --cov is on. Their
version is the digest of the harness's code and of the params' values. A file of another version is a cache
miss. So is a damaged file, which is removed with a warning. Nothing is saved if parsing or expansion found an
error.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from harness import storage
from harness.deps.digests import digest_bytes, digest_data
from harness.layout import STATE, SUITES
from harness.manifest.nodes import MAX_FILE_BYTES, Node, Problems
from harness.manifest.project import Project, expand_per_file, link
from harness.manifest.shared import GlobMatcher, GlobMatches, KindCatalog, Shared
from harness.manifest.targets import retarget
from harness.model import Case

_NONCE_BYTES = 16


class ExpansionCache:
    """The files that keep expanded manifests between runs, without revealing the params in them.

    A param may be a secret, and its value may be anywhere in an expansion, in any spelling. An entry is
    useful only to a run that has the same values. So if any value came from the command line or the
    environment, the entry is encrypted with those values, and stored as a nonce and the encrypted pickle.

    `version` is the digest of the harness's code, and `params` are those of the command line.
    """

    def __init__(self, root: str, version: str, params: Mapping[str, str]) -> None:
        self._directory, self._version, self._params = f"{root}/{STATE}/manifests", version, params
        self._variables = storage.load(f"{self._directory}/variables", version) or []

    def set_variables(self, names: Collection[str]) -> None:
        """Record which environment variables the params are read from. Call this before `save`."""
        if sorted(names) != self._variables:
            self._variables = sorted(names)
            with suppress(OSError):
                storage.save(f"{self._directory}/variables", self._version, self._variables)

    def load(self, name: str) -> Any:
        """Return what was saved under this name with the same code and param values, or else None."""
        values = self._param_values()
        stored = storage.load(f"{self._directory}/{name}", f"{self._version} {digest_data(values)}")
        return pickle.loads(_xor_cipher(stored[1], stored[0], values)) if stored and values else stored

    def save(self, name: str, entry: object) -> None:
        """Store an entry. A failure to write is ignored, since the cache only saves time."""
        if values := self._param_values():
            nonce = os.urandom(_NONCE_BYTES)
            entry = nonce, _xor_cipher(pickle.dumps(entry, pickle.HIGHEST_PROTOCOL), nonce, values)
        with suppress(OSError):
            storage.save(f"{self._directory}/{name}", f"{self._version} {digest_data(values)}", entry)

    def keep_only(self, names: Collection[str]) -> None:
        """Delete all entries but these."""
        with suppress(OSError):
            for name in set(os.listdir(self._directory)).difference(names, ["variables"]):
                os.unlink(f"{self._directory}/{name}")

    def _param_values(self) -> list[str]:
        """Return the values that params take from the environment and the command line."""
        from_environment = (os.environ.get(name) for name in self._variables)
        from_command_line = (self._params[name] for name in sorted(self._params))
        return [value for value in (*from_environment, *from_command_line) if value]


def _cache_name(file: str, covered: bool) -> str:
    """Return the name in the `ExpansionCache` of a manifest, or for "" of the shared declarations."""
    return digest_data([file, covered])


def _xor_cipher(content: bytes, nonce: bytes, values: list[str]) -> bytes:
    """Encrypt or decrypt, by XOR with SHAKE-256's output for the nonce and the values."""
    stream = hashlib.shake_256(nonce + os.fsencode("\0".join(values))).digest(len(content))
    return (int.from_bytes(content) ^ int.from_bytes(stream)).to_bytes(len(content))


class _CachedManifest(NamedTuple):
    """The cases of a manifest that had no errors, and everything that they depend on."""

    # The digest of the manifest's bytes.
    digest: str
    # It is kept so that `Shared` can be made again without parsing this manifest.
    header: Mapping[str, Node]
    shared_fingerprint: str
    # The digest of the schema of each kind that the cases have.
    schemas: Mapping[str, str]
    matches: GlobMatches
    cases: tuple[Case, ...]


def _deduplicate_settings(cases: Iterable[Case]) -> tuple[Case, ...]:
    """Make equal settings one object, which is then stored once and loaded once on each run."""
    known: dict[str, object] = {}

    def shared(settings: Mapping[str, object]) -> dict[str, object]:
        return {sys.intern(key): known.setdefault(repr(value), value) for key, value in settings.items()}

    return tuple(replace(case, settings=shared(case.settings)) for case in cases)


class Loader:
    """One load of a project's manifests.

    `version` is the digest of the harness's code, and `covered` says whether --cov is on. `warm_up` is called
    with the `kind` of each manifest as soon as it is parsed, so that the kind's worker can start while the
    cases are expanded.
    """

    def __init__(
        self, root: str, version: str, catalog: KindCatalog, warm_up: Callable[[str], None], covered: bool
    ) -> None:
        self._covered = covered
        self._root = root
        self._version = version
        self._catalog = catalog
        self._warm_up = warm_up
        self._problems = Problems()
        self._globs = GlobMatcher(root)
        self._contents: dict[str, bytes] = {}
        self._parsed: dict[str, dict[str, Node]] = {}
        self._schemas: dict[str, str] = {}

    def load(self, params: Mapping[str, str], started_in: str) -> Project:
        """Return the project, or raise one `HarnessError` that lists every mistake in its manifests.

        `params` are those of the command line. `started_in` is the user's working directory, from which a
        relative path in a param starts.
        """
        self._read_files()
        cache = ExpansionCache(self._root, self._version, params)
        digests = {file: digest_bytes(content) for file, content in self._contents.items()}
        entries: dict[str, _CachedManifest] = {}
        for file, digest in digests.items():
            entry = cache.load(self._cache_name(file))
            if entry and entry.digest == digest:
                entries[file] = entry
            elif entry:  # It has been edited, and most likely still has the kinds that it had.
                for kind in entry.schemas.keys() & self._catalog.names():
                    self._warm_up(kind)
        headers = {file: entries[file].header if file in entries else self._header(file) for file in digests}
        # Only manifests with a header go into `Shared`, so editing any other leaves it cached.
        sources = {file: digests[file] for file, header in headers.items() if header}
        shared_key = digest_data([sources, params, self._root, started_in, os.uname().machine])
        shared, is_new = self._load_shared(cache, shared_key, headers, params, started_in)

        cases = {file: entry.cases for file, entry in entries.items() if self._is_up_to_date(entry, shared)}
        fresh = self._expand([file for file in digests if file not in cases], shared, cases)
        if not self._problems.count:
            cache.set_variables(shared.variables)
            if is_new:
                cache.save(self._cache_name(""), (shared_key, shared))
            if fresh:
                cache.keep_only(
                    [_cache_name(file, covered) for file in ("", *digests) for covered in (False, True)]
                )
            for file, (expanded, matches) in fresh.items():
                schemas = {case.kind: self._schema_digest(case.kind) for case in expanded}
                entry = _CachedManifest(
                    digests[file],
                    headers[file],
                    shared.fingerprint,
                    schemas,
                    matches,
                    _deduplicate_settings(expanded),
                )
                cache.save(self._cache_name(file), entry)
        cases |= {file: expanded for file, (expanded, _) in fresh.items()}
        # The rest depends on the file system or on all the manifests, so it is never cached.
        ordered = [case for file in digests for case in cases[file]]
        ordered = expand_per_file(self._root, ordered, self._catalog, self._problems)
        if shared.target and not self._problems.count:
            ordered = retarget(ordered, shared, self._catalog, started_in)
        project = link(self._root, shared, ordered, self._catalog, self._problems)
        return project._replace(digest=digest_data(digests))

    def _read_files(self) -> None:
        """Read every manifest under `suites/`, in sorted order. Links are followed, but not in a cycle."""
        seen = set()
        for directory, directories, names in os.walk(
            f"{self._root}/{SUITES}", onerror=self._report_unreadable, followlinks=True
        ):
            seen.add(os.path.realpath(directory))
            # Names with a leading dot are editors' lock files, checkpoints and the like.
            visible = (name for name in directories if not name.startswith("."))
            directories[:] = sorted(
                name for name in visible if os.path.realpath(f"{directory}/{name}") not in seen
            )
            for name in sorted(names):
                if name.lower().endswith((".yaml", ".yml")) and not name.startswith("."):
                    self._read_file(f"{directory}/{name}")

    def _read_file(self, path: str) -> None:
        try:
            with open(path, "rb") as file:
                # One byte over the limit is enough for the reader to reject the file.
                size = min(os.fstat(file.fileno()).st_size, MAX_FILE_BYTES) + 1
                self._contents[path.removeprefix(self._root + "/")] = file.read(size)
        except OSError as error:
            self._report_unreadable(error)

    def _report_unreadable(self, error: OSError) -> None:
        self._problems.add(os.path.relpath(error.filename, self._root), f"cannot be read: {error.strerror}")
        self._problems.knows_all_names = False

    def _cache_name(self, file: str) -> str:
        return _cache_name(file, self._covered)

    def _parse(self, file: str) -> dict[str, Node]:
        """Return a manifest's top-level keys, parsing it at most once."""
        if file not in self._parsed:
            from harness.manifest import reader

            self._parsed[file] = reader.parse_manifest(file, self._contents[file], self._problems)
            kind = self._parsed[file].get("kind")
            if kind and kind.value in self._catalog.names():
                self._warm_up(str(kind.value))
        return self._parsed[file]

    def _header(self, file: str) -> dict[str, Node]:
        from harness.manifest.schema import SHARED_KEYS

        return {key: node for key, node in self._parse(file).items() if key in SHARED_KEYS}

    def _load_shared(
        self,
        cache: ExpansionCache,
        key: str,
        headers: Mapping[str, Mapping[str, Node]],
        params: Mapping[str, str],
        started_in: str,
    ) -> tuple[Shared, bool]:
        """Return the shared declarations, and whether they were made anew and so need saving."""
        stored_key, shared = cache.load(self._cache_name("")) or ("", None)
        if (
            shared
            and stored_key == key
            and self._globs.still_match(shared.matches)
            and all(os.environ.get(name) == value for name, value in shared.variables.items())
        ):
            return shared, False
        from harness.manifest.declarations import Declarations

        declarations = Declarations(self._root, headers.values(), self._covered, self._problems)
        return declarations.resolve(params, started_in, self._catalog), True

    def _schema_digest(self, kind: str) -> str:
        if kind not in self._schemas:
            self._schemas[kind] = (
                digest_data(self._catalog.schema(kind)) if kind in self._catalog.names() else ""
            )
        return self._schemas[kind]

    def _is_up_to_date(self, entry: _CachedManifest, shared: Shared) -> bool:
        """Return whether the cached cases of an unchanged manifest are still valid."""
        return (
            entry.shared_fingerprint == shared.fingerprint
            and self._globs.still_match(entry.matches)
            and all(self._schema_digest(kind) == digest for kind, digest in entry.schemas.items())
        )

    def _expand(
        self, files: list[str], shared: Shared, others: Mapping[str, tuple[Case, ...]]
    ) -> dict[str, tuple[tuple[Case, ...], GlobMatches]]:
        """Return each file's cases and glob matches. `others` holds the cases that came from the cache."""
        if not files:
            return {}
        from harness.manifest.expansion import expand_files

        documents = {file: self._parse(file) for file in files}
        case_count = sum(map(len, others.values()))
        return expand_files(documents, shared, self._catalog, self._root, case_count, self._problems)
