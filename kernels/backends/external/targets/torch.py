"""The targets `torch` and `torch_compile`: PyTorch on the CPU, op by op or fused by Inductor."""

import functools
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

import torch

from kernels.backends.external.arrays.torch import TORCH_DTYPES, to_array, to_tensor
from kernels.backends.external.interface import Arrays
from kernels.backends.external.plugin import Compiled
from kernels.backends.external.targets.torch_ops import OPS
from kernels.backends.external.targets.tracing import Tensors, as_function, require_ops
from kernels.ir.binding import Sizes
from kernels.ir.dtypes import F64
from kernels.ir.errors import UnsupportedError
from kernels.ir.graph import Graph
from kernels.toolchain.cache import cache_directory

# How PyTorch says that it lacks an op for a dtype.
_REFUSAL = re.compile(r"not implemented|not supported|does not support|Promotion for")


class TorchTarget:
    """Eager PyTorch."""

    numerics: Mapping[str, Any] = {
        "base": "relaxed",
        "ignore_nan": True,
        "undefined_casts": True,
        "undefined_shifts": True,
        "division_by_zero": True,
    }

    def compile(self, graph: Graph) -> Compiled:
        require_ops(graph, OPS)
        if lacking := {value.dtype.name for value in graph.values if value.dtype not in TORCH_DTYPES}:
            raise UnsupportedError(f"it has no {', '.join(sorted(lacking))}")
        # PyTorch promises no fused multiply-add, and only narrower floats have a wider one to stand in for
        # it.
        if any(each.op == "fma" and each.result.dtype is F64 for each in graph):
            raise UnsupportedError("it has no fma in f64")

        # It is run on several data sets for each entry of `sizes`.
        @functools.lru_cache(maxsize=1)
        def function_for(sizes: tuple[tuple[str, int], ...]) -> Callable[[Tensors], Tensors]:
            return self._prepare(as_function(graph, dict(sizes), OPS, TORCH_DTYPES, to_tensor))

        def run(inputs: Arrays, sizes: Sizes) -> Arrays:
            try:
                results = function_for(tuple(sizes.items()))({k: to_tensor(x) for k, x in inputs.items()})
            except RuntimeError as error:
                reason = str(error).partition("\n")[0]
                if isinstance(error, NotImplementedError) or _REFUSAL.search(reason):
                    raise UnsupportedError(reason) from None
                raise
            return {name: to_array(tensor) for name, tensor in results.items()}

        return run

    def _prepare(self, function: Callable[[Tensors], Tensors]) -> Callable[[Tensors], Tensors]:
        return function


class CompiledTorchTarget(TorchTarget):
    """The same calls under `torch.compile`, which compiles again for each entry of `sizes`."""

    def _prepare(self, function: Callable[[Tensors], Tensors]) -> Callable[[Tensors], Tensors]:
        # Inductor's default is in TMPDIR, which the harness empties, and a first compile takes half a minute.
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache_directory() / "inductor"))
        torch.compiler.reset()
        # Without `fullgraph`, what cannot be compiled would run eagerly, and pass untested.
        options = {"compile_threads": 1}
        compiled: Callable[[Tensors], Tensors] = torch.compile(
            function, dynamic=False, fullgraph=True, options=options
        )
        return compiled
