"""Prints loop nests as C. This is the part of code generation that all back ends share.

Start at `source.py`, which assembles a kernel's file and defines the `Printer` that a back end supplies. The
back ends' printers are built from the rest:

- `loops.py` prints the loops over tiles and cores.
- `scalars.py` prints the arithmetic inside an innermost loop.
- `library.py` instantiates the C function of each op, from the templates in `ops/`.
- `literals.py` spells types, numbers and symbolic sizes.

The output is deterministic, and holds none of the user's names for values. Binaries and verdicts are cached
by its text. UB is the unified buffer, a core's fast local memory; see `kernels.schedule` for the terms form,
phase and tiling.
"""
