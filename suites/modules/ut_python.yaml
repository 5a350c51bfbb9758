# The public API.
suite: ut:python
kind: pytest
cases:
  pytest:
    paths: [tests/kernels/device]
    pass_env: [CC]
    timeout: 1800
