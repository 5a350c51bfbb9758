# The IR.
suite: st:ascir
kind: pytest
cases:
  pytest:
    paths: [tests/kernels/ir]
    timeout: 600
