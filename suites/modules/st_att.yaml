# Tiling.
suite: st:att
kind: pytest
cases:
  pytest:
    paths: [tests/st/att]
    inputs: ${{ compiler_files }}
    tools: [cc]
    pass_env: [CC]
    timeout: 1800
