# The host's loops and runtime. The `host` variant adds the graphs of st:backend and the op matrix.
suite: st:host
kind: pytest
cases:
  pytest:
    paths: [tests/kernels/backends/host]
    pass_env: [CC]
    timeout: 1800
