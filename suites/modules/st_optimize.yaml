# Passes, fusion and scheduling.
suite: st:optimize
kind: pytest
cases:
  pytest:
    paths: [tests/st/optimize]
    pass_env: [CC]
    timeout: 1800
