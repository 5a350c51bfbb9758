"""The host target beside NumPy, onnxruntime and torch.compile, on 2 threads.

usage: host.py [--rounds N] [ROW...]     It needs torch==2.13.0, onnx and onnxruntime.
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
import onnx
import scipy.special
import torch
from racing import THREADS, race, session_of
from torch.nn import functional

import kernels
from kernels.toolchain.cache import temporary_cache
from kernels.toolchain.loader import int64_array


@dataclass(frozen=True)
class Row:
    """One computation in each tool's own terms. `inputs` names each one's axes."""

    name: str
    inputs: dict[str, str]
    ours: str
    onnx: str
    numpy: Callable[..., np.ndarray]
    torch: Callable[..., torch.Tensor]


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
PEERS = ("NumPy", "onnxruntime", "torch.compile")


def contenders(row: Row, sizes: dict[str, int]) -> dict[str, Callable[[], object]]:
    """Each call takes arrays and returns a new one. `kernel` is ours, called with bare addresses."""
    random = np.random.default_rng(0)
    arrays = {
        name: random.standard_normal([sizes[axis] for axis in axes], np.float32)
        for name, axes in row.inputs.items()
    }
    # Ours is compiled for any size. The peers are told the sizes.
    declared = "".join(f"{name}: f32[{', '.join(axes)}]\n" for name, axes in row.inputs.items())
    executable = kernels.compile(
        f"{declared}y = {row.ours}\nreturn y", target=kernels.target("host", cores=THREADS)
    )
    expected = row.numpy(*arrays.values())
    typed = ", ".join(f"float{list(array.shape)} {name}" for name, array in arrays.items())
    header = '<ir_version: 10, opset_import: ["": 20]>'
    model = onnx.parser.parse_model(
        f"{header} row ({typed}) => (float{list(expected.shape)} y) {{ {row.onnx} }}"
    )
    session = session_of(model.SerializeToString())
    torch.compiler.reset()
    compiled, tensors = torch.compile(row.torch, dynamic=False), [*map(torch.from_numpy, arrays.values())]
    calls = {
        "ours": lambda: executable.run(arrays)["y"],
        "NumPy": lambda: row.numpy(*arrays.values()),
        "onnxruntime": lambda: session.run(None, arrays)[0],
        "torch.compile": lambda: compiled(*tensors),
    }
    for call in calls.values():
        np.testing.assert_allclose(np.asarray(call()), expected, rtol=1e-3, atol=1e-3)
    result = executable.run(arrays)["y"]
    relaunch = executable._fast_path._last.relaunch
    features = np.empty(executable.memory["feature_bytes"] + 1, np.uint8)
    # The same call into C, with its arguments made beforehand.
    steps, kept = relaunch.__self__, [features, *arrays.values(), result]
    bases = int64_array([0, *(array.ctypes.data for array in kept)])
    return calls | {"kernel": lambda kept=kept: steps._run(steps._steps, bases)}


def compile_times() -> Iterator[float]:
    """Of graphs that no cache has seen."""
    for row in ROWS[:3] * 3:
        text = f"a: f32[n, m]\nb: f32[n, m]\ny = ({row.ours}) + {time.time_ns() % 10**7}\nreturn y"
        start = time.perf_counter()
        kernels.compile(text, target="host")
        yield time.perf_counter() - start


def table(title: str, cases: list[tuple[Row, int]], rounds: int) -> None:
    print(f"\n| {title}, µs | Ours | Kernel alone | {' | '.join(PEERS)} | Speed | Of the kernel alone |")
    print("|---" * 8 + "|")
    speeds = []
    for row, side in cases:
        times = race(contenders(row, {"n": side, "m": side}), rounds)
        best = min(times[peer] for peer in PEERS)
        speeds.append((best / times["ours"], best / times["kernel"]))
        cells = [f"{1e6 * times[name]:,.{int(times[name] < 1e-4)}f}" for name in ("ours", "kernel", *PEERS)]
        print(f"| {' | '.join([row.name, *cells, *(f'{speed:.2f}' for speed in speeds[-1])])} |", flush=True)
    means = (f"{math.prod(column) ** (1 / len(speeds)):.2f}" for column in zip(*speeds, strict=True))
    print(f"| Geometric mean {'| ' * 6}{' | '.join(means)} |")


@temporary_cache()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="only the rows whose names hold one of these")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    print(f"NumPy {np.__version__}, onnxruntime {version('onnxruntime')}, torch {torch.__version__}")
    large, small = [*((row, 4096) for row in ROWS), (MATMUL, 512)], [(row, 256) for row in ROWS]
    for title, cases in (("4096 by 4096, and 512³", large), ("256 by 256", small)):
        if chosen := [case for case in cases if any(word in case[0].name for word in options.words)]:
            table(title, chosen, options.rounds)
    times = list(compile_times())
    print(
        f"\nA new elementwise graph compiles in {statistics.median(times):.3f} s, {max(times):.3f} s at most."
    )


if __name__ == "__main__":
    main()
