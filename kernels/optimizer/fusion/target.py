"""Declares what fusion needs from a back end."""

from collections.abc import Callable, Mapping, Sequence

from kernels.schedule.nest import Form
from kernels.schedule.target import LoweringTarget

# Takes a kernel's forms and the sizes. Returns the cycles and the GM bytes of its best tiling.
CostModel = Callable[[Sequence[Form], Mapping[str, int]], tuple[float, float]]


class FusionTarget(LoweringTarget):
    """The part of a back end that fusion calls. Fusion tests a group by lowering it, hence the base class."""

    @property
    def has_few_queues(self) -> bool:
        """Whether even a small kernel may run out of queues, so that each must be lowered to find out."""
        return False

    @property
    def max_reductions(self) -> int | None:
        """The most reductions that are worth putting in one kernel, or None if there is no such limit."""
        return None

    @property
    def cost_model(self) -> CostModel | None:
        """The back end's cost model, if it has one. Without one, no group is split for its predicted cost."""
        return None
