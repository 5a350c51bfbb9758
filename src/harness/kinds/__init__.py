"""The built-in kinds of case, and the registry that finds all kinds, plug-ins included.

A kind is a class that implements `harness.model.Kind`. Start at `command/kind.py`, the simplest one.

- `registry.py` loads kinds from their entry points.
- `inner/` is what the kinds with inner tests share: selecting, scheduling and caching each test.
- `ctest/`, `gtest/`, `lit/`, `meson/` and `pytest/` each adapt one test runner.
- `wrapper.py` is the key `wrapper`, which all of these kinds take.

Each kind's `kind.py` has its schema and requirements. Every run that has such a case imports it, even a run
with nothing to do, so it stays light. The code that runs tests is imported only when a case is stale.
"""
