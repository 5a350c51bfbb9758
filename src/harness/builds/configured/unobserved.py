"""A configured build that is not observed. Nothing is known of what it read, so each run starts anew."""

import os
from collections.abc import Callable, Mapping, Sequence

from harness.builds.configured.settings import digests_of_settings, require_no_hand_settings, source_of
from harness.builds.staleness import remove_products
from harness.builds.state import BuildState, Product, Step, load_state, save_state
from harness.builds.systems.system import BuildSystem
from harness.deps.check import DependencyCheck
from harness.deps.file_digests import FileDigests
from harness.layout import relative
from harness.model import Case, Completed, Dependency
from harness.process.job import JobContext

_STEP = "unobserved"


class UnobservedBuild:
    """A file that appears in the folder while it runs may be a person's, so it is only ever set aside."""

    has_made_something = True

    def __init__(
        self, system: BuildSystem, case: Case, context: JobContext, folder: str, is_first: bool
    ) -> None:
        self._case, self._context, self._folder = case, context, folder
        self._system, self._root = system, context.job.root
        self._is_first = is_first
        self._must_clean = False

    def configure(self) -> Completed | None:
        """A later call in the same run goes on from the first."""
        if not self._is_first:
            return None
        state = load_state(self._root, self._case)
        if ended := require_no_hand_settings(
            self._system, self._case, self._context, self._folder, state.settings
        ):
            return ended
        remove_products(
            self._context, state.all_products(), DependencyCheck(FileDigests(self._root), {}), self._folder
        )
        self._must_clean = os.path.exists(f"{self._folder}/{self._system.cache_file}")
        self._system.prepare(self._folder, not self._must_clean, self._context.set_aside)
        save_state(self._root, self._case, BuildState())
        command = self._system.configure_command(
            self._case, source_of(self._case, self._context), self._folder, False
        )
        return self._noting_products(lambda: self._context.execute(command, capture=True))

    def build(
        self, targets: Sequence[str], start: Callable[[Sequence[str], Mapping[str, str]], Completed]
    ) -> Completed:
        if self._must_clean:
            self._must_clean = False
            if (
                ended := self._context.execute(self._system.clean_command(self._folder), capture=True)
            ).status:
                return ended
        return self._noting_products(lambda: start(targets, {}))

    def lacks_an_artifact(self, target: str) -> bool:
        return False

    def _noting_products(self, work: Callable[[], Completed]) -> Completed:
        before = self._files()
        try:
            return work()
        finally:
            state, check = load_state(self._root, self._case), DependencyCheck(FileDigests(self._root), {})
            paths = {*state.products(), *(self._files() - before)}
            products = {
                path: Product(check.fingerprint(Dependency("product", path, "")), False) for path in paths
            }
            settings = digests_of_settings(self._system, self._folder)
            save_state(
                self._root, self._case, BuildState(steps={_STEP: Step((), products)}, settings=settings)
            )

    def _files(self) -> set[str]:
        walk = os.walk(self._folder)
        return {relative(self._root, f"{directory}/{name}") for directory, _, names in walk for name in names}
