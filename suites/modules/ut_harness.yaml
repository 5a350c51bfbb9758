# The harness.
suite: ut:harness
kind: pytest
cases:
  pytest:
    paths: [tests/harness]
    inputs: [src/harness, kernels, tests/harness/fixtures, examples, run]
    pass_env: [REQUIRE_PROGRAMS]
    timeout: 1800
