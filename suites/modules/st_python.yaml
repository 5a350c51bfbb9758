# The public API.
suite: st:python
kind: pytest
cases:
  pytest:
    paths: [tests/kernels/driver]
    pass_env: [CC]
    timeout: 1800
