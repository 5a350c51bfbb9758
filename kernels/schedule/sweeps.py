"""Finds what can share a reduction's loops, so that a row too long for UB is still read only once."""

from dataclasses import dataclass

from kernels.schedule.kernel import Kernel, Load, Reduce, Store, cone


@dataclass(frozen=True)
class Sweep:
    """Reductions that run in the same loops, and the stores that are written in them."""

    reductions: tuple[Reduce, ...]
    stores: tuple[Store, ...]


def sweeps_of(kernel: Kernel) -> list[Sweep]:
    """Each reduction is in one, after those that it needs."""
    siblings: dict[object, list[Reduce]] = {}
    for reduce in kernel.reductions:
        earlier = frozenset(node for node in cone(reduce.operands) if isinstance(node, Reduce))
        key = reduce if reduce.is_product else (reduce.axes, reduce.over, earlier)
        siblings.setdefault(key, []).append(reduce)
    sweeps: list[Sweep] = []
    for own in siblings.values():
        taken = {store for sweep in sweeps for store in sweep.stores}
        sweeps.append(Sweep(tuple(own), _stores_beside(own, [s for s in kernel.stores if s not in taken])))
    return sweeps


def _stores_beside(reductions: list[Reduce], stores: list[Store]) -> tuple[Store, ...]:
    """All the stores with just these loops, or none: one that must wait for a result has loops for all."""
    first = reductions[0]
    axes = first.axes.union(first.over) - {first.share}
    alike = tuple(store for store in stores if store.axes == axes and store.joint is None)
    before, needed = set(cone(node for each in reductions for node in each.operands)), cone(alike)
    shares_a_load = any(isinstance(node, Load) and node.axes == axes and node in before for node in needed)
    must_wait = any(isinstance(node, Reduce) and node not in before for node in needed)
    return alike if shares_a_load and not must_wait and not first.is_product else ()
