# Ops that take sizes: as values, as a slice's bounds, and under other names.
suite: st:codegen_core
kind: kernel
defaults:
  variants: [base, v35, host]
  tiling: {tile: {d0: 8, d1: 64}}
  sizes: [{n: 0, m: 5}, {n: 5, m: 0}, {n: 1, m: 1}, {n: 7, m: 63}, {n: 8, m: 64}, {n: 9, m: 65}]
cases:
  arange:
    graph: |
      x: i64[n, m]
      columns = broadcast(arange(m, start=n, step=-3), [n, m])
      rows = broadcast(arange(n, step=m)[:, None], [n, m])
      mirrored = gather(x, arange(m, start=-1, step=-1), axis=1)
      return columns, rows, mirrored

  as_shape:
    matrix: {t: "${{ movable_dtypes }}"}
    graph: |
      x: ${{ t }}[n, m]
      table: ${{ t }}[9, 70]
      y = as_shape(table[:n, 70 - m :], [n, m])
      return y
