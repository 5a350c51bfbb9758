"""`kernels.compile` and `kernels.target`."""

import functools
import os
from pathlib import Path
from typing import Any

from kernels.device.chip import Chip
from kernels.device.files import load_chip
from kernels.driver.planning import make_plan
from kernels.driver.program import Program, generate
from kernels.ir.errors import KernelsError
from kernels.ir.graph import Graph
from kernels.ir.parser import parse
from kernels.native.cache import cached_kernel, cached_runtime
from kernels.runtime.executable import CompiledKernel, Executable
from kernels.runtime.execute import Binaries
from kernels.runtime.plan import kernel_name


def target(name: str | os.PathLike[str], /, **figures: Any) -> Chip:
    """`base`, `v35`, `host` or a chip file, with any figures changed: `target("base", cores=3)`."""
    return load_chip(name, Path(), **figures)


def compile(
    graph: Graph | str, target: Chip | str | os.PathLike[str] = "base", fusion: str = "auto"
) -> Executable:
    """Compiles a graph, or its text, once for every size."""
    if not isinstance(target, Chip | str | os.PathLike):
        raise KernelsError(
            f"a target is a name or a chip file, or comes from kernels.target(); not {target!r}"
        )
    graph = graph if isinstance(graph, Graph) else parse(graph)
    program = generate(graph, target if isinstance(target, Chip) else load_chip(target), fusion)
    kernels = [CompiledKernel(kernel_name(n), kernel.source.text) for n, kernel in enumerate(program.kernels)]
    return Executable(graph, kernels, cached_binaries(program), functools.partial(make_plan, program))


def cached_binaries(program: Program) -> Binaries:
    simulated = program.chip.simulated
    build = functools.cache(lambda text: cached_kernel(text, simulated))
    kernels = [build(kernel.source.text) for kernel in program.kernels]
    return Binaries(cached_runtime("simulator" if simulated else "host"), kernels)
