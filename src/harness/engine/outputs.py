"""Removes a task's old outputs, claims its new ones, and checks that it wrote them.

To claim a file is to record in `Ownership` that a task created it. Only a claimed file is ever deleted, so
when in doubt a file is not claimed. Here a `path` is as the manifest spells it, and a `name` is that path in
the form that `Ownership` and the observer use.
"""

import os
import stat
from collections.abc import Collection, Container, Iterable, Mapping
from contextlib import suppress
from itertools import takewhile

from harness.builds.state import state_path
from harness.cache.ownership import Ownership
from harness.deps.file_digests import DIRECTORY, Stamp, stat_stamp
from harness.deps.footprint import Change
from harness.deps.globs import GlobSearch, is_glob
from harness.deps.observer.trace import has_file_type
from harness.engine.workspace import Workspace
from harness.layout import STATE, relative
from harness.model import Case

_BUILD = os.path.dirname(STATE)


def make_parents(root: str, patterns: Iterable[str]) -> list[str]:
    """Create the directories above these paths and globs, and return those that were missing."""
    made = []
    for pattern in patterns:
        parents = list(takewhile(lambda part: not is_glob(part), pattern.split("/")[:-1]))
        for length in range(1, len(parents) + 1):
            folder = "/".join(parents[:length]) or "/"
            with suppress(OSError):
                os.mkdir(os.path.join(root, folder))
                made.append(folder)
    return made


