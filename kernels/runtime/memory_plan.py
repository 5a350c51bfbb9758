"""The memory planner: chooses each tensor's region and offset, reusing the space of those that are dead."""

import bisect
import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from kernels.device.hardware import Device
from kernels.runtime.plan import Launch, Plan, PlannedTensor

ALIGNMENT = 64


def plan_memory(
    device: Device,
    uses_caller_memory: bool,
    inputs: Sequence[PlannedTensor],
    launches: Sequence[Launch],
    outputs: Sequence[tuple[str, PlannedTensor]],
    assignments: Sequence[tuple[PlannedTensor, PlannedTensor]],
) -> Plan:
    """Return the Plan for these launches, with every tensor placed.

    Inputs and outputs keep their space for the whole run. With `uses_caller_memory` they stay in the caller's
    arrays, and are not copied to the `features` region.
    """
    tensors = {tensor.name: tensor for launch in launches for tensor, _ in launch.arguments}
    tensors |= {tensor.name: tensor for tensor in (*inputs, *(variable for variable, _ in assignments))}
    ends = {tensor.name: tensor.bytes for tensor in (*inputs, *(tensor for _, tensor in outputs))}
    weights = {name: tensor.bytes for name, tensor in sorted(tensors.items()) if tensor.region == "weights"}
    between = {name: t.bytes for name, t in tensors.items() if t.region == "features" and name not in ends}
    steps = [[tensor.name for tensor, _ in launch.arguments] for launch in launches]

    weight_offsets, weight_bytes = allocate_side_by_side(weights)
    end_offsets, start = allocate_side_by_side({} if uses_caller_memory else ends)
    reused, intermediate_bytes = allocate_by_lifetime(
        between, [*steps, [tensor.name for _, tensor in assignments]]
    )
    offsets = weight_offsets | end_offsets | {name: start + offset for name, offset in reused.items()}
    for name, tensor in tensors.items():
        region = "caller" if name in ends and uses_caller_memory else tensor.region
        tensors[name] = dataclasses.replace(tensor, region=region, offset=offsets.get(name, 0))

    def placed(launch: Launch) -> Launch:
        return dataclasses.replace(
            launch, arguments=tuple((tensors[t.name], role) for t, role in launch.arguments)
        )

    return Plan(
        device,
        inputs=tuple(tensors[tensor.name] for tensor in inputs),
        weights=tuple(tensors[name] for name in weights),
        launches=tuple(map(placed, launches)),
        outputs=tuple((name, tensors[tensor.name]) for name, tensor in outputs),
        assignments=tuple((tensors[variable.name], tensors[value.name]) for variable, value in assignments),
        feature_bytes=start + intermediate_bytes,
        intermediate_bytes=intermediate_bytes,
        weight_bytes=weight_bytes,
    )


def align(size: int) -> int:
    """Round a size in bytes up to the alignment."""
    return -(-size // ALIGNMENT) * ALIGNMENT


def allocate_side_by_side(sizes: Mapping[str, int]) -> tuple[dict[str, int], int]:
    """Return offsets for tensors that are all live at once, and their total size."""
    offsets, end = {}, 0
    for name, size in sizes.items():
        offsets[name] = end
        end += align(size)
    return offsets, end


def allocate_by_lifetime(
    sizes: Mapping[str, int], steps: Sequence[Iterable[str]]
) -> tuple[dict[str, int], int]:
    """Return offsets that let tensors share space when they are not live together, and the total size.

    A tensor is live from the first step that names it to the last.
    """
    names = [[name for name in dict.fromkeys(step) if name in sizes] for step in steps]
    last = {name: number for number, step in enumerate(names) for name in step}
    heap, offsets = _Heap(), {}
    for number, step in enumerate(names):
        for name in sorted((name for name in step if name not in offsets), key=lambda name: -sizes[name]):
            offsets[name] = heap.allocate(align(sizes[name]))
        for name in (name for name in step if last[name] == number):
            heap.free(offsets[name], align(sizes[name]))
    return offsets, heap.end


class _Heap:
    """A best-fit allocator of offsets. `holes` are (start, end) pairs in order, and no two touch."""

    def __init__(self) -> None:
        self.end = 0
        self.holes: list[tuple[int, int]] = []

    def allocate(self, size: int) -> int:
        """Return the offset of a new block, from the smallest hole that fits.

        If none does, the region grows, starting in any hole at its end.
        """
        fitting = [hole for hole in self.holes if hole[1] - hole[0] >= size]
        final = [hole for hole in self.holes[-1:] if hole[1] == self.end]
        start, end = hole = min(
            fitting or final or [(self.end, self.end)], key=lambda hole: hole[1] - hole[0]
        )
        if hole in self.holes:
            self.holes.remove(hole)
        if start + size < end:
            bisect.insort(self.holes, (start + size, end))
        self.end = max(self.end, start + size)
        return start

    def free(self, start: int, size: int) -> None:
        """Free a block, and join it to the holes that it touches."""
        touching = [hole for hole in self.holes if hole[1] == start or hole[0] == start + size]
        if size:
            self.holes = [hole for hole in self.holes if hole not in touching]
            edges = [start, start + size, *(edge for hole in touching for edge in hole)]
            bisect.insort(self.holes, (min(edges), max(edges)))
