# Passes, fusion and scheduling.
suite: ut:optimize
kind: pytest
cases:
  pytest:
    paths: [tests/kernels/optimizer/passes]
    pass_env: [CC]
    timeout: 1800
