"""`kernels.optimize`, `kernels.compile` and `kernels.target`."""

import functools
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from kernels.backends.external.executable import PluginExecutable
from kernels.device.chip import Chip
from kernels.device.files import load_chip
from kernels.device.plugins import find_plugin
from kernels.driver.planning import make_plan
from kernels.driver.program import Program, generate_fused
from kernels.frontend.handle import Handle, one_or_many
from kernels.ir.errors import GraphError, KernelsError
from kernels.ir.graph import Graph
from kernels.ir.parser import as_graph
from kernels.optimizer import pipeline
from kernels.optimizer.pipeline import FusedGraph
from kernels.runtime.executable import CompiledKernel, Executable
from kernels.runtime.execute import Binaries
from kernels.runtime.plan import kernel_name
from kernels.runtime.session import Session
from kernels.toolchain.cache import cached_kernel, cached_runtime

Target = Chip | str | os.PathLike[str]


def target(name: str | os.PathLike[str], /, **figures: Any) -> Chip:
    """`base`, `v35`, `host` or a chip file, with any figures changed: `target("base", cores=3)`."""
    return load_chip(name, Path(), **figures)


def optimize(
    program: Graph | FusedGraph | str,
    fetch: Iterable[str | Handle] | str | Handle | None = None,
    target: Target = "base",
    fusion: str = "auto",
) -> FusedGraph:
    """Divides a program, which is left unchanged, into kernels. `fetch` takes the place of its outputs."""
    graph = program.source if isinstance(program, FusedGraph) else as_graph(program)
    if fetch is not None:
        wanted = one_or_many(fetch)
        if strays := [each for each in wanted if not isinstance(each, str | Handle)]:
            raise GraphError(f"fetch takes names or a builder's values, not {strays[0]!r}")
        graph = graph.fetching(each if isinstance(each, str) else each.name for each in wanted)
    return pipeline.optimize(graph, _chip_of(target), fusion, {})


def compile(
    graph: Graph | FusedGraph | str,
    target: Target | None = None,
    fusion: str | None = None,
    session: Session | None = None,
) -> Executable:
    """Compiles a program, its text or what `optimize` gave, once for every size.

    The target and the policy default to those that it was optimised with, or else to `base` and `auto`.
    Without a `session`, its variables get one of their own.
    """
    if not isinstance(session, Session | None):
        raise KernelsError(f"session must be a kernels.Session, not {session!r}")
    if point := find_plugin(target):
        if fusion is not None:
            raise KernelsError(f"a fusion policy means nothing to the plug-in '{point.name}'")
        source = graph.source if isinstance(graph, FusedGraph) else as_graph(graph)
        return PluginExecutable(source, point, Session() if session is None else session)
    usual = (graph.chip, graph.fusion) if isinstance(graph, FusedGraph) else (load_chip("base"), "auto")
    wanted = (usual[0] if target is None else _chip_of(target), usual[1] if fusion is None else fusion)
    fused = graph if isinstance(graph, FusedGraph) and wanted == usual else optimize(graph, None, *wanted)
    program = generate_fused(fused, settle=True)
    kernels = [CompiledKernel(kernel_name(n), kernel.source.text) for n, kernel in enumerate(program.kernels)]
    plan = functools.partial(make_plan, program)
    session = Session() if session is None else session
    return Executable(fused.source, kernels, cached_binaries(program), plan, session, fused)


def _chip_of(target: object) -> Chip:
    if not isinstance(target, Chip | str | os.PathLike):
        raise KernelsError(
            f"a target is a name or a chip file, or comes from kernels.target(); not {target!r}"
        )
    return target if isinstance(target, Chip) else load_chip(target)


def cached_binaries(program: Program) -> Binaries:
    simulated = program.chip.simulated
    texts = [kernel.source.text for kernel in program.kernels]
    with ThreadPoolExecutor(load_chip("host").cores) as compilers:
        runtime = compilers.submit(cached_runtime, "simulator" if simulated else "host")
        distinct = list(dict.fromkeys(texts))
        paths = compilers.map(functools.partial(cached_kernel, simulated=simulated), distinct)
        built = dict(zip(distinct, paths, strict=True))
        return Binaries(runtime.result(), [built[text] for text in texts])
