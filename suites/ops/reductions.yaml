# Reductions, along rows and down columns, whose loops differ. Each runs carried and split over cores.
suite: st:codegen_core
kind: kernel
defaults:
  variants: [base, v35, host]
  tiling: {form: tiled, tile: {d0: 8, r0: 64}}
  sizes:
    - &no_rows {n: 0, m: 5}
    - &one {n: 1, m: 1}
    - &under {n: 7, m: 63}
    - &at {n: 8, m: 64}
    - &over {n: 9, m: 65}
    - &split {n: 37, m: 131, tiling: {form: split, shares: 3}}
    # Ordinary data keeps edge values out of long rows. In rows of one element it has them all.
    - &edges {n: 1009, m: 1}
    - &ties {n: 67, m: 3, data: {x: {choice: [0, 1]}}}
    - {n: 3, m: 0}
cases:
  sum_prod:
    matrix: {t: "${{ number_dtypes }}"}
    graph: |
      x: ${{ t }}[n, m]
      z: ${{ t }}[m, n]
      row_sum = sum(x, axis=1)
      row_prod = prod(x, axis=1)
      column_sum = sum(z, axis=0)
      column_prod = prod(z, axis=0)
      return row_sum, row_prod, column_sum, column_prod

  mean:
    matrix: {t: "${{ float_dtypes }}"}
    graph: |
      x: ${{ t }}[n, m]
      z: ${{ t }}[m, n]
      row = mean(x, axis=1)
      column = mean(z, axis=0)
      return row, column
    sizes:
      [*no_rows, *one, *under, *at, *over, *split, *edges,
       {n: 1, m: 0, expect: {values: {row: [.nan], column: [.nan]}}}]

  max_min:
    matrix: {t: "${{ all_dtypes }}"}
    graph: |
      x: ${{ t }}[n, m]
      z: ${{ t }}[m, n]
      row_max = max(x, axis=1)
      row_min = min(x, axis=1)
      column_max = max(z, axis=0)
      column_min = min(z, axis=0)
      return row_max, row_min, column_max, column_min

  any_all:
    matrix: {t: "${{ all_dtypes }}"}
    graph: |
      x: ${{ t }}[n, m]
      z: ${{ t }}[m, n]
      row_any = any(x, axis=1)
      row_all = all(x, axis=1)
      column_any = any(z, axis=0)
      column_all = all(z, axis=0)
      return row_any, row_all, column_any, column_all

  argmax_argmin:
    matrix: {t: "${{ all_dtypes }}"}
    graph: |
      x: ${{ t }}[n, m]
      z: ${{ t }}[m, n]
      row_max = argmax(x, axis=1)
      row_min = argmin(x, axis=1)
      column_max = argmax(z, axis=0)
      column_min = argmin(z, axis=0)
      return row_max, row_min, column_max, column_min
    sizes:
      [*no_rows, *one, *under, *at, *over, *split, *edges, *ties,
       {n: 3, m: 0, expect: {error: nothing to choose from}}]

  # In short rows the special floats meet in every order: in one tile, from tile to tile, and across cores.
  reduce_special_floats:
    matrix: {t: "${{ float_dtypes }}"}
    graph: |
      x: ${{ t }}[n, m]
      y_sum = sum(x, axis=1)
      y_prod = prod(x, axis=1)
      y_mean = mean(x, axis=1)
      y_max = max(x, axis=1)
      y_min = min(x, axis=1)
      y_argmax = argmax(x, axis=1)
      y_argmin = argmin(x, axis=1)
      y_any = any(x, axis=1)
      y_all = all(x, axis=1)
      return y_sum, y_prod, y_mean, y_max, y_min, y_argmax, y_argmin, y_any, y_all
    data: {x: {choice: [0, -0.0, 1.5, -1.5, .inf, -.inf, .nan]}}
    sizes:
      - {n: 5003, m: 3}
      - {n: 5003, m: 3, tiling: {form: tiled, tile: {r0: 1}}}
      - {n: 5003, m: 3, tiling: {form: split, tile: {r0: 1}, shares: 3}}
