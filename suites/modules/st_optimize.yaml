# Passes, fusion and scheduling.
suite: st:optimize
kind: pytest
cases:
  pytest:
    paths: [tests/st/optimize]
    inputs: ${{ compiler_files }}
    tools: [cc]
    pass_env: [CC]
    timeout: 1800
