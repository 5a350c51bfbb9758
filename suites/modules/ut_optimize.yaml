# Passes, fusion and scheduling.
suite: ut:optimize
kind: pytest
cases:
  pytest:
    paths: [tests/ut/optimize]
    inputs: ${{ compiler_files }}
    tools: [cc]
    pass_env: [CC]
    timeout: 1800
