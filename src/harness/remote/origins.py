"""Names each product of a build in a way that is the same in every checkout, though its bytes may not be."""

from collections.abc import Callable

from harness.builds.state import BuildState
from harness.deps.dependencies import names_a_path
from harness.deps.digests import digest_data


class ProductDigests:
    """A binary that has the root built in goes by the commands and files that it was made from.

    `portable` gives any other file's digest with the root left out, and None for such a binary.
    """

    def __init__(self, state: BuildState, without_root: Callable[[str, str], str | None]) -> None:
        self._state, self._without_root = state, without_root
        self._producers = state.makers()
        self._known: dict[tuple[str, str], str] = {}

    def digest_of(self, path: str, digest: str) -> str:
        if (path, digest) not in self._known:
            # It stays the plain digest if steps read one another's products in a circle.
            self._known[path, digest] = digest
            self._known[path, digest] = self._without_root(path, digest) or self._digest_by_steps(
                path, digest
            )
        return self._known[path, digest]

    def _digest_by_steps(self, path: str, digest: str) -> str:
        steps = [self._state.steps[name] for name in self._producers.get(path, ())]
        if not steps or any(step.products[path].fingerprint != digest for step in steps):
            return digest
        dependencies = {each for step in steps for each in (*step.dependencies, *step.inherited)}
        if any(each.kind == "always" for each in dependencies):
            return digest
        # What was not found differs with PATH and the checkout's place, and did not go into the product.
        read = {
            each.path: self.digest_of(each.path, each.fingerprint)
            if each.path[0] != "/"
            else each.fingerprint
            for each in dependencies
            if each.kind in ("content", "names", "link") and names_a_path(each)
        }
        return digest_data([path, sorted(step.signature for step in steps), read])
