"""PyTorch as a target: each instruction of a graph becomes the nearest call of PyTorch's."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import ml_dtypes
import numpy as np
import torch

from kernels import UnsupportedError
from torch_target.ops import DTYPES, OPS

Arrays = Mapping[str, np.ndarray]
Sizes = Mapping[str, int]


class TorchTarget:
    """Eager PyTorch, one op at a time."""

    def __init__(self) -> None:
        self.numerics = {
            "base": "relaxed",
            "ignore_nan": True,
            "undefined_casts": True,
            "division_by_zero": True,
        }

    def compile(self, graph: Any) -> Callable[[Arrays, Sizes], Arrays]:
        for instruction in graph.instructions:
            if instruction.op not in OPS:
                raise UnsupportedError(f"PyTorch has no op like {instruction.op}")

        # It is run on several data sets for each entry of `sizes`.
        @functools.lru_cache(maxsize=1)
        def function_for(**sizes: int) -> Callable[..., Any]:
            return self.prepared(_function_of(graph, sizes))

        def run(inputs: Arrays, sizes: Sizes) -> Arrays:
            function = function_for(**sizes)
            try:
                results = function({name: _tensor(array) for name, array in inputs.items()})
            except RuntimeError as error:
                if "not implemented for" in str(error) or isinstance(error, NotImplementedError):
                    raise UnsupportedError(f"PyTorch says: {error}") from None
                raise
            return {name: _array(tensor) for name, tensor in results.items()}

        return run

    def prepared(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function


class CompiledTorchTarget(TorchTarget):
    """The same calls, fused by `torch.compile`."""

    def prepared(self, function: Callable[..., Any]) -> Callable[..., Any]:
        torch.compiler.reset()
        # By default a fused f16 or bf16 value stays in f32, which only `relaxed` allows.
        return torch.compile(function, dynamic=False, options={"emulate_precision_casts": True})


def _function_of(graph: Any, sizes: Sizes) -> Callable[..., dict[str, torch.Tensor]]:
    steps = [
        (
            each.result.name,
            OPS[each.op],
            [getattr(operand, "name", None) or _literal(operand) for operand in each.operands],
            {name: _plain(value, sizes) for name, value in each.attributes.items()},
        )
        for each in graph.instructions
    ]
    outputs = [value.name for value in graph.outputs]

    def function(inputs: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        values = dict(inputs)
        for name, op, operands, attributes in steps:
            values[name] = op(*[values[x] if isinstance(x, str) else x for x in operands], **attributes)
        return {name: values[name] for name in outputs}

    return function


def _literal(literal: Any) -> torch.Tensor:
    return torch.tensor(literal.number, dtype=DTYPES[literal.dtype.name])


def _plain(attribute: Any, sizes: Sizes) -> Any:
    """With sizes as numbers, and dtypes as PyTorch's."""
    if isinstance(attribute, tuple):
        return tuple(_plain(part, sizes) for part in attribute)
    if hasattr(attribute, "evaluate"):
        return attribute.evaluate(sizes)
    return DTYPES[attribute.name] if hasattr(attribute, "name") else attribute


def _tensor(array: np.ndarray) -> torch.Tensor:
    """It keeps the array's strides, unless PyTorch cannot hold them."""
    if not array.flags.writeable or min(array.strides, default=0) < 0:
        array = array.copy()
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _array(tensor: torch.Tensor) -> np.ndarray:
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy()
