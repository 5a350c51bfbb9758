"""Runs a configured build that is not observed, from nothing."""

import os
from collections.abc import Callable, Mapping, Sequence

from harness.builds.configured.settings import check_no_manual_settings, digest_settings, source_directory
from harness.builds.staleness import remove_products
from harness.builds.state import BuildState, Product, Step, load_state, save_state
from harness.builds.systems.system import BuildSystem
from harness.deps.check import DependencyCheck
from harness.deps.file_digests import FileDigests
from harness.layout import relative
from harness.model import Case, Completed, Dependency
from harness.process.job import JobContext

_UNOBSERVED_STEP = "unobserved"


class UnobservedBuilder:
    """A builder for when nothing is observed: it resets, configures and cleans the directory in each run.

    Its products are the files that appear in the directory while it runs. Such a file may be the user's, so
    it is only ever set aside, and never deleted.
    """

    has_built = True

    def __init__(
        self, system: BuildSystem, case: Case, context: JobContext, build_dir: str, is_first: bool
    ) -> None:
        self._case, self._context, self._build_dir = case, context, build_dir
        self._system, self._root = system, context.job.root
        self._is_first = is_first
        self._must_clean = False

    def configure(self) -> Completed | None:
        """Reset and configure the directory, unless an earlier task of this run has done so."""
        if not self._is_first:
            return None
        state = load_state(self._root, self._case)
        if ended := check_no_manual_settings(
            self._system, self._case, self._context, self._build_dir, state.settings
        ):
            return ended
        remove_products(
            self._context, state.all_products(), DependencyCheck(FileDigests(self._root), {}), self._build_dir
        )
        # If it is still configured, someone else did that, and may have left products that are not on record.
        self._must_clean = os.path.exists(f"{self._build_dir}/{self._system.cache_file}")
        self._system.reset_configuration(self._build_dir, not self._must_clean, self._context.set_aside)
        save_state(self._root, self._case, BuildState())
        command = self._system.configure_command(
            self._case, source_directory(self._case, self._context), self._build_dir, False
        )
        return self._run_and_record(lambda: self._context.execute(command, capture=True))

    def build(
        self, targets: Sequence[str], start: Callable[[Sequence[str], Mapping[str, str]], Completed]
    ) -> Completed:
        if self._must_clean:
            self._must_clean = False
            ended = self._context.execute(self._system.clean_command(self._build_dir), capture=True)
            if ended.status:
                return ended
        return self._run_and_record(lambda: start(targets, {}))

    def is_missing_artifact(self, target: str) -> bool:
        return False

    def _run_and_record(self, work: Callable[[], Completed]) -> Completed:
        """Run a command, and save the files that have appeared as the products of one step."""
        before = self._list_files()
        try:
            return work()
        finally:
            state, check = load_state(self._root, self._case), DependencyCheck(FileDigests(self._root), {})
            paths = {*state.products(), *(self._list_files() - before)}
            products = {
                path: Product(check.fingerprint(Dependency("product", path, "")), False) for path in paths
            }
            settings = digest_settings(self._system, self._build_dir)
            steps = {_UNOBSERVED_STEP: Step((), products)}
            save_state(self._root, self._case, BuildState(steps=steps, settings=settings))

    def _list_files(self) -> set[str]:
        walk = os.walk(self._build_dir)
        return {relative(self._root, f"{directory}/{name}") for directory, _, names in walk for name in names}
