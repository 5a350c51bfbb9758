"""Computes keys and digests that are the same in every checkout."""

from collections.abc import Callable, Mapping
from functools import cache, partial

from harness.builds.state import BuildState
from harness.cache.mentions import digest_without_root
from harness.deps.dependencies import names_a_path
from harness.deps.digests import digest_data, digest_parts
from harness.engine.execution import Execution
from harness.engine.keys import Key
from harness.model import Case
from harness.remote.origins import ProductDigests

# Takes a path and its plain digest here, and returns its relocatable digest.
Translate = Callable[[str, str], str]


class RelocatableKeys:
    """Computes the relocatable keys of one run's tasks."""

    def __init__(self, execution: Execution) -> None:
        self._workspace = workspace = execution.workspace
        self._plan = execution.plan
        self._keys = execution.up_to_date.keys
        self._journal = execution.journal
        self._product_digests: dict[int, tuple[BuildState, ProductDigests]] = {}
        self._without_root = cache(
            lambda path, digest: digest_without_root(workspace.files.absolute(path), workspace.root, digest)
        )

    def key_digest(self, case: Case, key: Key) -> str:
        """Return the digest under which all checkouts file a task's passes."""
        return digest_parts({**self.key_parts(case, key), "case": case.slot})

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
        record = self._journal.records.get(task.slot)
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
        record, key = self._journal.records.get(producer.slot), self._keys.compute(producer)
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
