"""A project's folder, with the caches and kinds that every command works through."""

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
from harness.kinds.registry import Kinds
from harness.layout import STATE, relative
from harness.manifest.loading import Loader
from harness.manifest.project import Project
from harness.process.environment import Environments
from harness.process.scratch import Scratches
from harness.temporary import TemporaryFolder, default_parent, remove_abandoned

if TYPE_CHECKING:
    from harness.cache.ownership import Ownership
    from harness.engine.measuring import CoverageCollector
    from harness.process.pool import Pool


class Workspace:
    def __init__(self, root: str, started_in: str) -> None:
        self.root = root
        self.opened_ns = time.time_ns()
        self.files = FileDigests(root)
        self.snapshots = Snapshots(self.files)
        self.dependencies = DependencyStore(root)
        self._checks: dict[tuple[str | None, str | None], DependencyCheck] = {}
        self.set_aside = SetAside(root)
        self.kinds = Kinds(root)
        self.environments = Environments(os.environ)
        self.harness_code = self.snapshots.take(relative(root, os.path.dirname(harness.__file__)))
        # Set when the project is loaded for --cov.
        self.coverage_collector: CoverageCollector | None = None
        self.started_in = started_in

    @cached_property
    def ownership(self) -> "Ownership":
        """Only for use while it is `locked`."""
        from harness.cache.ownership import Ownership

        return Ownership(self.files, f"{STATE}/created")

    @contextmanager
    def locked(self, gives_up: Callable[[], bool] | None = None) -> Iterator[Journal]:
        """Hold the project's lock, and give the journal."""
        with project_lock(self.root, gives_up), closing(Journal(self.root)) as journal:
            remove_abandoned(default_parent())
            try:
                yield journal
            finally:
                if "ownership" in vars(self):
                    vars(self).pop("ownership").close()
                self.set_aside.close()

    @cached_property
    def temporary(self) -> TemporaryFolder:
        """It holds each task's TMPDIR. The observer records nothing in it."""
        return TemporaryFolder()

    @cached_property
    def scratches(self) -> Scratches:
        return Scratches(self.temporary.path)

    @cached_property
    def pool(self) -> "Pool":
        """Made on first use: a run with nothing to do has no time to import it."""
        from harness.process.pool import Pool

        return Pool(self.root, self.temporary.path, self.environments)

    def dependency_check(self, environment: Mapping[str, str]) -> DependencyCheck:
        """Return a check that tasks with the same PATH and HOME share, until something has run."""
        key = environment.get("PATH"), environment.get("HOME")
        return self._checks.get(key) or self._checks.setdefault(key, DependencyCheck(self.files, environment))

    def expire(self) -> None:
        """Something has run, and may have changed any file."""
        self.snapshots.expire()
        self._checks = {}

    @property
    def seconds(self) -> float:
        """Since it was opened."""
        return (time.time_ns() - self.opened_ns) / 1e9

    def load(self, params: Mapping[str, str], *, warm_up: bool = False, covered: bool = False) -> Project:
        """With `warm_up`, the worker for the kind of a changed manifest starts while that is checked."""
        announce = self._warm_up if warm_up and not covered else lambda kind: None
        loader = Loader(self.root, self.harness_code.digest, self.kinds, announce, covered)
        project = loader.load(params, self.started_in)
        self.environments.params = project.shared.params
        self.environments.read_by_params = project.shared.variables.keys()
        if covered:
            from harness.engine.measuring import CoverageCollector

            self.coverage_collector = CoverageCollector(project, self.snapshots, self.temporary.path)
        return project

    def _warm_up(self, kind: str) -> None:
        if hasattr(self.kinds[kind], "preload"):
            self.pool.worker(self.kinds.entry_points[kind], {})

    def close(self) -> None:
        if "pool" in vars(self):
            self.pool.close()
        if "temporary" in vars(self):
            self.temporary.close()
        self.snapshots.close()
        self.files.save()
