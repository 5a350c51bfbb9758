# The `kernels` command and the case kinds.
suite: st:tools
kind: pytest
cases:
  pytest:
    paths: [tests/st/tools]
    pass_env: [CC, REQUIRE_PROGRAMS]
    timeout: 1800
