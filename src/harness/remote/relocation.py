"""Makes keys, digests and dependencies independent of where a checkout lies.

Paths inside the project are relative already, and source files are the same everywhere. Two things differ:

- A built file may embed the root's path. A text file is then digested with the root left out. A binary is
  identified by what went into it instead of by its bytes.
- An external dependency, which is one outside the project, may have been reached from the root.
  `relocate_dependency` maps it to this checkout.
"""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from pathlib import PurePosixPath

from harness.builds.state import BuildState
from harness.cache.embedded_root import relocatable_digest
from harness.deps.digests import digest_data, digest_parts
from harness.deps.file_digests import MISSING
from harness.deps.fingerprints import STAT_KINDS, names_a_path
from harness.engine.execution import Execution
from harness.engine.keys import Key
from harness.model import Case, Dependency

# Takes a path and its plain digest here, and returns its relocatable digest.
Translate = Callable[[str, str], str]

# An editable install leaves the harness outside Python's own directories.
_INSTALLED = (sys.prefix, sys.base_prefix, str(PurePosixPath(__file__).parents[2]))


class RelocatableKeys:
    """Computes the relocatable keys of one run's tasks."""

    def __init__(self, execution: Execution) -> None:
        self._workspace = workspace = execution.workspace
        self._plan = execution.plan
        self._keys = execution.up_to_date.keys
        self._journal = execution.journal
        self._product_digests: dict[int, tuple[BuildState, ProductDigests]] = {}
        self._without_root = cache(
            lambda path, digest: relocatable_digest(workspace.files.absolute(path), workspace.root, digest)
        )

    def key_digest(self, case: Case, key: Key) -> str:
        """Return the digest under which all checkouts file a task's passes."""
        return digest_parts({**self.key_parts(case, key), "case": case.cache_id})

    def key_parts(self, case: Case, key: Key) -> dict[str, str]:
        """Return the parts of a key, with relocatable labels and digests."""
        parts, translate = dict(key.parts), self.translator(case)
        # Only built files can differ, and a task with no dependencies has none in its key.
        for label, snapshot in key.snapshots.items() if self._plan.needs[case.id] else ():
            own = {path: state.digest for path, state in snapshot.files.items()}
            if label.startswith(("file ", "tool ")):
                translated = {path: translate(path, digest) for path, digest in own.items()}
                parts[label] = parts[label] if translated == own else digest_parts(translated)
        return {self.label(label): digest for label, digest in parts.items()}

    def label(self, label: str) -> str:
        """Return a part's label with the root left out."""
        return label.replace(f" {self._workspace.root}/", " ./")

    def translator(self, case: Case) -> Translate:
        """Return a function that gives the relocatable digests of the files that a task may read.

        All the task's dependencies must be done.
        """
        upstream = self._plan.upstream(case)
        recent = self._workspace.snapshots.recent
        producers = {
            path: task
            for task in upstream
            for pattern in self._outputs(task)
            for path in recent(pattern).files
        }
        return partial(self._translate, producers, [task for task in upstream if task.is_configured])

    def _outputs(self, task: Case) -> list[str]:
        record = self._journal.records.get(task.cache_id)
        return [*task.outputs, *(record.outputs if record else ())]

    def _translate(self, producers: Mapping[str, Case], calls: list[Case], path: str, digest: str) -> str:
        if path in producers and not producers[path].is_configured:
            return self._without_root(path, digest) or self._digest_by_producer(producers[path], path, digest)
        for call in calls:
            if path.startswith(call.settings["build"] + "/"):
                state = self._keys.build_state(call)
                if id(state) not in self._product_digests:
                    self._product_digests = {id(state): (state, ProductDigests(state, self._without_root))}
                return self._product_digests[id(state)][1].digest_of(path, digest)
        return digest

    def _digest_by_producer(self, producer: Case, path: str, digest: str) -> str:
        """Return a digest of what went into an output: its producer's key, and the files that it read.

        That needs a record that the producer's current inputs gave exactly these bytes. Without one, the
        plain digest is returned.
        """
        record, key = self._journal.records.get(producer.cache_id), self._keys.compute(producer)
        if record is None or record.key != key.digest:
            return digest
        for pattern, made in record.outputs.items():
            snapshot = self._workspace.snapshots.recent(pattern)
            if snapshot.digest == made and path in snapshot.files and snapshot.files[path].digest == digest:
                translate = self.translator(producer)
                read = self._workspace.dependencies.unpack(record.dependencies)
                own = {each.path for each in read if each.kind == "product"}
                sources = {
                    each.path: translate(each.path, each.fingerprint)
                    for each in read
                    if each.kind in ("content", "names", "link")
                    and each.path not in own
                    and names_a_path(each)
                }
                return digest_data([self.key_digest(producer, key), sources, path])
        return digest


