"""Runs a case's `implementation`: a kernel of the user's own, for which the graph is the specification.

Start at `registry.py`, which reads the key. `c_function.py`, `python_function.py` and `command.py` each call
one sort of kernel. The first two hand it the guarded memory of `../buffers.py`.
"""
