"""Runs compiled kernels on this machine.

`launcher.py` describes a plan to the C library in `c/`. There, `run.c` runs the launches, `pool.c` is the
thread pool, and `multiply.c` is the matrix product that kernels call.
"""