class ProductDigests:
    """The relocatable digests of one configured build's products.

    `without_root` gives a file's digest with the root left out, or None for a binary that embeds the root.
    Such a binary is identified by the commands and the files that it was built from.
    """

    def __init__(self, state: BuildState, without_root: Callable[[str, str], str | None]) -> None:
        self._state, self._without_root = state, without_root
        self._producers = state.producers()
        self._known: dict[tuple[str, str], str] = {}

    def digest_of(self, path: str, digest: str) -> str:
        """Return the relocatable digest of a file whose plain digest is `digest`."""
        if (path, digest) not in self._known:
            # This ends the recursion if steps read one another's products in a cycle.
            self._known[path, digest] = digest
            self._known[path, digest] = self._without_root(path, digest) or self._digest_by_steps(
                path, digest
            )
        return self._known[path, digest]

    def _digest_by_steps(self, path: str, digest: str) -> str:
        """Return a digest of what went into a product, or its plain digest if that is not reliably known."""
        steps = [self._state.steps[name] for name in self._producers.get(path, ())]
        if not steps or any(step.products[path].fingerprint != digest for step in steps):
            return digest
        dependencies = {each for step in steps for each in (*step.dependencies, *step.inherited)}
        if any(each.kind == "always" for each in dependencies):
            return digest
        # Failed look-ups are left out. They vary with PATH and the root, and did not go into the product.
        read = {
            each.path: self.digest_of(each.path, each.fingerprint)
            if each.path[0] != "/"
            else each.fingerprint
            for each in dependencies
            if each.kind in ("content", "names", "link") and names_a_path(each)
        }
        return digest_data([path, sorted(step.signature for step in steps), read])


def relocate_dependency(dependency: Dependency, other_root: str, own_root: str) -> Iterator[Dependency]:
    """Yield the dependencies that must hold here for one of another checkout's to count as unchanged.

    A path outside the root may have been written in full, or reached from the root by `..`. The observer
    cannot tell which, so it must hold both ways.
    """
    path = dependency.path
    parents = [str(folder) for folder in PurePosixPath(other_root).parents] if path.startswith("/") else []
    installed = _installations(other_root, own_root, *sys.path) if parents else ()
    # An installed file is at the same place for both checkouts, and so are the directories on the way to it.
    is_on_the_way = dependency.kind in STAT_KINDS and any(each.startswith(f"{path}/") for each in installed)
    if other_root == own_root or not parents or is_on_the_way or f"{path}/".startswith(installed):
        yield dependency
    elif path in parents and dependency.kind in STAT_KINDS:
        return  # It only looked at a directory above its root, as in resolving a path.
    elif os.path.dirname(path) in parents and dependency.fingerprint in (MISSING, ""):
        # A search upwards that found nothing, as pytest's for its settings, must find nothing here.
        yield dependency
        for folder in PurePosixPath(own_root).parents:
            yield dependency._replace(path=str(folder / os.path.basename(path)))
    else:
        yield dependency
        if os.path.commonpath([other_root, path]) != "/":
            beside = os.path.normpath(os.path.join(own_root, os.path.relpath(path, other_root)))
            yield dependency._replace(path=beside)


@cache
def _installations(other_root: str, own_root: str, *python_path: str) -> tuple[str, ...]:
    """Return the prefixes of Python, its modules and PATH's programs, which no task reaches from its root."""
    bins = [os.path.realpath(each) for each in os.get_exec_path() if each.startswith("/")]
    modules = [os.path.realpath(each) for each in python_path if each.startswith("/")]
    prefixes = (
        each.rstrip("/") + "/" for each in (*_INSTALLED, *modules, *bins, *map(os.path.dirname, bins))
    )
    return tuple(
        each
        for each in prefixes
        if not (f"{other_root}/".startswith(each) or f"{own_root}/".startswith(each))
    )
