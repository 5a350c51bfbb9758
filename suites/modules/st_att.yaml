# Tiling.
suite: st:att
kind: pytest
cases:
  pytest:
    paths: [tests/kernels/tiling]
    pass_env: [CC]
    timeout: 1800

  decisions:
    kind: command
    matrix: {chip: [base, v35, tiny, roomy, host_2, host_12]}
    run: python tests/kernels/tiling/decisions/describe.py ${{ chip }}
    cache: true
    timeout: 60
    expect:
      stdout: {golden: "tests/kernels/tiling/decisions/${{ chip }}.txt"}
