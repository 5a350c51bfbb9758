import numpy as np
import pytest

import kernels
from kernels.backends.simulator.runtime.launcher import Argument, Simulator, launch_record
from kernels.backends.toolchains import simulator_toolchain
from kernels.toolchain.cache import cached_kernel, cached_runtime
from kernels.toolchain.loader import load_kernel

# Kernels here are written by hand, over an input x, an output y and a workspace w of 64 floats each.
PRELUDE = """
#include "device.h"
enum { x, y, w };

static void twice_loop(int64_t count, void *const at[], const int64_t step[]) {
    for (int64_t i = 0; i < count; i++) ((float *)at[1])[i * step[1]] = 2 * ((float *)at[0])[i * step[0]];
}
#define FUNCTION(...) \\
    (&(function){.name = "twice", .loop = twice_loop, .writes = 1, .widths = {4, 4}, __VA_ARGS__})
#define TWICE FUNCTION(.pipe = PIPE_VECTOR, .reads = 1, .basic_ops = 1)
#define AXES(...) \\
    .rank = sizeof((copy_axis[]){__VA_ARGS__}) / sizeof(copy_axis), .axes = (copy_axis[]){__VA_ARGS__}
#define LOAD(...) dev->load(dev, &(copy){__VA_ARGS__})
#define STORE(...) dev->store(dev, &(copy){__VA_ARGS__})
#define COMPUTE(f, count, ...) dev->compute(dev, f, 1, (int64_t[]){count}, (operand[]){__VA_ARGS__})
#define IN(depth) dev->queue(dev, QUEUE_IN, depth, 256)
#define OUT(depth) dev->queue(dev, QUEUE_OUT, depth, 256)

static buffer pass_on(device *dev, queue q) {
    dev->push(dev, q);
    return dev->pop(dev, q);
}

static buffer fetch(device *dev, queue q, int tensor, int64_t offset, int64_t count) {
    LOAD(.tensor = tensor, .gm_offset = offset, .ub = dev->acquire(dev, q), AXES({count, 1, 1}));
    return pass_on(dev, q);
}

static void put(device *dev, buffer tile, int tensor, int64_t offset, int64_t count) {
    STORE(.tensor = tensor, .gm_offset = offset, .ub = tile, AXES({count, 1, 1}));
    dev->release(dev, tile);
}
"""


@pytest.fixture
def simulate():
    """Runs the body of a kernel, and returns y and the simulator."""

    def run(body, chip="base", cores=(1,), y_stride=1, tracer=None, **figures):
        source = f"{PRELUDE}\nvoid kernel(device *dev, const void *tiling) {{\n{body}\n}}"
        target = kernels.target(chip, **figures)
        y = np.zeros(63 * y_stride + 1, np.float32)
        x, w = np.arange(64, dtype=np.float32), np.zeros(64, np.float32)
        arguments = [
            Argument(name, role, span.ctypes.data, 4, span.size, [64], [stride])
            for name, role, span, stride in [
                ("x", "input", x, 1),
                ("y", "output", y, y_stride),
                ("w", "workspace", w, 1),
            ]
        ]
        simulator = Simulator(cached_runtime(simulator_toolchain()), target, tracer)
        record = launch_record(
            load_kernel(cached_kernel(source, simulator_toolchain())), [], arguments, cores
        )
        simulator.launch(record)
        record.raise_fault("by_hand")
        return y, simulator

    return run
