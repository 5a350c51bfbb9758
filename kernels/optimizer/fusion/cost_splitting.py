"""Splits an `auto` group when the cost model predicts more cycles or bytes than for `classic`'s grouping.

A large kernel forces one loop order and one tiling on all its ops, which can cost more than the traffic that
fusion saves. `classic`'s groups serve both as the baseline and as the places to cut.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from kernels.ir.errors import UnsupportedError
from kernels.ir.forking import cached_property
from kernels.ir.graph import Graph, Value
from kernels.ir.ops import OPS
from kernels.optimizer.fusion.classic import classic_parts
from kernels.optimizer.fusion.legality import FusedGroup, Legality
from kernels.optimizer.fusion.partition import Part, connected_components, cut_at
from kernels.optimizer.fusion.target import CostModel
from kernels.schedule.forms import all_forms, tiled_form
from kernels.schedule.target import LoweringTarget

# Costing a kernel means lowering and tiling it. These limits keep that to about a second for any program.
_MAX_ESTIMATES = 128
_MAX_GROUP_OPS = 48

# The value assumed for a size that is known only at run time.
_NOMINAL_SIZE = 256

# The cost model's cycles are accurate to about this factor, so a smaller lead is not trusted.
_CYCLE_MARGIN = 1.02


@dataclass(frozen=True)
class _Cost:
    """Predicted cycles, and bytes moved to and from GM."""

    cycles: float
    bytes: float

    def __add__(self, other: "_Cost") -> "_Cost":
        return _Cost(self.cycles + other.cycles, self.bytes + other.bytes)

    def is_worse_than(self, other: "_Cost", margin: float = 1) -> bool:
        """Say whether this moves more bytes than `other`, or is not faster by the factor `margin`."""
        return self.bytes > other.bytes or self.cycles * margin > other.cycles


class CostSplitter:
    """Splits the groups of one graph by cost. `source` is the graph as `classic` would be given it."""

    def __init__(
        self, source: Graph, legality: Legality, backend: LoweringTarget, cost_model: CostModel
    ) -> None:
        self._source, self._legality = source, legality
        self._backend, self._cost_model = backend, cost_model
        self._sizes = dict.fromkeys(source.symbols, _NOMINAL_SIZE)
        self._costs: dict[Hashable, _Cost] = {}

    def split(self, candidates: Iterable[FusedGroup]) -> list[FusedGroup]:
        """Return the groups, with those that lose to `classic` cut again.

        Each is costed alone, and then together with the group before it if that feeds it, because the
        boundary between the two may be badly placed.
        """
        final: list[FusedGroup] = []
        for fused in (smaller for candidate in candidates for smaller in self._split_recursively(candidate)):
            if final and not set(final[-1].group.results).isdisjoint(fused.group.operands):
                pair = [final.pop(), fused]
                final += self._better_cut(pair) or pair
            else:
                final.append(fused)
        return final

    def _split_recursively(self, fused: FusedGroup) -> list[FusedGroup]:
        cut = self._better_cut([fused])
        return [each for smaller in cut for each in self._split_recursively(smaller)] or [fused]

    def _better_cut(self, kernels: list[FusedGroup]) -> list[FusedGroup]:
        """Return a new grouping for one kernel or two adjacent ones, or an empty list to leave them alone."""
        part = [instruction for fused in kernels for instruction in fused.group.instructions]
        if len(self._costs) >= _MAX_ESTIMATES or not _is_worth_costing(part, len(kernels)):
            return []
        classic = self._classic_partition(part)
        if classic == [list(fused.group.instructions) for fused in reversed(kernels)]:
            return []
        try:
            return self._best_cut(kernels, part, classic)
        except UnsupportedError:
            # On a very small chip, some of the ops may not fit on their own although the whole does.
            return []

    def _best_cut(self, kernels: list[FusedGroup], part: Part, classic: Sequence[Part]) -> list[FusedGroup]:
        """Return the cheapest cut at a boundary of `classic`'s, or an empty list if the kernels beat it."""
        baseline = self._cost_of_parts(classic)
        if not self._cost(kernels).is_worse_than(baseline, _CYCLE_MARGIN):
            return []
        results = {value for fused in kernels for value in fused.group.results}
        cuts = [
            self._legal_kernels(cut_at(part, classic_part[-1].result.name, results))
            for classic_part in classic
        ]
        # A single kernel is cut even if one cut is not enough, because the results are costed again.
        options = cuts if len(kernels) == 1 else [kernels, self._legal_kernels([part]), *cuts]
        return min(options, key=lambda cut: (self._cost(cut).is_worse_than(baseline), self._cost(cut).cycles))

    @cached_property
    def _classic_groups(self) -> Mapping[str, int]:
        """The number of `classic`'s group for each value of the source graph, by name."""
        parts = classic_parts(self._source)
        return {instruction.result.name: number for number, part in enumerate(parts) for instruction in part}

    def _classic_partition(self, part: Part) -> list[Part]:
        """Partition a part as `classic` would. A step added by decomposition goes with its original op."""
        numbers: dict[Value, int] = {}
        for instruction in reversed(part):
            number = self._classic_groups.get(instruction.result.name, numbers.get(instruction.result, -1))
            numbers |= dict.fromkeys([*instruction.reads, instruction.result], number)
        groups = dict.fromkeys(numbers[instruction.result] for instruction in part)
        return [[each for each in part if numbers[each.result] == number] for number in groups]

    def _legal_kernels(self, parts: Sequence[Part]) -> list[FusedGroup]:
        connected = (component for part in parts for component in connected_components(part))
        return list(self._legality.split_until_fit(self._legality.split_until_legal(connected)))

    def _cost_of_parts(self, parts: Sequence[Part]) -> _Cost:
        """Return the total cost of running each part on its own. Estimates are cached by structure."""
        keys = [_structural_key(part, self._legality.results_of(part)) for part in parts]
        for key, part in zip(keys, parts, strict=True):
            if key not in self._costs:
                self._costs[key] = sum(map(self._estimate, self._legal_kernels([part])), _Cost(0, 0))
        return sum((self._costs[key] for key in keys), _Cost(0, 0))

    def _cost(self, kernels: Sequence[FusedGroup]) -> _Cost:
        return self._cost_of_parts([fused.group.instructions for fused in kernels])

    def _estimate(self, fused: FusedGroup) -> _Cost:
        forms = all_forms(tiled_form(fused.kernel, self._backend), self._backend)
        return _Cost(*self._cost_model(forms, self._sizes))


def _is_worth_costing(part: Part, kernels: int) -> bool:
    """Say whether splitting a part, which is now this many kernels, might make it faster.

    Without a reduction or a matrix op, one kernel always does less than several. With symbolic sizes, only a
    single kernel that has both is worth a guess, since the two want different loops outermost.
    """
    heavy = {OPS[instruction.op].family for instruction in part} & {"matrix", "reduction"}
    sizes = (size for instruction in part for value in instruction.reads for size in value.shape)
    is_fixed = all(size.constant is not None for size in sizes)
    if len(part) > _MAX_GROUP_OPS:
        return False
    return bool(heavy) if is_fixed else len(heavy) == 2 and kernels == 1


def _structural_key(part: Part, results: Sequence[Value]) -> Hashable:
    """Return a key that is equal for parts that differ only in their names, as a network's layers do."""
    values = dict.fromkeys(value for each in part for value in (*each.reads, each.result))
    numbers = {value: number for number, value in enumerate(values)}
    steps = tuple((each.op, repr(each.attributes), tuple(map(numbers.get, each.reads))) for each in part)
    return tuple((value.dtype, value.shape) for value in values), steps, tuple(map(numbers.get, results))
