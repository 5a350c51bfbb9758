"""Merges adjacent axes into one where every access runs through them contiguously.

This is loop coalescing. It gives longer runs to copy and compute, and fewer tile lengths to search. Strides
are compared symbolically, so a merge holds at every size.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

from kernels.ir.sizes import product
from kernels.schedule.affine import Affine, Axis
from kernels.schedule.kernel import Counter, Kernel, Load, Node, Reduce, RowOp, Store

# Each run names adjacent axes, outermost first.
Runs = Sequence[Sequence[str]]


def contiguous_runs(kernel: Kernel) -> Runs:
    """Partition the kernel's axes into the longest runs that can merge."""
    runs = [[name] for name in kernel.order[:1]]
    for outer, inner in itertools.pairwise(kernel.order):
        if can_merge(kernel, outer, inner):
            runs[-1].append(inner)
        else:
            runs.append([inner])
    return runs


def can_merge(kernel: Kernel, outer: str, inner: str) -> bool:
    """Say whether two adjacent axes can become one.

    Every position must step through both contiguously or use neither, no padding bound may involve them, and
    every store and reduction must run along both or neither. The axis of a scan, a sort or a scatter stays
    apart.
    """

    def contiguous(position: Affine) -> bool:
        terms = {axis.name: (axis, stride) for axis, stride in position.terms}
        if outer not in terms or inner not in terms:
            return outer not in terms and inner not in terms
        return terms[outer][1] == terms[inner][1] * terms[inner][0].extent

    for node in kernel.nodes:
        if isinstance(node, Load | Store | Counter) and not contiguous(node.position):
            return False
        if isinstance(node, Load) and any(
            axis.name in (outer, inner) for b in node.bounds for axis in b.position.axes
        ):
            return False
        if isinstance(node, Store | RowOp) and node.along in (outer, inner):
            return False
        if isinstance(node, Store | Reduce) and sum(axis.name in (outer, inner) for axis in node.over) == 1:
            return False
    return True


def merge_axes(kernel: Kernel, runs: Runs) -> Kernel:
    """Return the kernel with each run as one axis, named by joining the names: `d0` and `d1` give `d0d1`."""
    joined = {name: "".join(run) for run in runs for name in run if len(run) > 1}
    innermost = {run[-1] for run in runs}
    if not joined:
        return kernel

    def merged(axis: Axis, among: Iterable[Axis]) -> Axis:
        if axis.name not in joined:
            return axis
        name = joined[axis.name]
        return Axis(name, product(other.extent for other in among if joined.get(other.name) == name))

    def survives(axis: Axis) -> bool:
        # The merged axis takes the place, and the stride, of the innermost axis of its run.
        return axis.name not in joined or axis.name in innermost

    def change(node: Node) -> Node:
        if isinstance(node, Load | Store | Counter):
            axes = node.position.axes
            terms = [(merged(axis, axes), stride) for axis, stride in node.position.terms if survives(axis)]
            node = dataclasses.replace(node, position=Affine.build(terms, node.position.offset))
        if isinstance(node, Store | Reduce | RowOp):
            over = tuple(merged(axis, node.over) for axis in node.over if survives(axis))
            node = dataclasses.replace(node, over=over)
        if isinstance(node, Store) and node.concat_axis in joined:
            node = dataclasses.replace(node, concat_axis=joined[node.concat_axis])
        return node

    order = tuple(dict.fromkeys(joined.get(name, name) for name in kernel.order))
    return Kernel(order, kernel.rewrite(change).stores, tuple(tuple(run) for run in runs if len(run) > 1))
