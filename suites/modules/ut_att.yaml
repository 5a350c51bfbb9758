# Tiling.
suite: ut:att
kind: pytest
cases:
  pytest:
    paths: [tests/kernels/backends/simulator/compiler]
    pass_env: [CC]
    timeout: 1800
