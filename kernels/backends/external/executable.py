"""Runs a graph that a plug-in compiled, behind the same `run` as our own executables."""

import dataclasses
import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kernels.backends.external.interface import CompileRequest, ExternalTarget
from kernels.ir.binding import Sizes, bind, concrete_shape, validate_array
from kernels.ir.constants import Array
from kernels.ir.errors import GraphError, KernelRunError, KernelsError
from kernels.ir.forking import delaying_forks
from kernels.ir.graph import Graph
from kernels.ir.sizes import shape_text
from kernels.runtime.executable import Executable
from kernels.runtime.execute import Watch
from kernels.runtime.session import Session
from kernels.runtime.trace import refuse_trace


class PluginExecutable(Executable):
    """An `Executable` whose graph a plug-in compiled. It has no kernels, counters or memory plan."""

    def __init__(self, graph: Graph, session: Session, plugin: ExternalTarget) -> None:
        self._name = plugin.name
        directory = tempfile.mkdtemp(prefix="kernels-")
        weakref.finalize(self, _remove, directory, os.getpid())
        self._compiled = plugin.compile(CompileRequest(graph, Path(directory))).run
        super().__init__(graph, session)

    def _run(
        self,
        inputs: Mapping[str, Any] | None,
        out: Mapping[str, Array] | None,
        trace: str | os.PathLike[str] | None,
        watch: Watch | None,
    ) -> dict[str, Array]:
        graph = self._graph
        refuse_trace(trace, self._name)
        run_inputs, sizes = bind(
            dataclasses.replace(graph, inputs=graph.run_inputs, instructions=()), inputs or {}
        )
        self._check_destinations({} if out is None else out, sizes)
        # The plug-in keeps no state: variables go in as inputs, and their next values come back as outputs.
        with self.session.locked():
            arrays, _ = bind(graph, run_inputs | {name: self.session[name] for name in graph.variables})
            try:
                results = self._checked(self._compiled(arrays, sizes)[0], sizes)
            except KernelRunError as error:
                raise KernelsError(str(error)) from None
            with delaying_forks():
                for variable, value in graph.assignments:
                    self.session[variable.name] = results[value.name]
        for name, array in (out or {}).items():
            array[...] = results[name]
        return {value.name: results[value.name] for value in graph.outputs} | dict(out or {})

    def _checked(self, results: Mapping[str, Any], sizes: Sizes) -> dict[str, Array]:
        """Check the dtype and shape of each result, and return copies.

        They are copied because a plug-in may return an input, or a buffer that it will reuse.
        """
        checked = {}
        for value in self._graph.roots:
            try:
                if value.name not in results:
                    raise GraphError(f"output '{value.name}' is missing")
                checked[value.name] = array = validate_array("output", value, results[value.name])
                if array.shape != concrete_shape(value.shape, sizes):
                    raise GraphError(f"output '{value.name}' has shape {shape_text(array.shape)}")
            except GraphError as error:
                raise KernelsError(f"the target '{self._name}' gave a wrong result: {error}") from None
        return {name: np.array(array, order="C") for name, array in checked.items()}


def _remove(directory: str, owner: int) -> None:
    """Remove a directory, unless this is a forked child, whose parent still uses it."""
    if os.getpid() == owner:
        shutil.rmtree(directory, ignore_errors=True)
