# Code generation.
suite: st:codegen_core
kind: pytest
cases:
  pytest:
    paths: [tests/kernels/schedule]
    pass_env: [CC]
    timeout: 1800
