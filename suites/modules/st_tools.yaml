# The `kernels` command and the case kinds.
suite: st:tools
kind: pytest
cases:
  pytest:
    paths: [tests/st/tools]
    # Only one observer can watch a process, and these tests start their own.
    observe: false
    inputs: ["${{ code }}", suites]
    tools: [cc]
    pass_env: [CC, REQUIRE_PROGRAMS]
    timeout: 1800
