# The public API.
suite: ut:python
kind: pytest
cases:
  pytest:
    paths: [tests/ut/python]
    inputs: ${{ compiler_files }}
    tools: [cc]
    pass_env: [CC]
    timeout: 1800
