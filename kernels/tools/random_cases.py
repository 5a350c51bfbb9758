"""An endless, seeded stream of random kernel cases, as their keys."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from kernels.check.bounds import is_exact
from kernels.device.files import built_in_names, load_chip
from kernels.device.plugins import find_plugin
from kernels.ir.graph import Graph
from kernels.ir.sizes import dense_strides
from kernels.tools.random_graphs import samples
from kernels.tools.random_settings import figures
from kernels.tools.repertoire import EVERYTHING, Repertoire

Keys = dict[str, Any]
_BATCH = 100


def random_cases(
    start: int, targets: Sequence[str], repertoires: Mapping[str, Repertoire] | None = None
) -> Iterator[list[Keys]]:
    """Each graph once, with its twin if it has one: the same, but returning each inexact value as well.

    The first is fused as a user's would be. In the twin, each op is judged on the inputs that it really got.
    A target with no repertoire gets every op and dtype.
    """
    seen: set[str] = set()
    for batch in itertools.count():
        for twins in _batch(f"{start} {batch}", targets, repertoires or {}):
            if twins[0]["graph"] not in seen:
                seen.add(twins[0]["graph"])
                yield twins


def _batch(start: str, targets: Sequence[str], repertoires: Mapping[str, Repertoire]) -> list[list[Keys]]:
    drawn = []

    @seed(start)
    @settings(
        max_examples=_BATCH,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(_cases(targets, repertoires))
    def collect(twins: list[Keys]) -> None:
        drawn.append(twins)

    collect()
    return drawn


@st.composite
def _cases(draw: st.DrawFn, targets: Sequence[str], repertoires: Mapping[str, Repertoire]) -> list[Keys]:
    target = draw(st.sampled_from(targets))
    sample = draw(samples(repertoire=repertoires.get(target, EVERYTHING)))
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
    if not find_plugin(target):
        # A user's chip file is tested as it stands.
        changes = draw(figures(load_chip(target))) if target in built_in_names() else {}
        keys["target"] = {"chip": target, **changes} if changes else target
        keys["fusion"] = draw(st.sampled_from(["auto", "auto", "auto", "classic", "none"]))
    keys = {key: value for key, value in keys.items() if value not in ({}, [{}], "auto")}
    twin = _returning_inexact(sample.graph)
    return [keys] if twin == sample.graph else [keys, {**keys, "graph": str(twin)}]


def _returning_inexact(graph: Graph) -> Graph:
    inexact = (instruction.result for instruction in graph if not is_exact(instruction))
    return dataclasses.replace(graph, outputs=tuple(dict.fromkeys([*graph.outputs, *inexact])))
