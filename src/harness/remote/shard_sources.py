"""Records which sources a shard started from, so that `harness merge` can reject shards that differ."""

import os
import subprocess
from collections.abc import Iterable
from contextlib import suppress

from harness.cache.inner_results import dependencies_of, load_pieces
from harness.cache.journal import Journal
from harness.deps.file_digests import stamp_of
from harness.deps.globs import PatternSet
from harness.engine.checkout import source_files
from harness.engine.keys import Keys
from harness.engine.workspace import Workspace
from harness.manifest.project import Project
from harness.model import Dependency, Result, Status


def git_tree_hash(root: str) -> str:
    """Return Git's hash of the committed files, or an empty text outside a Git repository."""
    return "".join(_git(root, "rev-parse", "--verify", "HEAD^{tree}")).strip()


class SourceSnapshot:
    """The project's source files as they were before a shard ran anything.

    With it, `harness merge` can reject shards that ran different sources.
    """

    def __init__(self, workspace: Workspace, project: Project) -> None:
        self._workspace, root = workspace, workspace.root
        self.tree = git_tree_hash(root)
        listed = _git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        ignored = PatternSet(paths=[path.rstrip("/") for path in listed])
        paths = [path for path in source_files(root, project) if not path.startswith("build/")]
        self._stamps = {path: stamp_of(workspace.files.absolute(path)) for path in paths}
        # The digest of each source file that Git does not ignore.
        self.digests = {path: self._digest(path) for path in paths if not ignored.covers(path)}

    def used_digests(self, results: Iterable[Result], keys: Keys, journal: Journal) -> dict[str, str]:
        """Return the digests of the source files that these results depend on.

        Files that a task has made or changed are left out. If a task's inputs are unknown, every file that
        Git tracks counts as used.
        """
        found, patterns, has_unknown_inputs = set[Dependency](), dict[str, Iterable[str]](), False
        for case in (result.case for result in results if result.status is not Status.SKIPPED):
            if record := journal.records.get(case.slot):
                key, root = keys.compute(case), self._workspace.root
                inner_results = record.ticket and load_pieces(
                    root, case.slot, record.key or record.refuted, record.ticket
                )
                found |= dependencies_of((inner_results or {}).values())
                found.update(self._workspace.dependencies.unpack(record.dependencies))
                patterns |= {each.pattern: each.files for each in key.snapshots.values()}
                has_unknown_inputs |= bool(key.always_run_reason) and not key.is_observed
        used = {each.path for each in found if each.kind == "content"}.union(*patterns.values())
        if has_unknown_inputs:
            used.update(_git(self._workspace.root, "ls-files", "-z"))
        used -= {each.path for each in found if each.kind == "product"}
        return {
            path: self._digest(path)
            for path in used & self._stamps.keys()
            if stamp_of(self._workspace.files.absolute(path)) == self._stamps[path]
        }

    def _digest(self, path: str) -> str:
        return self._workspace.files.state(path).digest.rstrip("x")


def _git(root: str, *arguments: str) -> list[str]:
    """Run Git and return its output, split at NULs. The list is empty if Git is missing or fails."""
    with suppress(OSError, subprocess.CalledProcessError):
        output = subprocess.check_output(["git", *arguments], cwd=root, stderr=subprocess.DEVNULL)
        return list(filter(None, os.fsdecode(output).split("\0")))
    return []
