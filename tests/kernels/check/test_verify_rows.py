"""The checker passes right kernels for scans, sorts and scatters, and catches their usual mistakes."""

import numpy as np
import pytest

import kernels

ROWS = "x: f32[n, m]\n"
SCATTER = "x: f32[n]\ni: i32[m]\nu: f32[m]\n"


def replaced(x, i, u):
    x = x.copy()
    x[i] = u
    return x


def added(x, i, u):
    x = x.copy()
    np.add.at(x, i, u)
    return x


def last_ties_first(x):
    return x.shape[-1] - 1 - np.argsort(x[:, ::-1], kind="stable")


# Each graph, with a right kernel and some wrong ones.
KERNELS = {
    "cumsum": (
        ROWS + "y = cumsum(x, 1)",
        lambda x: x.cumsum(1),
        [
            lambda x: x.cumsum(1) - x,
            lambda x: x.astype(np.float16).cumsum(1, np.float32),
            lambda x: x.cumsum(0),
        ],
    ),
    "argsort": (
        ROWS + "y = argsort(x)",
        lambda x: np.argsort(x, kind="stable"),
        [last_ties_first, lambda x: np.argsort(np.where(np.isnan(x), -np.inf, x), kind="stable")],
    ),
    "scatter": (SCATTER + "y = scatter(x, i, u)", replaced, [lambda x, i, u: replaced(x, i[::-1], u[::-1])]),
    "scatter_add": (
        SCATTER + "y = scatter(x, i, u, combine='add')",
        added,
        [lambda x, i, u: replaced(x, i, x[i] + u), lambda x, i, u: added(np.zeros_like(x), i, u)],
    ),
}


@pytest.mark.parametrize(("text", "right", "wrong"), KERNELS.values(), ids=KERNELS)
def test_only_the_right_kernel_passes(text, right, wrong):
    graph, sizes = f"{text}\nreturn y", {"n": 9, "m": 40}
    kernels.verify(right, graph, sizes, "strict")
    for kernel in wrong:
        with pytest.raises(AssertionError, match="fails with n=9, m=40"):
            kernels.verify(kernel, graph, sizes, "strict")
