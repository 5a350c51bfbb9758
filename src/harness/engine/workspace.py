"""Opens a project for one command: its caches, its kinds, its lock and its process pool."""

import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

import harness
from harness.cache.journal import Journal
from harness.cache.lock import project_lock
from harness.cache.set_aside import SetAside
from harness.deps.check import DependencyCheck
from harness.deps.file_digests import FileDigests
from harness.deps.snapshots import Snapshots
from harness.deps.store import DependencyStore
from harness.kinds.registry import KindRegistry
from harness.layout import STATE, relative
from harness.manifest.loader import Loader
from harness.manifest.project import Project
from harness.process.environment import Environments
from harness.process.scratch import ScratchDirectories
from harness.temporary import TemporaryDirectory, default_parent, remove_abandoned

if TYPE_CHECKING:
    from harness.cache.ownership import Ownership
    from harness.engine.coverage_collector import CoverageCollector
    from harness.process.pool import Pool


class Workspace:
    """The state that the parts of one command share. Close it to save the file digests.

    `root` is the project's root, and `started_in` the directory where the command was typed. What only a run
    of tasks needs is made on first use, so that a run with nothing to do does not import it.
    """

    def __init__(self, root: str, started_in: str) -> None:
        self.root = root
        self.opened_ns = time.time_ns()
        # The `time.monotonic` of the last call of `expire`.
        self.expired_at = -math.inf
        self.files = FileDigests(root)
        self.snapshots = Snapshots(self.files)
        self.dependencies = DependencyStore(root)
        self._checks: dict[tuple[str | None, str | None], DependencyCheck] = {}
        self.set_aside = SetAside(root)
        self.kinds = KindRegistry(root)
        self.environments = Environments(os.environ)
        self.harness_code = self.snapshots.take(relative(root, os.path.dirname(harness.__file__)))
        # Set when the project is loaded for --cov.
        self.coverage_collector: CoverageCollector | None = None
        self.started_in = started_in

    @cached_property
    def ownership(self) -> "Ownership":
        """The record of the files that tasks have created. Use it only inside `locked`."""
        from harness.cache.ownership import Ownership

        return Ownership(self.files, f"{STATE}/created")

    @contextmanager
    def locked(self, gives_up: Callable[[], bool] | None = None) -> Iterator[Journal]:
        """Hold the project's lock, and yield the journal.

        It waits for another run to end, or raises `HarnessError` once `gives_up` returns true.
        """
        with project_lock(self.root, gives_up), closing(Journal(self.root)) as journal:
            remove_abandoned(default_parent())
            try:
                yield journal
            finally:
                # Once the lock is released another run may change the record, so it must be read anew.
                if "ownership" in vars(self):
                    vars(self).pop("ownership").close()
                self.set_aside.close()

    @cached_property
    def temporary(self) -> TemporaryDirectory:
        """The directory that holds each task's TMPDIR. The observer records nothing in it."""
        return TemporaryDirectory()

    @cached_property
    def scratches(self) -> ScratchDirectories:
        """The supply of scratch directories, one for each attempt."""
        return ScratchDirectories(self.temporary.path)

    @cached_property
    def pool(self) -> "Pool":
        """The processes that run jobs."""
        from harness.process.pool import Pool

        return Pool(self.root, self.temporary.path, self.environments)

    def dependency_check(self, environment: Mapping[str, str]) -> DependencyCheck:
        """Return a check that tasks with the same PATH and HOME share, until `expire` is called."""
        key = environment.get("PATH"), environment.get("HOME")
        return self._checks.get(key) or self._checks.setdefault(key, DependencyCheck(self.files, environment))

    def expire(self) -> None:
        """Forget the recent state of files, because a task has run and may have changed any of them."""
        self.snapshots.expire()
        self.expired_at = time.monotonic()
        self._checks = {}

    @property
    def seconds(self) -> float:
        """The time since the workspace was opened."""
        return (time.time_ns() - self.opened_ns) / 1e9

    def load(self, params: Mapping[str, str], *, warm_up: bool = False, covered: bool = False) -> Project:
        """Load the manifests with these params, and return the project.

        With `warm_up`, the worker for a changed manifest's kind starts while that manifest is being
        validated. `covered` loads the project for --cov.
        """
        announce = self.warm_up if warm_up and not covered else lambda kind: None
        loader = Loader(self.root, self.harness_code.digest, self.kinds, announce, covered)
        project = loader.load(params, self.started_in)
        self.environments.params = project.shared.params
        self.environments.read_by_params = project.shared.variables.keys()
        if covered:
            from harness.engine.coverage_collector import CoverageCollector

            self.coverage_collector = CoverageCollector(
                project, self.files, self.dependencies, self.temporary.path
            )
        return project

    def take_workers(self, other: "Workspace") -> None:
        """Take over the pool of another workspace of the project, with its temporary directory."""
        for name in vars(other).keys() & {"pool", "temporary"}:
            setattr(self, name, vars(other).pop(name))

    def warm_up(self, kind: str) -> None:
        """Start a kind's unobserved worker, if it has one, and return while that is loading."""
        if hasattr(self.kinds[kind], "preload"):
            self.pool.start_early(self.kinds.entry_points[kind])

    def close(self) -> None:
        """Stop the pool, remove the temporary directory, and save the file digests."""
        if "pool" in vars(self):
            self.pool.close()
        if "temporary" in vars(self):
            self.temporary.close()
        self.snapshots.close()
        self.files.save()
