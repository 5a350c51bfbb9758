# The public API.
suite: st:python
kind: pytest
cases:
  pytest:
    paths: [tests/st/python]
    pass_env: [CC]
    timeout: 1800
