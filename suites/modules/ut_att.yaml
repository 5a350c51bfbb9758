# Tiling.
suite: ut:att
kind: pytest
cases:
  pytest:
    paths: [tests/ut/att]
    inputs: ${{ compiler_files }}
    tools: [cc]
    pass_env: [CC]
    timeout: 1800
