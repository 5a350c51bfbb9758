# The harness.
suite: ut:harness
kind: pytest
cases:
  pytest:
    paths: [tests/harness]
    # Only one observer can watch a process, and these tests start their own.
    observe: false
    inputs: ["${{ code }}", suites, examples, run]
    pass_env: [REQUIRE_PROGRAMS]
    timeout: 1800
