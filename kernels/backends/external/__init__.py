"""Runs graphs on other people's compilers, so that our cases and our fuzzer can test them.

Start at `plugin.py`, which defines the `Target` protocol that such a compiler implements, and the `Plugin`
that loads and checks one. `executable.py` is what `kernels.compile` returns for it. docs/kernels/targets.md
is the guide for a plug-in's author.
"""
