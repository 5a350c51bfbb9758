# Passes, fusion and scheduling.
suite: st:optimize
kind: pytest
cases:
  pytest:
    paths: [tests/kernels/optimizer/fusion]
    pass_env: [CC]
    timeout: 1800
