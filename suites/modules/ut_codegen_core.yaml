# Code generation.
suite: ut:codegen_core
kind: pytest
cases:
  pytest:
    paths: [tests/ut/codegen_core]
    inputs: ${{ compiler_files }}
    tools: [cc]
    pass_env: [CC]
    timeout: 1800
