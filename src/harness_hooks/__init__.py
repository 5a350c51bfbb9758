"""Code that runs inside a test runner's process, and tells the harness about the tests there.

That process may be another Python than the harness's, as old as 3.8, and its tests may have a module of their
own named `harness`. So this package imports only the standard library and the runner. Only `pytest/` may use
newer Python, since pytest runs under the harness's own.

Start at `channel.py`, which describes the protocol.

- `__main__.py` starts lit or Meson with `lit_hooks.py` or `meson_hooks.py` attached.
- `pytest/` is a pytest plug-in.
- `reachability.py` is a graph search that the harness uses too.

The harness names `__main__.py`, the two `*_hooks.py` and `pytest/plugin.py` in strings, and never imports
them.
"""
