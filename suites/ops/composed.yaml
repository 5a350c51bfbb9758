# Ops made of several reductions, in each of a reduction's three forms.
suite: st:codegen_core
kind: kernel
defaults:
  variants: [base, v35, host]
  matrix: {t: "${{ float_dtypes }}"}
  tiling: {form: tiled, tile: {d0: 8, d1: 64}}
  sizes:
    - {n: 0, m: 5}
    - {n: 3, m: 0}
    - {n: 1, m: 1}
    - {n: 7, m: 63}
    - {n: 8, m: 64}
    - {n: 9, m: 65}
    - {n: 9, m: 65, tiling: {form: rows}}
    - {n: 37, m: 131, tiling: {form: split, shares: 3}}
    # Ordinary data keeps edge values out of long rows.
    - {n: 1009, m: 1}
    - {n: 1009, m: 3, data: {x: {choice: [0, -0.0, 1.5, -1.5, 60000, -60000, 1.0e-7, .inf, -.inf, .nan]}}}
cases:
  softmax:
    graph: |
      x: ${{ t }}[n, m]
      y = softmax(x)
      return y

  layer_norm:
    graph: |
      x: ${{ t }}[n, m]
      scale: ${{ t }}[m]
      bias: ${{ t }}[m]
      y = layer_norm(x, scale, bias)
      return y
