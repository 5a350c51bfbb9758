"""The back end for simulated chips, such as `base` and `v35`.

A chip has many cores. They share GM (global memory), and each computes only on its own UB (unified buffer),
which DMA copies fill and drain. In a core, the load, vector, matrix and store pipes work side by side, and
pass buffers to one another through queues. NDDMA is a kind of load that takes any strides.

Start at `backend.py`, which connects `compiler/` and `runtime/`. docs/compiler/device.md describes the
machine, and `toolchain/include/device.h` is its instruction set.
"""
