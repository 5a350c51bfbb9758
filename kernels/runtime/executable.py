"""An Executable: a compiled graph that runs at any size."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernels.ir.binding import Array, Sizes, bind, concrete, numpy_dtype
from kernels.ir.errors import GraphError, UnsupportedError, suggestion
from kernels.ir.graph import Graph
from kernels.ir.sizes import shape_text
from kernels.runtime.execute import Binaries, execute
from kernels.runtime.plan import Plan
from kernels.runtime.trace import Trace


@dataclass(frozen=True)
class CompiledKernel:
    name: str
    source: str


class Executable:
    """Made by `kernels.compile`. `stats` holds the counters of the last simulated run."""

    def __init__(
        self,
        graph: Graph,
        kernels: Sequence[CompiledKernel],
        binaries: Binaries,
        plan: Callable[[Sizes], Plan],
    ) -> None:
        self.kernels = list(kernels)
        self.stats: Mapping[str, int] = {}
        self._graph = graph
        self._binaries = binaries
        self._plan = functools.lru_cache(maxsize=64)(lambda sizes: plan(dict(sizes)))

    def run(
        self,
        inputs: Mapping[str, Any],
        out: Mapping[str, Array] | None = None,
        *,
        trace: str | os.PathLike[str] | None = None,
    ) -> dict[str, Array]:
        """The outputs by name. Those named in `out` are written to the caller's arrays.

        With `trace`, a simulated run's timeline is saved there as a Chrome trace.
        """
        arrays, sizes = bind(self._graph, inputs)
        self._check_destinations(out or {}, sizes)
        plan = self._plan(tuple(sizes.items()))
        if trace is not None and not plan.chip.simulated:
            raise UnsupportedError(f"only a simulated chip has a timeline to trace, not {plan.chip.name}")
        timeline = None if trace is None else Trace()
        run = execute(plan, self._binaries, arrays, timeline)
        if timeline and trace is not None:
            timeline.save(trace)
        self.stats = dict(run.stats)
        for name, destination in (out or {}).items():
            destination[...] = run.outputs[name]
        return run.outputs | dict(out or {})

    def _check_destinations(self, out: Mapping[str, Array], sizes: Sizes) -> None:
        outputs = {value.name: value for value in self._graph.outputs}
        for number, (name, array) in enumerate(out.items()):
            if name not in outputs:
                hint = suggestion(str(name), outputs) or f" The outputs are {', '.join(outputs)}."
                raise GraphError(f"the graph has no output '{name}'.{hint}")
            value = outputs[name]
            wanted = numpy_dtype(value.dtype), concrete(value.shape, sizes)
            if (
                not isinstance(array, np.ndarray)
                or (array.dtype, array.shape) != wanted
                or not array.flags.writeable
            ):
                raise GraphError(
                    f"out['{name}'] must be a writable array of {value.dtype}{shape_text(wanted[1])}"
                )
            for other in list(out)[:number]:
                if np.shares_memory(array, out[other]):
                    raise GraphError(f"out['{name}'] shares memory with out['{other}']; give each its own")
