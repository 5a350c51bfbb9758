"""The `Executable`: a compiled graph that runs at any size."""

import contextlib
import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernels.ir.binding import Sizes, bind, concrete_shape
from kernels.ir.constants import Array, numpy_dtype
from kernels.ir.errors import GraphError, suggestion_or_list
from kernels.ir.graph import Graph
from kernels.ir.sizes import shape_text
from kernels.record.settings import may_be_on
from kernels.runtime.addresses import Regions
from kernels.runtime.execute import Launcher, Watch, execute
from kernels.runtime.fast_path import FastPath
from kernels.runtime.memory import pack_weights
from kernels.runtime.plan import Plan
from kernels.runtime.recording import FusedProgram, record_run
from kernels.runtime.run_memory import PersistentMemory
from kernels.runtime.scope import Scope
from kernels.runtime.session import Session
from kernels.runtime.trace import Trace


@dataclass(frozen=True)
class CompiledKernel:
    """One kernel's name and generated C."""

    name: str
    source: str


class Executable(ABC):
    """What `kernels.compile` returns, for any target.

    After a run, `stats` holds the simulator's counters, and `memory` the bytes that were planned.
    """

    def __init__(
        self,
        graph: Graph,
        session: Session,
        kernels: Sequence[CompiledKernel] = (),
        fused: FusedProgram | None = None,
    ) -> None:
        self.kernels = list(kernels)
        self.session = session
        self.scope = Scope(graph, session)
        self.stats: Mapping[str, int] = {}
        self.memory: Mapping[str, int] = {}
        self._graph = graph
        self._offsets = session.declare(graph)
        # Without it, a run's kernels cannot be recorded one by one.
        self._fused = fused

    def execute(self) -> None:
        """Run on the inputs in `scope`, and leave the outputs there."""
        self.scope.outputs = {}
        self.scope.outputs = self.run(self.scope.inputs)

    def run(
        self,
        inputs: Mapping[str, Any] | None = None,
        out: Mapping[str, Array] | None = None,
        *,
        trace: str | os.PathLike[str] | None = None,
    ) -> dict[str, Array]:
        """Run on `inputs`, and return the outputs by name.

        The outputs that `out` names are written to those arrays. With `trace`, a simulated run's timeline is
        saved to that path as a Chrome trace.
        """
        if may_be_on():
            run = functools.partial(self._run, inputs, out, trace)
            return record_run(self._graph, self._fused, self.session, inputs, run)
        return self._run(inputs, out, trace, None)

    @abstractmethod
    def _run(
        self,
        inputs: Mapping[str, Any] | None,
        out: Mapping[str, Array] | None,
        trace: str | os.PathLike[str] | None,
        watch: Watch | None,
    ) -> dict[str, Array]:
        """Run once. `watch` is given only when each kernel is to be recorded."""

    def _check_destinations(self, out: Mapping[str, Array], sizes: Sizes) -> None:
        """Check that each array in `out` can take its output, and overlaps no other."""
        if not isinstance(out, Mapping):
            raise GraphError(f"out maps output names to arrays; it cannot be a {type(out).__name__}")
        outputs = {value.name: value for value in self._graph.outputs}
        for number, (name, array) in enumerate(out.items()):
            if name not in outputs:
                hint = suggestion_or_list(name, outputs, "outputs")
                raise GraphError(f"the graph has no output '{name}'.{hint}")
            value = outputs[name]
            wanted = numpy_dtype(value.dtype), concrete_shape(value.shape, sizes)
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


class NativeExecutable(Executable):
    """A program that our own compiler built. `plan` returns its Plan for given sizes."""

    def __init__(
        self,
        graph: Graph,
        session: Session,
        kernels: Sequence[CompiledKernel],
        fused: FusedProgram,
        launcher: Launcher,
        plan: Callable[[Sizes], Plan],
    ) -> None:
        super().__init__(graph, session, kernels, fused)
        self._launcher = launcher
        self._plan = functools.lru_cache(maxsize=64)(lambda sizes: plan(dict(sizes)))
        self._weights: Array | None = None
        self._fast_path = FastPath(graph)

    def _run(
        self,
        inputs: Mapping[str, Any] | None,
        out: Mapping[str, Array] | None,
        trace: str | os.PathLike[str] | None,
        watch: Watch | None,
    ) -> dict[str, Array]:
        if trace is None and watch is None and (outputs := self._fast_path.run(inputs, out)) is not None:
            self.memory = self._fast_path.memory
            return outputs
        arrays, sizes = bind(self._graph, {} if inputs is None else inputs)
        if kept := [
            name for name in inputs or () if name in self._graph.variables or name in self._graph.constants
        ]:
            raise GraphError(
                f"'{kept[0]}' is not an input. A constant is fixed, and a variable is set in the session"
            )
        self._check_destinations({} if out is None else out, sizes)
        plan = self._plan(tuple(sizes.items()))
        timeline = None if trace is None else Trace()
        weights = self._weights
        if weights is None:
            weights = self._weights = pack_weights(plan.weights, plan.weight_bytes)
        with self.session.locked() if self._offsets else contextlib.nullcontext(Regions()) as regions:
            run = execute(
                plan,
                self._launcher,
                arrays,
                PersistentMemory(weights, regions, self._offsets),
                out,
                timeline,
                watch,
            )
        if timeline and trace is not None:
            timeline.save(trace)
        self.stats = dict(run.stats)
        self.memory = {
            name: getattr(plan, name) for name in ("feature_bytes", "intermediate_bytes", "weight_bytes")
        }
        if run.relaunch and not self._offsets:
            self._fast_path.add(plan, run.relaunch, weights, self.memory)
        return run.outputs
