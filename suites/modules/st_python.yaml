# The public API.
suite: st:python
kind: pytest
cases:
  pytest:
    paths: [tests/st/python]
    inputs: ${{ compiler_files }}
    tools: [cc]
    pass_env: [CC]
    timeout: 1800
