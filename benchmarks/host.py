"""The host target beside NumPy, onnxruntime and torch.compile, on 2 threads.

usage: host.py [--rounds N] [ROW...]     It needs torch==2.13.0, onnx and onnxruntime.
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version

import numpy as np
import onnx
import torch
from host_rows import MATMUL, ROWS, UNTUNED, Row
from racing import THREADS, race, session_of

import kernels
from kernels.ir.constants import numpy_dtype
from kernels.ir.dtypes import DTYPES
from kernels.toolchain.cache import temporary_cache
from kernels.toolchain.loader import int64_array

PEERS = ("NumPy", "onnxruntime", "torch.compile")


def draw(random: np.random.Generator, dtype: np.dtype, shape: list[int]) -> np.ndarray:
    if dtype.kind in "iu":  # Small enough to be indices, and for no peer's sums of pairs to saturate.
        return random.integers(0 if dtype != np.int8 else -100, 100, shape).astype(dtype)
    return random.standard_normal(shape).astype(dtype)


def onnx_call(row: Row, arrays: dict[str, np.ndarray], expected: np.ndarray) -> Callable[[], object]:
    def typed(name: str, array: np.ndarray) -> str:
        dtype = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(array.dtype)).lower()
        return f"{dtype}{list(array.shape)} {name}"

    signature = f"({', '.join(map(typed, arrays, arrays.values()))}) => ({typed('y', expected)})"
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 23]> row {signature} {{ {row.onnx} }}'
    )
    session = session_of(model.SerializeToString())
    return lambda: session.run(None, arrays)[0]


def as_tensor(array: np.ndarray) -> torch.Tensor:
    is_bf16 = array.dtype == numpy_dtype(DTYPES["bf16"])
    return torch.from_numpy(array.astype(np.float32)).bfloat16() if is_bf16 else torch.from_numpy(array)


def contenders(row: Row, sizes: dict[str, int]) -> dict[str, Callable[[], object]]:
    """Each call takes arrays and returns a new one. `kernel` is ours, called with bare addresses."""
    random, dtypes = np.random.default_rng(0), dict.fromkeys(row.inputs, "f32") | row.dtypes
    arrays = {
        name: draw(random, numpy_dtype(DTYPES[dtypes[name]]), [sizes.get(axis) or int(axis) for axis in axes])
        for name, axes in row.inputs.items()
    }
    # Ours is compiled for any size. The peers are told the sizes.
    declared = "".join(
        f"{name}: {dtypes[name]}[{', '.join(f'size_{axis}' if axis in sizes else axis for axis in axes)}]\n"
        for name, axes in row.inputs.items()
    )
    executable = kernels.compile(
        f"{declared}y = {row.ours}\nreturn y", target=kernels.target("host", cores=THREADS)
    )
    expected = row.numpy(*arrays.values())
    torch.compiler.reset()
    compiled, tensors = torch.compile(row.torch, dynamic=False), [*map(as_tensor, arrays.values())]
    calls = {
        "ours": lambda: executable.run(arrays)["y"],
        "NumPy": lambda: row.numpy(*arrays.values()),
        "torch.compile": lambda: compiled(*tensors),
    } | ({"onnxruntime": onnx_call(row, arrays, expected)} if row.onnx else {})
    for call in calls.values():
        found = call()
        found = found.double().numpy() if isinstance(found, torch.Tensor) else found.astype(np.float64)
        np.testing.assert_allclose(found, expected.astype(np.float64), rtol=row.tolerance, atol=row.tolerance)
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


def table(title: str, cases: Sequence[tuple[Row, dict[str, int]]], rounds: int) -> None:
    print(f"\n| {title}, µs | Ours | Kernel alone | {' | '.join(PEERS)} | Speed | Of the kernel alone |")
    print("|---" * 8 + "|")
    speeds = []
    for row, sizes in cases:
        times = race(contenders(row, sizes), rounds)
        best = min(times[peer] for peer in PEERS if peer in times)
        speeds.append((best / times["ours"], best / times["kernel"]))
        cells = [
            f"{1e6 * times[name]:,.{int(times[name] < 1e-4)}f}" if name in times else ""
            for name in ("ours", "kernel", *PEERS)
        ]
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
    large, small = ([(row, dict.fromkeys("nm", side)) for row in ROWS] for side in (4096, 256))
    large.append((MATMUL, dict.fromkeys("nm", 512)))
    for title, cases in (
        ("4096 by 4096, and 512³", large),
        ("256 by 256", small),
        ("Untuned shapes", UNTUNED),
    ):
        if chosen := [case for case in cases if any(word in case[0].name for word in options.words)]:
            table(title, chosen, options.rounds)
    times = list(compile_times())
    print(
        f"\nA new elementwise graph compiles in {statistics.median(times):.3f} s, {max(times):.3f} s at most."
    )


if __name__ == "__main__":
    main()
