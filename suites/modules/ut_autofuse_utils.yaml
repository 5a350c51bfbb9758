# Checking and recording.
suite: ut:autofuse_utils
kind: pytest
cases:
  pytest:
    paths: [tests/ut/autofuse_utils]
    pass_env: [CC]
    timeout: 1800
