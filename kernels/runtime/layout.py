"""The memory planner: chooses each tensor's region and offset, reusing the space of those that are dead."""

import dataclasses
from collections.abc import Sequence

from kernels.device.chip import Device
from kernels.runtime.plan import Launch, Plan, PlannedTensor
from kernels.runtime.planner import by_lifetime, side_by_side


def laid_out(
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

    weight_offsets, weight_bytes = side_by_side(weights)
    end_offsets, start = side_by_side({} if uses_caller_memory else ends)
    reused, intermediate_bytes = by_lifetime(between, [*steps, [tensor.name for _, tensor in assignments]])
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
