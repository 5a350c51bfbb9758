"""Describes the hardware that kernels are compiled for, as data only.

Start at `hardware.py`, which defines a `Device`: a simulated `Chip`, or the `Host`. A device is a set of
figures, which are its limits and its instruction costs. Among them are the size of UB (the unified buffer: a
core's fast local memory) and the bandwidth of GM (the global memory that all cores share).

`chip_files.py` reads a chip from YAML, and `chips/` holds the built-in ones. `plugins.py` finds the targets
that other packages install. The harness imports that module on every run, so this file must import nothing.
"""
