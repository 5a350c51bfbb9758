# The `kernels` command and the case kinds.
suite: st:tools
kind: pytest
cases:
  pytest:
    paths: [tests/kernels/cli, tests/kernels/kinds, tests/kernels/fuzz, tests/kernels/replay, tests/kernels/backends/external]
    # Only one observer can watch a process, and these tests start their own.
    observe: false
    inputs: ["${{ code }}", suites, examples, "tests/product/conftest.py"]
    tools: [cc]
    pass_env: [CC, REQUIRE_PROGRAMS]
    timeout: 1800
