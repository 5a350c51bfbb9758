# The runtime.
suite: st:common
kind: pytest
cases:
  pytest:
    paths: [tests/kernels/runtime]
    pass_env: [CC]
    timeout: 1800
