"""Runs compiled kernels on this machine.

`launcher.py` describes a plan to the C library in `c/`. There, `run.c` runs the launches, `pool.c` is the
thread pool, and kernels call `multiply.c` for a matrix product and `sort.c` to sort a row.
"""
