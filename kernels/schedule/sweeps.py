"""Finds what can share a reduction's loops, so that a row too long for UB is still read only once."""

from dataclasses import dataclass

from kernels.schedule.kernel import Kernel, Load, Reduce, Store, postorder


@dataclass(frozen=True)
class ReductionLoop:
    """Reductions that run in the same loops, and the stores that are written in them."""

    reductions: tuple[Reduce, ...]
    stores: tuple[Store, ...]


def find_reduction_loops(kernel: Kernel) -> list[ReductionLoop]:
    """Each reduction is in one, after those that it needs."""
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
    """All the stores with just these loops, or none: one that must wait for a result has loops for all."""
    first = reductions[0]
    axes = first.axes.union(first.over) - {first.share}
    same_axes = tuple(store for store in stores if store.axes == axes and store.joint is None)
    before = set(postorder(node for reduce in reductions for node in reduce.operands))
    needed = postorder(same_axes)
    shares_a_load = any(isinstance(node, Load) and node.axes == axes and node in before for node in needed)
    must_wait = any(isinstance(node, Reduce) and node not in before for node in needed)
    return same_axes if shares_a_load and not must_wait and not first.is_product else ()
