"""What fusion needs to know from a back end."""

from collections.abc import Callable, Mapping, Sequence

from kernels.schedule.lowering import Form, LoweringTarget

# Takes a kernel's forms and the sizes. Returns the cycles and the GM bytes of its best tiling.
CostModel = Callable[[Sequence[Form], Mapping[str, int]], tuple[float, float]]


class FusionTarget(LoweringTarget):
    """Fusion tries each group by lowering it, so this extends `Lowering`."""

    @property
    def has_few_queues(self) -> bool:
        """Whether even a small kernel may run out of queues, so that each must be lowered to find out."""
        return False

    @property
    def cost_model(self) -> CostModel | None:
        """Without one, no group is split for its predicted cost."""
        return None
