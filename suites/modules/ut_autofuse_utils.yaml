# Checking and recording.
suite: ut:autofuse_utils
kind: pytest
cases:
  pytest:
    paths: [tests/ut/autofuse_utils]
    inputs: ${{ compiler_files }}
    tools: [cc]
    pass_env: [CC]
    timeout: 1800
