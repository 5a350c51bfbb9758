"""An Executable: a compiled graph that runs at any size."""

import contextlib
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernels.ir.binding import Array, Sizes, bind, concrete, numpy_dtype
from kernels.ir.errors import GraphError, UnsupportedError, suggestion_or_list
from kernels.ir.graph import Graph
from kernels.ir.sizes import shape_text
from kernels.record.settings import may_be_on
from kernels.runtime.addresses import Regions
from kernels.runtime.execute import Binaries, Watch, execute
from kernels.runtime.fast_path import Reruns
from kernels.runtime.loading import Lasting
from kernels.runtime.memory import pack_weights
from kernels.runtime.plan import Plan
from kernels.runtime.recorded import Divided, record_run
from kernels.runtime.scope import Scope
from kernels.runtime.session import Session
from kernels.runtime.trace import Trace


@dataclass(frozen=True)
class CompiledKernel:
    name: str
    source: str


class Executable:
    """Made by `kernels.compile`. Of the last run, `stats` holds the simulator's counters, and `memory` the
    bytes that were planned.
    """

    # Without it, a run's kernels cannot be recorded one by one.
    _divided: Divided | None = None

    def __init__(
        self,
        graph: Graph,
        kernels: Sequence[CompiledKernel],
        binaries: Binaries,
        plan: Callable[[Sizes], Plan],
        session: Session,
        divided: Divided | None = None,
    ) -> None:
        self._divided = divided
        self.kernels = list(kernels)
        self.session = session
        self.scope = Scope(graph, session)
        self.stats: Mapping[str, int] = {}
        self.memory: Mapping[str, int] = {}
        self._graph = graph
        self._binaries = binaries
        self._plan = functools.lru_cache(maxsize=64)(lambda sizes: plan(dict(sizes)))
        self._offsets = session.declare(graph)
        self._weights: Array | None = None
        self._reruns = Reruns(graph)

    def execute(self) -> None:
        """Runs on the inputs in `scope`, and leaves the outputs there."""
        self.scope.outputs = {}
        self.scope.outputs = self.run(self.scope.inputs)

    def run(
        self,
        inputs: Mapping[str, Any] | None = None,
        out: Mapping[str, Array] | None = None,
        *,
        trace: str | os.PathLike[str] | None = None,
    ) -> dict[str, Array]:
        """The outputs by name. Those named in `out` are written to the caller's arrays.

        With `trace`, a simulated run's timeline is saved there as a Chrome trace.
        """
        if may_be_on():
            return self._run_recorded(inputs, out, trace)
        return self._run(inputs, out, trace)

    def _run_recorded(
        self,
        inputs: Mapping[str, Any] | None,
        out: Mapping[str, Array] | None,
        trace: str | os.PathLike[str] | None,
    ) -> dict[str, Array]:
        def run(watch: Watch | None) -> dict[str, Array]:
            return self._run_in_full(inputs, out, trace, watch) if watch else self._run(inputs, out, trace)

        return record_run(self._graph, self._divided, self.session, inputs, run)

    def _run(
        self,
        inputs: Mapping[str, Any] | None,
        out: Mapping[str, Array] | None,
        trace: str | os.PathLike[str] | None,
    ) -> dict[str, Array]:
        if trace is None and (outputs := self._reruns.run(inputs, out)) is not None:
            self.memory = self._reruns.memory
            return outputs
        return self._run_in_full(inputs, out, trace, None)

    def _run_in_full(
        self,
        inputs: Mapping[str, Any] | None,
        out: Mapping[str, Array] | None,
        trace: str | os.PathLike[str] | None,
        watch: Watch | None,
    ) -> dict[str, Array]:
        arrays, sizes = bind(self._graph, {} if inputs is None else inputs)
        if kept := [
            name for name in inputs or () if name in self._graph.variables or name in self._graph.constants
        ]:
            raise GraphError(
                f"'{kept[0]}' is not an input. A constant is fixed, and a variable is set in the session"
            )
        self._check_destinations({} if out is None else out, sizes)
        plan = self._plan(tuple(sizes.items()))
        if trace is not None and not plan.chip.simulated:
            raise UnsupportedError(f"only a simulated chip has a timeline to trace, not {plan.chip.name}")
        timeline = None if trace is None else Trace()
        weights = self._weights
        if weights is None:
            weights = self._weights = pack_weights(plan.weights, plan.weight_bytes)
        with self.session.holding() if self._offsets else contextlib.nullcontext(Regions()) as regions:
            run = execute(
                plan, self._binaries, arrays, Lasting(weights, regions, self._offsets), out, timeline, watch
            )
        if timeline and trace is not None:
            timeline.save(trace)
        self.stats = dict(run.stats)
        self.memory = {
            name: getattr(plan, name) for name in ("feature_bytes", "intermediate_bytes", "weight_bytes")
        }
        if run.steps and not self._offsets:
            self._reruns.remember(plan, run.steps, weights, self.memory)
        return run.outputs

    def _check_destinations(self, out: Mapping[str, Array], sizes: Sizes) -> None:
        if not isinstance(out, Mapping):
            raise GraphError(f"out maps output names to arrays; it cannot be a {type(out).__name__}")
        outputs = {value.name: value for value in self._graph.outputs}
        for number, (name, array) in enumerate(out.items()):
            if name not in outputs:
                hint = suggestion_or_list(name, outputs, "outputs")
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
