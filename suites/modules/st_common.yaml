# The runtime.
suite: st:common
kind: pytest
cases:
  pytest:
    paths: [tests/st/common]
    inputs: ${{ compiler_files }}
    tools: [cc]
    pass_env: [CC]
    timeout: 1800
