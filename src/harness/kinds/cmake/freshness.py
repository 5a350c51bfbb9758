"""Keeps Make and Ninja from trusting time stamps, by removing each product that may be out of date."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache

from harness.cache.digests import digest_data
from harness.cache.files import FileDigests, Stamp
from harness.kinds.cmake.graph import BuildGraph


class Moment:
    """The files of a build as they are now. Each is looked at once. `compilers` go into every product."""

    def __init__(self, graph: BuildGraph, files: FileDigests, compilers: Collection[str]) -> None:
        self.graph = graph
        self.state = cache(files.state)
        self.compilers = [self.state(path).digest for path in sorted(compilers)]

    def present(self, nodes: Collection[str]) -> dict[str, Stamp]:
        """The stamps of the products among the nodes that are files."""
        products = (node for node in nodes if node in self.graph.products)
        return {node: stamp for node in products if (stamp := self.state(node).stamp)}

    def is_intact(self, target: str, stale: Collection[str]) -> bool:
        """Whether each command of the target makes a file that is there. Make's own scans make none."""
        products = self.graph.closure(target) & self.graph.products
        products -= {node for node in products if node.endswith(".dir/depend")}
        return bool(products) and products == self.present(products).keys() - stale

    def signature(self, product: str) -> str:
        files = (product, *sorted(self.graph.inputs[product]))
        return digest_data([self.compilers, [self.state(path).digest for path in files]])

    def was_edited_since(self, product: str, time_ns: int) -> bool:
        """Whether a source of the product changed so late that it may have been read before."""
        sources = self.graph.inputs[product] - self.graph.products
        return any(self.state(source).changed_since(time_ns) for source in sources)


def discard_stale(now: Moment, nodes: Collection[str], signatures: Mapping[str, str]) -> list[str]:
    stale = [product for product in now.present(nodes) if signatures.get(product) != now.signature(product)]
    for product in stale:
        with suppress(OSError):
            if product.startswith(now.graph.folder + "/"):
                os.unlink(product)
            elif product in signatures:
                # It may be under version control, and the program that makes it missing. So it is only aged.
                os.utime(product, (1, 1))
    return stale
