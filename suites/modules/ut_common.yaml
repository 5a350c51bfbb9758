# The runtime.
suite: ut:common
kind: pytest
cases:
  pytest:
    paths: [tests/ut/common]
    inputs: ${{ compiler_files }}
    tools: [cc]
    pass_env: [CC]
    timeout: 1800
