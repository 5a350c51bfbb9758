# The runtime.
suite: ut:common
kind: pytest
cases:
  pytest:
    paths: [tests/ut/common]
    pass_env: [CC]
    timeout: 1800
