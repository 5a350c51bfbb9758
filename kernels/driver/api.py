"""The public functions `kernels.target`, `kernels.optimize`, `kernels.compile` and `kernels.to_onnx`."""

import functools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernels.backends.backend import Backend
from kernels.backends.external.executable import PluginExecutable
from kernels.backends.external.interface import ExternalTarget
from kernels.backends.registry import TargetSpec, backend_for, find_target
from kernels.device.chip_files import load_device
from kernels.device.hardware import Device
from kernels.driver.planning import make_plan
from kernels.driver.program import build, generate_fused
from kernels.frontend.builder import Handle, as_list
from kernels.frontend.onnx.load import require_onnx
from kernels.ir.errors import GraphError, KernelsError
from kernels.ir.graph import Graph
from kernels.ir.parser import as_graph
from kernels.ir.sizes import Shape
from kernels.optimizer import pipeline
from kernels.optimizer.pipeline import FusedGraph
from kernels.runtime.executable import CompiledKernel, Executable, NativeExecutable
from kernels.runtime.plan import kernel_name
from kernels.runtime.session import Session

if TYPE_CHECKING:
    from onnx import ModelProto


def target(name: str | os.PathLike[str], /, **figures: Any) -> Device:
    """Return a built-in device or a chip file's, with figures changed: `target("base", cores=3)`."""
    return load_device(name, Path(), **figures)


def optimize(
    program: Graph | FusedGraph | str,
    fetch: Iterable[str | Handle] | str | Handle | None = None,
    target: TargetSpec = "base",
    fusion: str = "auto",
) -> FusedGraph:
    """Divide a program into kernels, and leave it unchanged. `fetch` takes the place of its outputs."""
    graph = program.source if isinstance(program, FusedGraph) else as_graph(program)
    if fetch is not None:
        wanted = as_list(fetch)
        if strays := [each for each in wanted if not isinstance(each, str | Handle)]:
            raise GraphError(f"fetch takes names or a builder's values, not {strays[0]!r}")
        graph = graph.with_outputs(each if isinstance(each, str) else each.name for each in wanted)
    return pipeline.optimize(graph, backend_for(target), fusion, {})


def compile(
    graph: Graph | FusedGraph | str,
    target: TargetSpec | None = None,
    fusion: str | None = None,
    session: Session | None = None,
) -> Executable:
    """Compile a program, its text or the result of `optimize`, once for every size.

    The target and the fusion policy default to those that it was optimised with, or else to `base` and
    `auto`. Without a `session`, its variables get one of their own.
    """
    if not isinstance(session, Session | None):
        raise KernelsError(f"session must be a kernels.Session, not {session!r}")
    session = Session() if session is None else session
    fused = graph if isinstance(graph, FusedGraph) else None
    source = graph.source if isinstance(graph, FusedGraph) else as_graph(graph)
    found = find_target((fused.device if fused else "base") if target is None else target)
    if fusion is None and fused and not isinstance(found, ExternalTarget):
        if found.device == fused.device:
            return _native_executable(fused, session)
        fusion = fused.fusion
    return compile_for(found, source, session, fusion)


def to_onnx(program: Graph | FusedGraph | str) -> "ModelProto":
    """Return a program as an ONNX model, with its inputs, outputs and sizes under their own names.

    A variable becomes an input, and its next value an output. An op that ONNX lacks raises
    `UnsupportedError`.
    """
    require_onnx()
    from kernels.frontend.onnx.export.model import export_model

    return export_model(program.source if isinstance(program, FusedGraph) else as_graph(program))


def compile_for(
    target: Backend | ExternalTarget,
    graph: Graph,
    session: Session,
    fusion: str | None = None,
    strides: Mapping[str, Shape] | None = None,
) -> Executable:
    """Compile for a target that has been looked up. A plug-in chooses its own layouts, whatever `strides`."""
    if not isinstance(target, ExternalTarget):
        policy = "auto" if fusion is None else fusion
        return _native_executable(pipeline.optimize(graph, target, policy, strides or {}), session)
    if fusion is not None:
        raise KernelsError(f"a fusion policy means nothing to the plug-in '{target.name}'")
    return PluginExecutable(graph, session, target)


def _native_executable(fused: FusedGraph, session: Session) -> Executable:
    program = generate_fused(fused, tile_early=True)
    kernels = [CompiledKernel(kernel_name(n), kernel.source.text) for n, kernel in enumerate(program.kernels)]
    plan = functools.partial(make_plan, program)
    return NativeExecutable(fused.source, session, kernels, fused, build(program), plan)
