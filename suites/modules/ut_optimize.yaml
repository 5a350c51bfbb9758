# Passes, fusion and scheduling.
suite: ut:optimize
kind: pytest
cases:
  pytest:
    paths: [tests/ut/optimize]
    pass_env: [CC]
    timeout: 1800
