# Tiling.
suite: ut:att
kind: pytest
cases:
  pytest:
    paths: [tests/ut/att]
    pass_env: [CC]
    timeout: 1800
