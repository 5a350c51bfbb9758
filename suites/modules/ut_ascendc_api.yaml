# The simulator's instructions.
suite: ut:ascendc_api
kind: pytest
cases:
  pytest:
    paths: [tests/kernels/backends/simulator/runtime]
    pass_env: [CC]
    timeout: 1800
