"""Compiles C into shared libraries, caches them, and loads them.

There are two kinds of library: one for each generated kernel, and each back end's runtime, which launches
kernels. Start at `flags.py`, which has the compiler's command lines. `build.py` runs the compiler, `cache.py`
keeps its output between runs, and `loader.py` opens it with ctypes. `include/` has the headers that kernels
and runtimes share.

The harness imports `flags.py` on every run, so this file must import nothing.
"""
