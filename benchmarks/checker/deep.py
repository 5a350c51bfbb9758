"""A 12-layer MLP and six transformer blocks in each float dtype, with a fault in just one layer."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from .arithmetic import DTYPES, bf16, f16, f32, f64, gelu, relu, softmax, through
from .problem import Family, weights

family = Family("deep")

LAYERS, BLOCKS, WIDTH, HIDDEN, TOKENS = 12, 6, 32, 64, 12
NARROWER = {"f64": f32, "f32": f16, "f16": bf16, "bf16": ml_dtypes.float8_e5m2}


@dataclass(frozen=True)
class Layer:
    """How one layer computes. The defaults are right."""

    bias: bool = True
    activation: Any = None
    residual: bool = True
    operands_in: Any = None
    zeroed_columns: int = 0
    scale: float = 0.25

    def linear(self, x, w, rounded):
        """Return `x @ w`, with this layer's faults."""
        y = rounded(through(x, self.operands_in) @ through(w, self.operands_in))
        y[:, y.shape[1] - self.zeroed_columns :] = 0
        return y


def mlp_layer(h, layer, rounded, w, b):
    """Apply one layer of the MLP. `rounded` rounds each intermediate result."""
    return (layer.activation or relu)(rounded(layer.linear(h, w, rounded) + (b if layer.bias else 0)))


def transformer_block(h, layer, rounded, g, c, wq, wk, wv, wo, w1, b, w2):
    """Apply one pre-norm transformer block with two heads. `rounded` rounds each intermediate result."""

    def norm(x):
        return rounded((x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * g + c)

    normal = norm(h)
    q, k, v = (layer.linear(normal, w, rounded).reshape(TOKENS, 2, 16).swapaxes(0, 1) for w in (wq, wk, wv))
    mixed = rounded(rounded(softmax(rounded(rounded(q @ k.mT) * layer.scale))) @ v)
    h = rounded(h + layer.linear(mixed.swapaxes(0, 1).reshape(h.shape), wo, rounded))
    inner = rounded(layer.linear(norm(h), w1, rounded) + (b if layer.bias else 0))
    update = layer.linear(rounded((layer.activation or gelu)(inner)), w2, rounded)
    return rounded(h + update) if layer.residual else update


def network(x, *, step, depth, fault=(None, None), work=None, fused=False, **parameters):
    """Run the layers in turn. `fault` pairs a layer's number with its faulty form.

    Every op rounds to the input's dtype, or only every layer if `fused`, or only the last if `work` is given.
    """
    wide = work or (f64 if x.dtype == f64 else f32)
    storage = None if work else x.dtype
    h = x.astype(wide)
    for number in range(depth):
        suffix = f"_{number}"
        own = {
            name.removesuffix(suffix): p.astype(wide)
            for name, p in parameters.items()
            if name.endswith(suffix)
        }
        layer = fault[1] if number == fault[0] else Layer()
        h = through(step(h, layer, lambda y: y if fused else through(y, storage), **own), storage)
    return h.astype(x.dtype)


def problem(name, dtype, depth, rows, shapes, body):
    """Repeat `body`, in which # stands for the layer's number."""
    inputs, draws = [f"x: {dtype}[{rows}, {WIDTH}]"], {}
    for number in range(depth):
        for parameter, shape in shapes.items():
            inputs.append(f"{parameter}_{number}: {dtype}{shape}")
            if len(shape) == 2:
                draws[f"{parameter}_{number}"] = weights(shape[0])
    layers = [body.replace("#", str(number)) for number in range(depth)]
    return family.problem(f"{name} {dtype}", "\n".join([*inputs, "h = copy(x)", *layers, "return h"]), draws)


SQUARE = [WIDTH, WIDTH]
BLOCK_SHAPES = {
    "g": [WIDTH],
    "c": [WIDTH],
    **dict.fromkeys(("wq", "wk", "wv", "wo"), SQUARE),
    "w1": [WIDTH, HIDDEN],
    "b": [HIDDEN],
    "w2": [HIDDEN, WIDTH],
}
BLOCK = f"""
t = layer_norm(h, g_#, c_#)
q = transpose(reshape(t @ wq_#, [{TOKENS}, 2, 16]), [1, 0, 2])
k = transpose(reshape(t @ wk_#, [{TOKENS}, 2, 16]), [1, 2, 0])
u = transpose(reshape(t @ wv_#, [{TOKENS}, 2, 16]), [1, 0, 2])
h = h + reshape(transpose(softmax(q @ k * 0.25) @ u, [1, 0, 2]), [{TOKENS}, {WIDTH}]) @ wo_#
h = h + gelu(layer_norm(h, g_#, c_#) @ w1_# + b_#) @ w2_#
"""

for dtype in DTYPES:
    mlp = problem("MLP", dtype, LAYERS, 8, {"w": SQUARE, "b": [WIDTH]}, "h = relu(h @ w_# + b_#)")
    mlp_faults = {
        "no bias in layer 2": (2, Layer(bias=False)),
        "leaky relu in layer 9": (9, Layer(activation=lambda x: np.where(x < 0, 0.01 * x, x))),
        "less precision in layer 10": (10, Layer(operands_in=NARROWER[dtype])),
        "last columns zeroed in layer 6": (6, Layer(zeroed_columns=2)),
    }
    blocks = problem("transformer", dtype, BLOCKS, TOKENS, BLOCK_SHAPES, BLOCK)
    block_faults = {
        "no bias in block 4": (4, Layer(bias=False)),
        "relu for gelu in block 2": (2, Layer(activation=relu)),
        "less precision in block 1": (1, Layer(operands_in=NARROWER[dtype])),
    }
    if dtype in ("f32", "bf16"):
        block_faults["no residual in block 0"] = (0, Layer(residual=False))
    else:
        block_faults["scale by the model's width in block 3"] = (3, Layer(scale=WIDTH**-0.5))

    for each, faults, model in (
        (mlp, mlp_faults, {"step": mlp_layer, "depth": LAYERS}),
        (blocks, block_faults, {"step": transformer_block, "depth": BLOCKS}),
    ):
        each.right("op by op", network, **model)
        if dtype in ("f16", "bf16"):
            each.right("a kernel for each layer", network, fused=True, **model)
        if dtype == "f32":
            each.right("in f64", network, work=f64, **model)
        for name, fault in faults.items():
            each.wrong(name, network, fault=fault, **model)
