"""Allocates the memory for one run of a Plan, copies the inputs in, and takes the outputs out."""

import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np

from kernels.ir.capacity import require_memory
from kernels.ir.constants import Array
from kernels.ir.forking import delaying_forks
from kernels.runtime import memory
from kernels.runtime.addresses import Region, Regions
from kernels.runtime.plan import Launch, Plan, PlannedTensor


@dataclasses.dataclass(frozen=True)
class PersistentMemory:
    """The memory that outlives a run: the packed weights, a session's regions, and its variables' offsets."""

    weights: Array
    session: Regions
    offsets: Mapping[str, int]


def _region(array: Array) -> Region:
    return Region(array.ctypes.data, array.nbytes)


class RunMemory:
    """The memory of one run, with the inputs in place. `out` holds the caller's arrays for outputs."""

    def __init__(
        self, plan: Plan, persistent: PersistentMemory, inputs: Mapping[str, Array], out: Mapping[str, Array]
    ) -> None:
        self._plan, self._persistent, self._out = plan, persistent, out
        outputs = {t.name: t.bytes for name, t in plan.outputs if t.region == "caller" and name not in out}
        inner = {
            t.name: t.bytes for each in plan.launches for t, _ in each.arguments if t.region == "features"
        }
        require_memory("the run", plan.feature_bytes + sum(outputs.values()), inner | outputs)
        self._features = memory.allocate_bytes("the feature maps", plan.feature_bytes)
        self._borrowed = {
            t.name: memory.place(t, inputs[t.name]) for t in plan.inputs if t.region == "caller"
        }
        self._direct = set()
        for name, tensor in (output for output in plan.outputs if output[1].region == "caller"):
            if name in out and tensor.is_dense and _can_write_directly(out[name], inputs.values()):
                self._direct.add(name)
            self._borrowed[tensor.name] = (
                out[name].reshape(-1) if name in self._direct else memory.allocate(tensor)
            )
        self._regions = dataclasses.replace(
            persistent.session,
            features=_region(self._features),
            weights=_region(persistent.weights),
            borrowed={name: _region(span) for name, span in self._borrowed.items()},
        )
        for tensor in (tensor for tensor in plan.inputs if tensor.region == "features"):
            memory.place(tensor, inputs[tensor.name], self.span("input", tensor))

    @property
    def bases(self) -> list[int]:
        """The addresses that change from run to run: the `features` region, then each of `plan.borrowed`."""
        borrowed = (self._regions.borrowed[tensor.name].base for tensor in self._plan.borrowed)
        return [self._regions.features.base, *borrowed]

    def addresses(self, op: str, tensors: Iterable[PlannedTensor]) -> list[int]:
        """Return the tensors' addresses. `op` names the launch in an error."""
        offsets = self._persistent.offsets
        placed = (
            dataclasses.replace(t, offset=offsets[t.name]) if t.region == "variables" else t for t in tensors
        )
        return self._regions.resolve(op, placed)

    def span(self, op: str, tensor: PlannedTensor) -> Array:
        """Return a flat view of all the memory that a tensor covers, with any gaps between its elements."""
        return memory.span_at(self.addresses(op, [tensor])[0], tensor)

    def argument(self, launch: Launch, name: str) -> Array | None:
        """Return a view of the launch's tensor of that name, if it has one."""
        tensor = next((tensor for tensor, _ in launch.arguments if tensor.name == name), None)
        return memory.elements(tensor, self.span(launch.name, tensor)) if tensor else None

    def finish(self) -> dict[str, Array]:
        """Return the outputs, and assign the variables their next values.

        The variables change only now, so a run that faults leaves them as they were.
        """
        outputs = {name: self._output(name, tensor) for name, tensor in self._plan.outputs}
        if self._plan.assignments:
            self._assign()
        for name in self._out.keys() - self._direct:
            self._out[name][...] = outputs[name]
        return outputs | dict(self._out)

    @delaying_forks()
    def _assign(self) -> None:
        for variable, tensor in self._plan.assignments:
            memory.place(
                variable, memory.elements(tensor, self.span("assign", tensor)), self.span("assign", variable)
            )

    def _output(self, name: str, tensor: PlannedTensor) -> Array:
        span = self.span("output", tensor)
        memory.require_gaps_untouched(tensor, span)
        if tensor.region == "caller" and tensor.is_dense:
            return self._borrowed[tensor.name].reshape(tensor.shape)
        # A view of the region is enough for what is about to be copied to the caller's array.
        return memory.elements(tensor, span) if name in self._out else memory.elements(tensor, span).copy()


def _can_write_directly(array: Array, inputs: Iterable[Array]) -> bool:
    dense = array.flags.c_contiguous and array.flags.aligned
    return dense and not any(np.may_share_memory(array, other) for other in inputs)
