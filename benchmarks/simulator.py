"""Measures the simulator beside NumPy, and what double buffering and vector functions are worth in cycles.

./run python benchmarks/simulator.py
"""

import resource
import statistics
import time
from collections.abc import Callable

import numpy as np

import kernels
from kernels.device.hardware import Chip
from kernels.driver.planning import make_plan
from kernels.driver.program import build, generate
from kernels.tiling.tiling import TilingPin

ADD_ABS = "a: f32[n]\nb: f32[n]\ny = abs(a + b)\nreturn y"
GELU = "a: f32[n]\nb: f32[n]\ny = gelu(a + b)\nreturn y"
CHAIN = "a: f32[n]\nb: f32[n]\nt = a * b + a\ny = abs(maximum(t * t - b, a) * 0.5 + t)\nreturn y"
BF16 = "a: bf16[n]\nb: bf16[n]\ny = tanh(a * b) + b\nreturn y"
ELEMENTS = 1 << 24


def seconds_of(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def speed_and_memory() -> None:
    """Every check is on: they cannot be turned off."""
    executables = {chip: kernels.compile(ADD_ABS, target=chip) for chip in ("base", "v35")}
    generator = np.random.default_rng(0)
    a, b = (generator.standard_normal(ELEMENTS, np.float32) for _ in range(2))
    before = peak_bytes()
    for executable in executables.values():
        executable.run({"a": a, "b": b})
    added = peak_bytes() - before
    print("| Chip | Simulator, ms | NumPy, ms | Ratio |\n|---|---|---|---|")
    for chip, executable in executables.items():
        if not np.array_equal(executable.run({"a": a, "b": b})["y"], np.abs(a + b)):
            raise SystemExit(f"{chip} gave a wrong result")
        calls = (lambda executable=executable: executable.run({"a": a, "b": b}), lambda: np.abs(a + b))
        ours, theirs = map(
            statistics.median, zip(*([*map(seconds_of, calls)] for _ in range(9)), strict=True)
        )
        print(f"| {chip} | {ours * 1000:.0f} | {theirs * 1000:.0f} | {ours / theirs:.1f} |")
    size = 3 * a.nbytes
    print(
        f"\nA run adds {added >> 20} MiB at its peak, output included: {added / size:.2f} of its tensors.\n"
    )


def cycles(text: str, chip: Chip, pin: TilingPin) -> int:
    """With the best tiling that the search finds under these conditions."""
    program = generate(kernels.parse(text), chip)
    return sum(build(program).time(make_plan(program, {"n": 1 << 22}, pin).launches))


def gains() -> None:
    base, v35, free = kernels.target("base"), kernels.target("v35"), TilingPin()
    one_op = kernels.target("v35", vector_ops=1)
    print("| Feature | Graph | Chip | Cycles without | With | Gain |\n|---|---|---|---|---|---|")
    for feature, name, text, chip, lacking, pin in (
        ("double buffering", "abs(a + b)", ADD_ABS, base, base, TilingPin(buffers=1)),
        ("double buffering", "gelu(a + b)", GELU, base, base, TilingPin(buffers=1)),
        ("double buffering", "gelu(a + b)", GELU, v35, v35, TilingPin(buffers=1)),
        ("vector functions", "abs(a + b)", ADD_ABS, v35, one_op, free),
        ("vector functions", "a chain of 8 ops", CHAIN, v35, one_op, free),
        ("vector functions", "tanh(a * b) + b, bf16", BF16, v35, one_op, free),
    ):
        without, with_it = cycles(text, lacking, pin), cycles(text, chip, free)
        print(f"| {feature} | {name} | {chip.name} | {without:,} | {with_it:,} | {without / with_it:.2f} |")


if __name__ == "__main__":
    speed_and_memory()
    gains()
