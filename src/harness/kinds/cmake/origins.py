"""Names each product in a way that is the same in every checkout, though its bytes may not be."""

from collections.abc import Collection, Mapping
from functools import cache

from harness.cache.digests import digest_data
from harness.cache.mentions import digest_without_root
from harness.kinds.cmake.freshness import Moment
from harness.layout import relative

# For Make, a product's inputs include the files that hold its command.
_COMMANDS = ("build.ninja", "CMakeFiles/rules.ninja")

Origins = Mapping[str, tuple[str, str]]


def origins_of(now: Moment, root: str, sound: Collection[str], known: Origins) -> Origins:
    """For each `sound` product, its digest and its origin. Those that are `known` have not been made again.

    A binary with the root built into it goes by what it was made from, and any other file by its content.
    """
    graph = now.graph

    @cache
    def origin(node: str) -> str:
        digest, stamp = now.state(node)
        if (earlier := known.get(relative(root, node))) and earlier[0] == digest:
            return earlier[1]
        if not stamp:
            return by_inputs(node)
        if node not in graph.products and not node.startswith(graph.folder + "/"):
            return digest
        return digest_without_root(node, root, digest) or (by_inputs(node) if node in sound else digest)

    def by_inputs(node: str) -> str:
        commands = [origin(graph.node(name)) for name in _COMMANDS] if node in sound else []
        inputs = {relative(root, each): origin(each) for each in graph.inputs.get(node, ())}
        return digest_data([relative(root, node), now.compilers, commands, inputs])

    return {relative(root, node): (now.state(node).digest, origin(node)) for node in sound}
