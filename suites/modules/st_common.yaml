# The runtime.
suite: st:common
kind: pytest
cases:
  pytest:
    paths: [tests/st/common]
    pass_env: [CC]
    timeout: 1800
