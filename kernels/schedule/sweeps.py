"""Decides which reductions share a loop, and splits reductions over the cores.

Sibling reductions along the same axes run in one loop, together with the stores that read the same data. A
row that is too long for UB is then still read only once.

A split reduction is a rewrite of one kernel into several, called phases. In each phase but the last, every
core reduces its share of the split axis, and stores the partial result in a workspace in GM. A later phase
that needs the result combines the partial ones.
"""

from dataclasses import dataclass

from kernels.schedule.kernel import Kernel, Load, Reduce, Store, postorder


@dataclass(frozen=True)
class ReductionLoop:
    """Reductions that run in the same loop, and the stores that are written in that loop."""

    reductions: tuple[Reduce, ...]
    stores: tuple[Store, ...]


def find_reduction_loops(kernel: Kernel) -> list[ReductionLoop]:
    """Group a kernel's reductions into loops, each after the loops whose results it needs.

    Reductions share a loop if they have the same axes and depend on the same earlier reductions. A product
    always has a loop to itself.
    """
    siblings: dict[object, list[Reduce]] = {}
    for reduce in kernel.reductions:
        earlier = frozenset(node for node in postorder(reduce.operands) if isinstance(node, Reduce))
        key = reduce if reduce.is_product else (reduce.axes, reduce.over, earlier)
        siblings.setdefault(key, []).append(reduce)
    loops: list[ReductionLoop] = []
    for reductions in siblings.values():
        taken = {store for loop in loops for store in loop.stores}
        stores = [store for store in kernel.stores if store not in taken]
        loops.append(ReductionLoop(tuple(reductions), _stores_in_loop(reductions, stores)))
    return loops


def _stores_in_loop(reductions: list[Reduce], stores: list[Store]) -> tuple[Store, ...]:
    """Return the stores to write in these reductions' loop, because they share a load with it.

    It takes all the stores that have exactly the loop's axes, or none. If one must wait for a reduction's
    result it needs a second loop anyway, and that loop can serve them all.
    """
    first = reductions[0]
    axes = first.axes.union(first.over) - {first.share}
    same_axes = tuple(store for store in stores if store.axes == axes and store.joint is None)
    before = set(postorder(node for reduce in reductions for node in reduce.operands))
    needed = postorder(same_axes)
    shares_a_load = any(isinstance(node, Load) and node.axes == axes and node in before for node in needed)
    must_wait = any(isinstance(node, Reduce) and node not in before for node in needed)
    return same_axes if shares_a_load and not must_wait and not first.is_product else ()
