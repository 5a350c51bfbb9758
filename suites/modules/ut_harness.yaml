# The harness.
suite: ut:harness
kind: pytest
cases:
  pytest:
    paths: [tests/harness]
    inputs: [src/harness, kernels, tests/harness/fixtures, run]
    timeout: 1800
