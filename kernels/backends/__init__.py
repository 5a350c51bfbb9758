"""Everything that differs from one target to another.

Start at `backend.py`, the interface that the shared compiler calls. `registry.py` finds the back end for a
target's name, and is the only module that imports ours by name.

- `simulator/` compiles for the simulated chips, and simulates them.
- `host/` compiles for this machine's processor.
- `external/` wraps other people's compilers. They take a whole graph, so they are not `Backend`s.

Each of our back ends has a `backend.py`, and two directories whose names matter. `compiler/` produces C and
tilings, and `runtime/` runs them. The cache key of a test's verdict leaves out the code under any
`compiler/`, because the key holds that code's output. So nothing in `runtime/` may import from `compiler/`.

The harness imports `toolchains.py` on every run, so this file must import nothing.
"""
