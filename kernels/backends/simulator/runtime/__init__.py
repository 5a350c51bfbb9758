"""The simulator: runs compiled kernels, checks every instruction, and counts cycles.

`launcher.py` calls the C library in `c/`. There, start at `launch.c`, which runs a kernel's phases and cores.
`ub.c` models a core's UB (unified buffer) and its queues, `gm.c` tracks accesses to GM (global memory), and
`copy.c` and `compute.c` carry out the instructions.

Junk is memory that was never written. It may be computed with, and is a fault only if it reaches an output or
is used as an index. docs/compiler/device.md lists all the checks.
"""
