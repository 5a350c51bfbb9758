"""Compares automatic tiling with an exhaustive search on the simulator, in cycles, and times it.

    ./run python benchmarks/tiling.py [WORD...]

It takes some minutes. Words select the rows whose names contain them.
"""

import ctypes
import itertools
import math
import statistics
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import kernels
from kernels.backends.simulator.compiler.tiler import best_tilings
from kernels.backends.simulator.runtime.launcher import Simulator
from kernels.driver.planning import make_plan
from kernels.driver.program import Program, build, generate, read_strides
from kernels.schedule.nest import Form, Loop, Nest
from kernels.schedule.schedule import DEPTH, SHARES, tile_symbol
from kernels.tiling.tiling import TilingPin


@dataclass(frozen=True)
class Row:
    name: str
    chip: str
    text: str
    sizes: dict[str, int]
    strides: dict[str, list[int | str]] = field(default_factory=dict)
    figures: dict[str, int] = field(default_factory=dict)

    def program(self) -> Program:
        graph = kernels.parse(self.text.replace("; ", "\n"))
        chip = kernels.target(self.chip, **self.figures)
        return generate(graph, chip, strides=read_strides(graph, self.strides))

    @property
    def label(self) -> str:
        chip = ", ".join([self.chip, *(f"{name} {value}" for name, value in self.figures.items())])
        return f"{self.name} {'x'.join(map(str, self.sizes.values()))} | {chip}"


ADD_ABS = "a: f32[n]; b: f32[n]; y = abs(a + b); return y"
BIAS_GELU = "x: f16[n, m]; b: f16[m]; y = gelu(x + b); return y"
ROW_SUM = "x: f32[n, m]; y = sum(x, axis=1); return y"
SOFTMAX = "x: f32[n, m]; y = softmax(x); return y"
TRANSPOSE = "x: f32[n, m]; y = transpose(x); return y"
MATMUL = "a: f16[n, k]; b: f16[k, m]; c: f32[m]; y = relu(matmul(a, b, dtype=f32) + c); return y"
SMALL = {"ub_bytes": 8192, "cores": 3}

ROWS = [
    Row("abs(a + b)", "base", ADD_ABS, {"n": 1000}),
    Row("abs(a + b)", "base", ADD_ABS, {"n": 245_760}),
    Row("abs(a + b)", "v35", ADD_ABS, {"n": 2_000_003}),
    Row("abs(a + b)", "base", ADD_ABS, {"n": 50_000}, figures=SMALL),
    Row("chain", "v35", "a: bf16[n]; y = tanh(a * a + 1) / exp(a) - a; return y", {"n": 300_000}),
    Row("compare", "base", "a: i64[n]; y = cast(a > 5, u8); return y", {"n": 77_777}),
    Row("bias and gelu", "base", BIAS_GELU, {"n": 300, "m": 768}),
    Row("bias and gelu", "v35", BIAS_GELU, {"n": 4000, "m": 24}),
    Row("column scale", "v35", "x: f32[n, m]; s: f32[n, 1]; y = x * s; return y", {"n": 97, "m": 1500}),
    Row("strided load", "base", "x: i32[n]; y = x + 1; return y", {"n": 40_000}, {"x": [2]}),
    Row("row sum", "base", ROW_SUM, {"n": 700, "m": 200}),
    Row("row sum", "v35", ROW_SUM, {"n": 3, "m": 40_000}),
    Row("column max", "base", "x: f32[n, m]; y = max(x, axis=0); return y", {"n": 2000, "m": 40}),
    Row("total", "base", "x: f16[n]; y = sum(x * x); return y", {"n": 400_000}),
    Row("softmax", "base", SOFTMAX, {"n": 256, "m": 300}),
    Row("softmax", "v35", SOFTMAX, {"n": 2, "m": 30_000}, figures={"cores": 16}),
    Row("softmax", "v35", SOFTMAX, {"n": 40, "m": 3000}, figures=SMALL),
    Row(
        "layer norm",
        "v35",
        "x: f16[n, m]; s: f16[m]; b: f16[m]; y = layer_norm(x, s, b); return y",
        {"n": 48, "m": 384},
    ),
    Row("argmax", "base", "x: f32[n, m]; y = argmax(x, axis=1); return y", {"n": 60, "m": 333}),
    Row("transpose", "base", TRANSPOSE, {"n": 200, "m": 330}),
    Row("transpose", "v35", TRANSPOSE, {"n": 513, "m": 129}),
    Row(
        "gather",
        "base",
        "p: f32[1000, m]; i: i32[n]; y = gather(p, i); return y",
        {"n": 500, "m": 96},
    ),
    Row(
        "concat",
        "base",
        "a: i32[n, 8]; b: i32[n, 24]; y = concat([a, b], axis=1); return y",
        {"n": 3000},
    ),
    Row("matmul", "base", MATMUL, {"n": 96, "k": 128, "m": 80}),
    Row("matmul", "v35", MATMUL, {"n": 16, "k": 512, "m": 200}),
    Row("matmul", "base", MATMUL, {"n": 70, "k": 150, "m": 60}, figures=SMALL),
    Row(
        "conv2d",
        "v35",
        "x: f16[1, 8, h, w]; k: f16[8, 8, 3, 3]; y = conv2d(x, k, padding=1); return y",
        {"h": 12, "w": 14},
    ),
    Row(
        "max pool",
        "base",
        "x: f32[1, 12, h, w]; y = max_pool2d(x, 2); return y",
        {"h": 28, "w": 28},
    ),
]


