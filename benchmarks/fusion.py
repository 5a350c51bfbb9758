"""Tabulates kernels, GM bytes and cycles under the three fusion policies, and times optimising large graphs.

./run python benchmarks/fusion.py [CHIP]
"""

import statistics
import sys
import time
from collections.abc import Callable

import kernels
from kernels.check.compare import compare
from kernels.check.data import make_inputs
from kernels.ir.graph import Graph

POLICIES = ("none", "classic", "auto")

# Those with a matrix product re-read its operands for each tile, so they are not bound by memory alone.
GRAPHS = {
    "bias and gelu": "x: f16[2048, 1024]; b: f16[1024]; y = gelu(x + b, approximate='tanh'); return y",
    "layer norm": "x: f32[2048, 768]; s: f32[768]; b: f32[768]; y = layer_norm(x, s, b); return y",
    "residual and layer norm": (
        "x: f16[2048, 768]; r: f16[2048, 768]; s: f16[768]; b: f16[768]; t = x + r; y = layer_norm(t, s, b);"
        "return t, y"
    ),
    "RMS norm": (
        "x: f32[1024, 1024]; g: f32[1024];"
        "y = x * rsqrt(mean(x * x, axis=1, keepdims=True) + 1e-6) * g; return y"
    ),
    "masked softmax": (
        "x: f32[16, 256, 256]; keep: bool[16, 1, 256]; y = softmax(where(keep, x * 0.125, -1e4)); return y"
    ),
    "log softmax": (
        "x: f32[512, 2000]; t = x - max(x, axis=1, keepdims=True);"
        "y = t - log(sum(exp(t), axis=1, keepdims=True)); return y"
    ),
    "Adam": (
        "w: f32[1000000]; g: f32[1000000]; m: f32[1000000]; v: f32[1000000]; m1 = 0.9 * m + 0.1 * g;"
        "v1 = 0.999 * v + 0.001 * g * g; w1 = w - 0.001 * m1 / (sqrt(v1) + 1e-8); return w1, m1, v1"
    ),
    "SwiGLU": "x: bf16[1024, 2048]; a = x[:, :1024]; y = a * sigmoid(a) * x[:, 1024:]; return y",
    "batch norm and relu": (
        "x: f32[8, 64, 56, 56]; m: f32[64, 1, 1]; v: f32[64, 1, 1]; s: f32[64, 1, 1]; b: f32[64, 1, 1];"
        "y = relu((x - m) * (s * rsqrt(v + 1e-5)) + b); return y"
    ),
    "embedding and position": (
        "table: f32[2048, 384]; ids: i32[2048]; p: f32[2048, 384];y = gather(table, ids) * 19.6 + p; return y"
    ),
    "squared error": "a: f32[1024, 1024]; b: f32[1024, 1024]; d = a - b; y = mean(d * d); return y",
    "attention scores": (
        "q: f16[12, 128, 64]; k: f16[12, 128, 64];"
        "y = softmax(matmul(q, transpose(k, [0, 2, 1]), dtype=f32) * 0.125); return y"
    ),
    "two-layer MLP": (
        "x: f16[256, 256]; w1: f16[256, 1024]; b1: f16[1024]; w2: f16[1024, 256]; b2: f16[256];"
        "y = relu(x @ w1 + b1) @ w2 + b2 + x; return y"
    ),
    "projection and layer norm": (
        "x: f32[128, 384]; w: f32[384, 384]; s: f32[384]; b: f32[384];"
        "y = layer_norm(x @ w + b + x, s, b); return y"
    ),
    "conv, bias and relu": (
        "x: f16[1, 32, 56, 56]; w: f16[32, 32, 3, 3]; b: f16[32, 1, 1]; "
        "y = relu(conv2d(x, w, padding=1) + b); return y"
    ),
}


def measure(name: str, chip: str) -> str:
    """Each run is checked against the reference, so that a wrong result cannot look cheap."""
    graph = kernels.parse("\n".join(line.strip() for line in GRAPHS[name].split(";")))
    inputs = make_inputs(graph, {})
    rows = []
    for policy in POLICIES:
        executable = kernels.compile(graph, target=chip, fusion=policy)
        results = executable.run(inputs)
        if mismatches := compare(graph, inputs, results):
            raise SystemExit(f"{name} under {policy}: {mismatches[0].lines[0]}")
        stats = executable.stats
        rows.append(
            (len(executable.kernels), stats["gm_read_bytes"] + stats["gm_write_bytes"], stats["cycles"])
        )
    least = sum(array.nbytes for array in (*inputs.values(), *results.values()))
    counts, moved, cycles = zip(*rows, strict=True)
    columns = (map(str, counts), (f"{size / 1e6:.2f}" for size in moved), (f"{count:,}" for count in cycles))
    return f"| {name} | {' | '.join(' / '.join(column) for column in columns)} | {moved[-1] / least:.3f} |"


def chain(ops: int) -> Graph:
    builder = kernels.Builder()
    x = builder.input("x", "f32", ["n", 64])
    for _ in range(ops // 2):
        x = builder.tanh(x) + x
    return builder.build()


def network(ops: int) -> Graph:
    """Blocks of ten ops, two of them matrix products, so that fusion must cut again and again."""
    builder = kernels.Builder()
    x, w, b = (
        builder.input(name, "f32", shape) for name, shape in [("x", ["n", 64]), ("w", [64, 64]), ("b", [64])]
    )
    for _ in range(ops // 10):
        x = builder.relu(x @ w + b) @ w + b + x
        x = builder.tanh((x - builder.mean(x, axis=1, keepdims=True)) * b)
    return builder.build()


def seconds_to_optimise(make: Callable[[int], Graph], policy: str) -> list[float]:
    programs, times = [make(500), make(5000)], []
    for program in programs * 3:
        started = time.perf_counter()
        kernels.optimize(program, fusion=policy)
        times.append(time.perf_counter() - started)
    return [statistics.median(times[size::2]) for size in range(2)]


def main(chip: str = "base") -> None:
    print(
        f"On {chip}, as {' / '.join(POLICIES)}:\n\n| Graph | Kernels | GM bytes, MB | Cycles | auto / least |"
    )
    print("|---" * 5 + "|")
    for name in GRAPHS:
        print(measure(name, chip), flush=True)
    print("\n| Graph | Policy | 500 ops, s | 5,000 ops, s | Ratio |\n" + "|---" * 5 + "|")
    for make in (chain, network):
        for policy in POLICIES:
            small, large = seconds_to_optimise(make, policy)
            print(
                f"| {make.__name__} | {policy} | {small:.2f} | {large:.2f} | {large / small:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
