# Code generation.
suite: ut:codegen_core
kind: pytest
cases:
  pytest:
    paths: [tests/kernels/codegen]
    pass_env: [CC]
    timeout: 1800
