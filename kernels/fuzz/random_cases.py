"""An endless, seeded stream of random kernel cases: a graph, a target with its figures, and a policy."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from kernels.backends.registry import find_target
from kernels.check.bounds.propagation import is_exact
from kernels.device.chip_files import built_in_names, load_device
from kernels.device.hardware import Device
from kernels.fuzz.op_set import EVERYTHING, OpSet
from kernels.fuzz.random_graphs import samples
from kernels.ir.graph import Graph
from kernels.ir.sizes import dense_strides

Keys = dict[str, Any]
_BATCH = 100

# The passes read a chip's figures and never its name, so any mixture must work.
_ODD_FIGURES: dict[str, st.SearchStrategy[object]] = {
    "alignment": st.sampled_from([8, 64]),
    "packed_rows": st.booleans(),
    "copy_axes": st.integers(2, 3),
    "copy_rows": st.just(5),
    "nddma_axes": st.integers(0, 3),
    "in_queues": st.integers(2, 3),
    "out_queues": st.integers(2, 3),
    "queue_depth": st.just(1),
    "vector_ops": st.integers(1, 3),
    "vector_operands": st.integers(4, 5),
    "bf16_ops": st.just(["add", "exp", "matmul"]),
}


def random_cases(
    start: int, targets: Sequence[str], op_sets: Mapping[str, OpSet] | None = None
) -> Iterator[list[Keys]]:
    """Yield the keys of each new case, with those of its twin if it has one.

    The twin is the same graph with each inexact value returned as well. The first is fused as a user's would
    be; in the twin, each op is checked on the inputs that it really got. A target that `op_sets` leaves out
    gets every op and dtype.
    """
    seen: set[str] = set()
    for batch in itertools.count():
        for twins in _batch(f"{start} {batch}", targets, op_sets or {}):
            if twins[0]["graph"] not in seen:
                seen.add(twins[0]["graph"])
                yield twins


def _batch(start: str, targets: Sequence[str], op_sets: Mapping[str, OpSet]) -> list[list[Keys]]:
    """Return a batch of cases. Hypothesis only generates here: our own shrinker works on the case's keys."""
    drawn = []

    @seed(start)
    @settings(
        max_examples=_BATCH,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(_cases(targets, op_sets))
    def collect(twins: list[Keys]) -> None:
        drawn.append(twins)

    collect()
    return drawn


@st.composite
def _cases(draw: st.DrawFn, targets: Sequence[str], op_sets: Mapping[str, OpSet]) -> list[Keys]:
    target = draw(st.sampled_from(targets))
    sample = draw(samples(op_set=op_sets.get(target, EVERYTHING)))
    values = {value.name: value for value in sample.graph.values}
    strides = {
        name: [str(size) if size.constant is None else size.constant for size in own]
        for name, own in sample.strides.items()
        if own != dense_strides(values[name].shape)
    }
    keys: Keys = {
        "target": target,
        "graph": str(sample.graph),
        "sizes": [dict(sample.sizes)],
        "strides": strides,
    }
    if not find_target(target).may_reject:
        # A user's chip file is tested as it stands.
        changes = draw(figures(load_device(target))) if target in built_in_names() else {}
        keys["target"] = {"chip": target, **changes} if changes else target
        keys["fusion"] = draw(st.sampled_from(["auto", "auto", "auto", "classic", "none"]))
    keys = {key: value for key, value in keys.items() if value not in ({}, [{}], "auto")}
    twin = _returning_inexact(sample.graph)
    return [keys] if twin == sample.graph else [keys, {**keys, "graph": str(twin)}]


def _returning_inexact(graph: Graph) -> Graph:
    """Return the graph with the result of each inexact op as a further output."""
    inexact = (instruction.result for instruction in graph if not is_exact(instruction))
    return dataclasses.replace(graph, outputs=tuple(dict.fromkeys([*graph.outputs, *inexact])))


@st.composite
def figures(draw: st.DrawFn, device: Device) -> dict[str, object]:
    """Draw changes to a device's figures. They are the same for a seed on every machine."""
    fixed = device.fixed_figures
    changes: dict[str, object] = {
        "ub_bytes": draw(st.sampled_from([device.ub_bytes, 8192, 8192, 20_000])),
        "cores": draw(st.sampled_from([fixed.get("cores", 2), 1, 3, 7])),
    }
    odd = {key: values for key, values in _ODD_FIGURES.items() if key in fixed}
    changes |= draw(st.just({}) | st.fixed_dictionaries({}, optional=odd))
    return {key: value for key, value in changes.items() if value != fixed.get(key)}