def lengths(extent: int) -> list[int]:
    """Every length up to 32; then the least one for each number of tiles, and that rounded up to 16."""
    even = {-(-extent // count) for count in range(1, min(extent, 4096) + 1)}
    wanted = {*range(1, 33), *even, *(-(-length // 16) * 16 for length in even)}
    return sorted(length for length in wanted if length <= extent)


def tilings_of(form: Form, program: Program, sizes: dict[str, int]) -> Iterator[tuple[dict[str, int], int]]:
    """The symbols of each tiling that fits UB, and how many tiles it has in all."""
    chip, split = program.device, form.schedule.split
    extents = {
        tile_symbol(name): max(axis.extent.evaluate(sizes) for axis in form.kernel.axes if axis.name == name)
        for name in form.schedule.tiled
    }
    footprints = [nest.footprint for nest in form.phases]
    for tiles in itertools.product(*map(lengths, extents.values())):
        symbols = sizes | dict(zip(extents, tiles, strict=True))
        counts = {symbol: -(-extent // symbols[symbol]) for symbol, extent in extents.items()}
        most_shares = min(chip.cores, counts[tile_symbol(split)]) if split else 1
        for shares, depth in itertools.product(range(1, most_shares + 1), range(1, chip.queue_depth + 1)):
            symbols |= {SHARES: shares, DEPTH: depth}
            if all(footprint.evaluate(symbols) <= chip.ub_bytes for footprint in footprints):
                yield symbols, math.prod(counts.values())


def passes_of(nest: Nest, symbols: dict[str, int]) -> int:
    """How many passes there are to deal out to the cores."""
    loops = (statement for statement in nest.body if isinstance(statement, Loop) and statement.is_parallel)
    return max(
        math.prod(
            -(-axis.extent.evaluate(symbols) // symbols.get(tile_symbol(axis.name), 1)) for axis in loop.axes
        )
        for loop in loops
    )


def exhaustive(program: Program, sizes: dict[str, int], limit: int) -> tuple[int, int]:
    """The fewest cycles of any form, tiles, shares, depth and core count, and how many tilings were run.

    The simulator gives up on one once it has taken longer than the best so far, which starts at `limit`.
    """
    chip, (kernel,) = program.device, program.kernels
    launcher = build(program)
    simulator = Simulator(launcher.binaries.runtime, chip)
    (launch,) = make_plan(program, sizes).launches
    record = launcher.record(launch, [0] * len(launch.arguments))
    cores = record.cores = (ctypes.c_int64 * 8)()
    tried = 0
    for number, form in enumerate(kernel.forms):
        record.tiling[0], record.phases = number, len(form.phases)
        for symbols, tiles in tilings_of(form, program, sizes):
            # Each tile takes a load in each phase that reduces, so with fewer cores than this the
            # start-ups alone are too slow.
            fewest = max(1, tiles * max(1, len(form.phases) - 1) * chip.copy_startup_cycles // limit)
            if fewest > chip.cores:
                continue
            passes = [passes_of(nest, symbols) for nest in form.phases]
            for position, symbol in enumerate(kernel.source.symbols, 1):
                record.tiling[position] = symbols.get(symbol, 1)
            for count in range(fewest, min(max(passes), chip.cores) + 1):
                cores[: len(passes)] = [min(count, own) for own in passes]
                record.fault = b""
                cycles = simulator.time(record, limit)
                limit = limit if record.fault else min(limit, cycles)
                tried += 1
    return limit, tried


def automatic(program: Program, sizes: dict[str, int]) -> tuple[int, float]:
    """The cycles of the automatic tiling, and the median seconds that choosing it takes."""
    seconds = []
    for _ in range(15):
        started = time.perf_counter()
        best_tilings(program.kernels[0].forms, program.device, sizes, TilingPin())
        seconds.append(time.perf_counter() - started)
    (cycles,) = build(program).time(make_plan(program, sizes).launches)
    return cycles, statistics.median(seconds)


def main(words: list[str]) -> None:
    print("| Graph | Chip | Tilings run | Best cycles | Automatic | Ratio | Choosing, ms |")
    print("|---" * 7 + "|")
    ratios, times = [], []
    for row in (row for row in ROWS if all(word in row.label for word in words)):
        program = row.program()
        cycles, seconds = automatic(program, row.sizes)
        best, tried = exhaustive(program, row.sizes, cycles)
        ratios.append(cycles / best)
        times.append(seconds * 1000)
        counts = f"{tried:,} | {best:,} | {cycles:,}"
        print(f"| {row.label} | {counts} | {ratios[-1]:.3f} | {times[-1]:.1f} |", flush=True)
    print(f"\nRatios: geometric mean {statistics.geometric_mean(ratios):.3f}, worst {max(ratios):.3f}.")
    print(f"Choosing: median {statistics.median(times):.1f} ms, longest {max(times):.1f} ms.")


if __name__ == "__main__":
    main(sys.argv[1:])
