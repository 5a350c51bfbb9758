"""Defines a tiling: the numbers that a compiled kernel runs with.

A schedule (see `kernels.schedule`) says which axes are tiled and spread over the cores, and each schedule
that is compiled is a form. A tiling is chosen later, once the sizes are known. It picks a form, and gives its
tile lengths, core counts and queue depth, so that its tiles fit UB (the unified buffer: a core's fast local
memory). A pin is the part of a tiling that the user has fixed.

`tiling.py` has only what the back ends share. Each chooses tilings its own way, in its `compiler/tiler.py`.
"""
