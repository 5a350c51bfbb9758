# The harness.
suite: ut:harness
kind: pytest
cases:
  pytest:
    paths: [tests/harness]
    # Only one observer can watch a process, and these tests start their own.
    observe: false
    inputs: [src/harness, src/harness_hooks, kernels, tests/harness/fixtures, examples, run]
    pass_env: [REQUIRE_PROGRAMS]
    timeout: 1800
