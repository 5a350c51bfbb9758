# The runtime.
suite: ut:common
kind: pytest
cases:
  pytest:
    paths: [tests/kernels/record]
    pass_env: [CC]
    timeout: 1800
