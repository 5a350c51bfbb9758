"""The computations that `host.py` times."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import scipy.special
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.nn import functional


@dataclass(frozen=True)
class Row:
    """One computation in each tool's own terms. `inputs` names each one's axes, by a letter each.

    A peer that lacks the computation has None.
    """

    name: str
    inputs: dict[str, str]
    ours: str
    onnx: str | None
    numpy: Callable[..., np.ndarray]
    torch: Callable[..., torch.Tensor]
    # Of the inputs that are not f32.
    dtypes: dict[str, str] = field(default_factory=dict)
    tolerance: float = 1e-3


def numpy_gelu(a, b):
    x = a + b
    return 0.5 * x * (1 + scipy.special.erf(x * np.float32(0.5**0.5)))


def numpy_softmax(a):
    powers = np.exp(a - a.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def numpy_layer_norm(a, b, c):
    centred = a - a.mean(-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + np.float32(1e-5)) * b + c


BOTH = {"a": "nm", "b": "nm"}
ROWS = (
    Row(
        "abs(a + b)",
        BOTH,
        "abs(a + b)",
        "t = Add(a, b) y = Abs(t)",
        lambda a, b: np.abs(a + b),
        lambda a, b: torch.abs(a + b),
    ),
    Row(
        "add, gelu",
        BOTH,
        "gelu(a + b)",
        "t = Add(a, b) y = Gelu(t)",
        numpy_gelu,
        lambda a, b: functional.gelu(a + b),
    ),
    Row(
        "8-op chain",
        BOTH,
        "tanh(relu(abs(a * b + a) - b) * a) + b",
        "p = Mul(a, b) q = Add(p, a) r = Abs(q) s = Sub(r, b) t = Relu(s) "
        "u = Mul(t, a) v = Tanh(u) y = Add(v, b)",
        lambda a, b: np.tanh(np.maximum(np.abs(a * b + a) - b, 0) * a) + b,
        lambda a, b: torch.tanh(torch.relu(torch.abs(a * b + a) - b) * a) + b,
    ),
    Row(
        "broadcast add, row sum",
        {"a": "nm", "b": "m"},
        "sum(a + b, axis=-1)",
        "t = Add(a, b) last = Constant<value_ints=[1]>() y = ReduceSum<keepdims=0>(t, last)",
        lambda a, b: (a + b).sum(-1),
        lambda a, b: (a + b).sum(-1),
    ),
    Row(
        "softmax", {"a": "nm"}, "softmax(a)", "y = Softmax(a)", numpy_softmax, lambda a: torch.softmax(a, -1)
    ),
    Row(
        "layer norm",
        {"a": "nm", "b": "m", "c": "m"},
        "layer_norm(a, b, c)",
        "y = LayerNormalization(a, b, c)",
        numpy_layer_norm,
        lambda a, b, c: functional.layer_norm(a, b.shape, b, c),
    ),
)
MATMUL = Row(
    "matmul, bias, relu",
    {"a": "nm", "b": "mm", "c": "m"},
    "relu(a @ b + c)",
    "p = MatMul(a, b) q = Add(p, c) y = Relu(q)",
    lambda a, b, c: np.maximum(a @ b + c, 0),
    lambda a, b, c: torch.relu(a @ b + c),
)


def numpy_convolution(a, b):
    patches = sliding_window_view(np.pad(a, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    return np.einsum("bchwij,fcij->bfhw", patches, b, optimize=True)


def numpy_scatter(a, b, c):
    result = a.copy()
    np.add.at(result, b, c)
    return result


def numpy_top(a):
    return -np.sort(np.partition(-a, 9)[:, :10])


def in_dtype(wide, narrow):
    """NumPy's product, by way of a dtype that BLAS has. These sums are exact in f32."""
    return lambda a, b: (a.astype(wide) @ b.astype(wide)).astype(narrow or a.dtype)


PRODUCT, ROWWISE = {"a": "nk", "b": "km"}, {"a": "nm"}
# Each with its sizes.
UNTUNED = (
    (
        Row(
            "bf16 add, gelu",
            BOTH,
            "gelu(a + b)",
            None,
            lambda a, b: numpy_gelu((a + b).astype(np.float32), 0).astype(a.dtype),
            lambda a, b: functional.gelu(a + b),
            dict.fromkeys("ab", "bf16"),
            3e-2,
        ),
        {"n": 700, "m": 1100},
    ),
    (
        Row(
            "bf16 matmul",
            PRODUCT,
            "a @ b",
            None,
            in_dtype(np.float32, None),
            torch.matmul,
            dict.fromkeys("ab", "bf16"),
            3e-2,
        ),
        {"n": 200, "k": 768, "m": 900},
    ),
    (
        Row(
            "int8 matmul",
            PRODUCT,
            "matmul(a, b, dtype=i32)",
            "y = MatMulInteger(a, b)",
            in_dtype(np.float32, np.int32),
            lambda a, b: torch._int_mm(a, b),
            {"a": "u8", "b": "i8"},
        ),
        {"n": 200, "k": 768, "m": 900},
    ),
    (
        Row(
            "attention",
            dict.fromkeys("abc", "bhnd"),
            "attention(a, b, c)",
            "y = Attention(a, b, c)",
            lambda a, b, c: numpy_softmax(a @ b.swapaxes(2, 3) / np.float32(a.shape[3] ** 0.5)) @ c,
            functional.scaled_dot_product_attention,
        ),
        {"b": 2, "h": 8, "n": 600, "d": 80},
    ),
    (
        Row(
            "3 by 3 convolution",
            {"a": "bchw", "b": "fc33"},
            "conv2d(a, b, padding=1)",
            "y = Conv<pads=[1, 1, 1, 1]>(a, b)",
            numpy_convolution,
            lambda a, b: functional.conv2d(a, b, padding=1),
        ),
        {"b": 2, "c": 96, "h": 45, "w": 75, "f": 160},
    ),
    (
        Row(
            "f64 exp, log1p",
            ROWWISE,
            "log1p(exp(a))",
            None,
            lambda a: np.log1p(np.exp(a)),
            lambda a: torch.log1p(torch.exp(a)),
            {"a": "f64"},
        ),
        {"n": 700, "m": 1100},
    ),
    (
        Row(
            "atan, sinh",
            ROWWISE,
            "sinh(atan(a))",
            "t = Atan(a) y = Sinh(t)",
            lambda a: np.sinh(np.arctan(a)),
            lambda a: torch.sinh(torch.atan(a)),
        ),
        {"n": 700, "m": 1100},
    ),
    (
        Row(
            "cumsum",
            ROWWISE,
            "cumsum(a, axis=-1)",
            "last = Constant<value_int=1>() y = CumSum(a, last)",
            lambda a: a.cumsum(-1),
            lambda a: a.cumsum(-1),
        ),
        {"n": 700, "m": 1100},
    ),
    (Row("sort", ROWWISE, "sort(a)", None, np.sort, lambda a: a.sort().values), {"n": 70, "m": 1100}),
    (
        Row(
            "top 10",
            ROWWISE,
            "top_values(a, 10)",
            "k = Constant<value_ints=[10]>() y, at = TopK(a, k)",
            numpy_top,
            lambda a: a.topk(10).values,
        ),
        {"n": 70, "m": 1100},
    ),
    (
        Row(
            "scatter, adding",
            {"a": "nm", "b": "k", "c": "km"},
            "scatter(a, b, c, combine='add')",
            None,
            numpy_scatter,
            lambda a, b, c: a.index_add(0, b, c),
            {"b": "i64"},
        ),
        {"n": 700, "k": 500, "m": 1100},
    ),
)
