"""Runs graphs on other people's compilers and kernels, so that our cases and our fuzzer can test them.

Start at `interface.py`, whose `ExternalTarget` is all that the rest of the package sees of them.

- `plugin.py` wraps a compiler's `Target` class, and `targets/` has the ones that we ship.
- `implementations/` wraps a case's `implementation`: a C or Python function, or a command.
- `buffers.py` is the guarded memory that a kernel is called on, and `arrays/` converts it for PyTorch and
  JAX.
- `process.py` keeps any of them in a child process while it is tested.
- `executable.py` is what `kernels.compile` returns for one.

docs/kernels/own.md and docs/kernels/targets.md are the users' guides.
"""
