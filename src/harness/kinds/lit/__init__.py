"""The `lit` kind, which runs suites of LLVM's test runner.

`kind.py` has its keys, and `driver.py` calls lit. `harness_hooks.lit_hooks` runs inside lit's process.
"""
