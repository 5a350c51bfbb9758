# Code generation.
suite: st:codegen_core
kind: pytest
cases:
  pytest:
    paths: [tests/st/codegen_core]
    pass_env: [CC]
    timeout: 1800
