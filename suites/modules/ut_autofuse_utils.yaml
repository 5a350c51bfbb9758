# Checking and recording.
suite: ut:autofuse_utils
kind: pytest
cases:
  pytest:
    paths: [tests/kernels/check]
    pass_env: [CC]
    timeout: 1800
