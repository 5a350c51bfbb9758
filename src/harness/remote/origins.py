"""Gives each product of a configured build a digest that is the same in every checkout."""

from collections.abc import Callable

from harness.builds.state import BuildState
from harness.deps.dependencies import names_a_path
from harness.deps.digests import digest_data


class ProductDigests:
    """The relocatable digests of one configured build's products.

    `without_root` gives a file's digest with the root left out, or None for a binary that embeds the root.
    Such a binary is identified by the commands and the files that it was built from.
    """

    def __init__(self, state: BuildState, without_root: Callable[[str, str], str | None]) -> None:
        self._state, self._without_root = state, without_root
        self._producers = state.makers()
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
