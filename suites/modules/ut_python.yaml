# The public API.
suite: ut:python
kind: pytest
cases:
  pytest:
    paths: [tests/ut/python]
    pass_env: [CC]
    timeout: 1800
