# The simulator's instructions.
suite: ut:ascendc_api
kind: pytest
cases:
  pytest:
    paths: [tests/ut/ascendc_api]
    pass_env: [CC]
    timeout: 1800
