# The IR.
suite: st:ascir
kind: pytest
cases:
  pytest:
    paths: [tests/st/ascir]
    timeout: 600
