# Code generation.
suite: ut:codegen_core
kind: pytest
cases:
  pytest:
    paths: [tests/ut/codegen_core]
    pass_env: [CC]
    timeout: 1800