class Outputs:
    """The output files of one task. Call `prepare` before each attempt, and `claim` after it.

    A file among `inputs` is never claimed. `kept` are the products of an incremental build, which removes
    stale ones by itself. `folders` maps the real path of each configured build's directory to that build's
    id: whatever any task creates there belongs to that build.
    """

    def __init__(
        self,
        workspace: Workspace,
        case: Case,
        inputs: Container[str],
        kept: Container[str] = (),
        folders: Mapping[str, str] | None = None,
    ) -> None:
        self._workspace, self._root, self._case = workspace, workspace.root, case
        self._patterns = dict.fromkeys(case.outputs)
        self._inputs, self._kept, self._folders = inputs, kept, folders or {}
        # The stamp of each output that was left after `prepare`.
        self._before: dict[str, Stamp] = {}

    @property
    def may_claim(self) -> bool:
        """Whether there is any place where the task's files could be claimed."""
        return bool(self._patterns or self._folders)

    @property
    def _ownership(self) -> Ownership:
        """The record of claims. It is a property so that a task with no outputs never loads it."""
        return self._workspace.ownership

    def prepare(self) -> None:
        """Remove the last run's outputs, and create the directories for the new ones.

        A leftover could pass for a fresh output, to the harness or to Make.
        """
        if self._case.is_configured:
            folder = self._case.settings["build"]
            self._claim_parents([f"{folder}/_"], f"build:{self._case.name}")
        if not self._patterns or self._case.is_configured:
            return
        ownership, old = self._ownership, []
        for path, name in self._present().items():
            claim = ownership.get(name)
            is_own = claim and (claim.owner == self._case.id or path in self._patterns)
            if is_own and name not in self._kept and path not in self._inputs:
                old.append(name)
        # Directories stay, since a running task may rely on them. Those of a Git clone go with the clone.
        clones = tuple(name.removesuffix(".git") for name in old if name.endswith("/.git"))
        files = [name for name in old if name.startswith(clones) or not self._is_folder(name)]
        ownership.remove(files)
        # A file with an uncertain claim may be the user's, so it is moved aside and not deleted.
        for name in ownership.intact(files):
            if (claim := ownership.get(name)) and not claim.is_certain:
                self._workspace.set_aside.take(name, is_replaceable=True)
        self._claim_parents(self._patterns, self._case.id)
        self._before = {path: stat_stamp(self._absolute(path)) for path in self._paths()}

    def claim(
        self, changes: Mapping[str, Change], consumed: Container[str], has_unobserved_effects: bool
    ) -> None:
        """Claim the files that the task was observed to create.

        `consumed` are the files that it read and then removed. With a blind spot, outputs that have merely
        appeared are claimed too, most of them as uncertain.
        """
        ownership, present = self._ownership, self._present()
        created, left = self._created(changes, consumed), {name for name, own in changes.items() if own.after}
        ownership.release(changes.keys() - left)
        for folder, owner in self._folders.items():
            ownership.claim(owner, [name for name in created if name.startswith(f"{folder}/")])
        if self._case.is_configured:
            ownership.claim(
                f"build:{self._case.name}", [ownership.canonical_path(state_path(self._root, self._case))]
            )
        outputs = {path: name for path, name in present.items() if path not in self._inputs}
        ownership.claim(self._case.id, created.intersection(outputs.values()))
        if has_unobserved_effects:
            new = {
                path: name for path, name in outputs.items() if path not in self._before and name not in left
            }
            # Two kinds of claim are safe: a file that is named outright, since the task fails unless it
            # writes that, and a directory, since only an empty one is removed.
            sure = {name for path, name in new.items() if path in self._patterns or self._is_folder(name)}
            ownership.claim(self._case.id, sure)
            ownership.claim(self._case.id, set(new.values()) - sure, is_certain=False)

    def _created(self, changes: Mapping[str, Change], consumed: Container[str]) -> set[str]:
        """Return the changed paths that hold nothing but what tasks wrote."""

        def was_claimed(name: str, change: Change) -> bool:
            claim = self._ownership.get(name)
            return bool(claim and claim.is_certain and tuple(claim.version) == change.before[1:3])

        kept = {name for name, own in changes.items() if not own.is_new and was_claimed(name, own)}
        # The task read and deleted a file of the user's, as gzip does. What it wrote may be the only copy.
        if any(
            own.before and not own.after and name in consumed and name not in kept
            for name, own in changes.items()
        ):
            return set()
        # A renamed file keeps its mtime and size, and its content still belongs to its old owner.
        moved = {own.before[1:3] for name, own in changes.items() if own.before and name not in kept}
        return {
            name
            for name, own in changes.items()
            if own.after
            and not own.has_other_writer
            and (own.is_new or name in kept)
            and (has_file_type(stat.S_IFDIR, own.after) or own.after[1:3] not in moved)
        }

    def check_written(self, written: Container[str], has_unobserved_effects: bool) -> str:
        """Return a message that names the outputs which the task did not write, or an empty text.

        With a blind spot, any output that changed counts as written.
        """
        missing, old = [], []
        for pattern in self._patterns:
            paths = GlobSearch(self._root, pattern).paths
            if not paths:
                missing.append(pattern)
            elif not any(self._was_written(path, written, has_unobserved_effects) for path in paths):
                old.append(pattern)
        if old and not missing:
            return f"(did not write {', '.join(old)}: what is there was there before, and does not count)"
        return f"(did not make {', '.join(missing)})" if missing else ""

    def _was_written(self, path: str, written: Container[str], has_unobserved_effects: bool) -> bool:
        absolute, name = self._absolute(path), self._ownership.canonical_path(path)
        if name in written or relative(self._root, os.path.realpath(absolute)) in written:
            return True
        # A directory from its last run was not removed, and may be all that the task makes.
        claim = self._ownership.get(name)
        is_own_folder = (
            claim and claim.fingerprint == DIRECTORY and self._is_folder(path) and not os.listdir(absolute)
        )
        return bool(is_own_folder) or (
            has_unobserved_effects and self._before.get(path) != stat_stamp(absolute)
        )

    def _claim_parents(self, patterns: Collection[str], owner: str) -> None:
        self._ownership.claim(owner, map(self._ownership.canonical_path, make_parents(self._root, patterns)))

    def _absolute(self, path: str) -> str:
        return os.path.join(self._root, path)

    def _is_folder(self, path: str) -> bool:
        return os.path.isdir(self._absolute(path)) and not os.path.islink(self._absolute(path))

    def _paths(self) -> list[str]:
        return [path for pattern in self._patterns for path in GlobSearch(self._root, pattern).paths]

    def _present(self) -> dict[str, str]:
        """Return the `Ownership` name of each output that exists, by its path.

        A file behind a link belongs to someone else, and is left out. Only `build` itself may be a link, as
        to another disk.
        """
        if not self._patterns:
            return {}
        build, present = os.path.realpath(self._absolute(_BUILD)), {}
        for path in self._paths():
            plain = os.path.normpath(self._absolute(path))
            if path.startswith(f"{_BUILD}/"):
                plain = os.path.normpath(build + path.removeprefix(_BUILD))
            if (name := self._ownership.canonical_path(path)) == relative(self._root, plain):
                present[path] = name
        return present
