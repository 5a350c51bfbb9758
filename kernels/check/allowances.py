"""Finds the allowances under which a wrong result would be right."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from kernels.check.acceptance import Acceptance
from kernels.check.numerics import SWITCHES, Numerics
from kernels.check.uses import SUMS
from kernels.ir.binding import Array
from kernels.ir.graph import Graph
from kernels.ir.ops import OPS

# A function that errs by more than this is no approximation of the right one.
_MAX_SUGGESTED_ULPS = 1 << 12
# In a graph with sums, a large bound on any function would excuse any small fault, so the limit is lower.
_MAX_SUGGESTED_ULPS_WITH_SUMS = 64


def _find_allowances(
    graph: Graph, inputs: Mapping[str, Array], results: Mapping[str, Array], numerics: Numerics
) -> Numerics | None:
    """Return `numerics` with a minimal set of allowances added that passes `results`, or None.

    It starts with every allowance, and drops each one that turns out not to be needed.
    """

    def passes(tried: Numerics) -> bool:
        acceptance = Acceptance(graph, inputs, tried, results)
        return not any(acceptance.judge(each.name, results[each.name]).wrong.any() for each in graph.outputs)

    functions = sorted({each.op for each in graph.live_instructions() if OPS[each.op].ulps})
    max_ulps = (
        _MAX_SUGGESTED_ULPS_WITH_SUMS if any(each.op in SUMS for each in graph) else _MAX_SUGGESTED_ULPS
    )
    ulps = {**numerics.ulps, **{op: max(numerics.ulps.get(op, 0), max_ulps) for op in functions}}
    best = replace(numerics, base="relaxed", ulps=ulps, **dict.fromkeys(SWITCHES, True))
    if not passes(best):
        return None
    # The broadest are dropped first, so that a narrow one is named where either would do.
    for key in ("ulps", "finite_only", "base", *SWITCHES):
        fewer = replace(best, **{key: getattr(numerics, key)})
        if fewer != best and passes(fewer):
            best = fewer
    if best.ulps != numerics.ulps:
        for op in functions:
            best = next(filter(passes, _with_fewer_ulps(best, op, numerics)), best)
    return best


def _with_fewer_ulps(tried: Numerics, op: str, given: Numerics) -> Iterator[Numerics]:
    """Yield `tried` with smaller bounds for `op`, in rising order from the one in `given`."""
    others = {name: count for name, count in tried.ulps.items() if name != op}
    yield replace(tried, ulps=others | ({op: given.ulps[op]} if op in given.ulps else {}))
    count = 2 * max(OPS[op].ulps, given.ulps.get(op, 0))
    while count < tried.ulps[op]:
        yield replace(tried, ulps={**others, op: count})
        count *= 2
