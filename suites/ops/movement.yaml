# Ops that move elements. The sizes put what is tiled one under, at and one over a tile of 8 by 64.
suite: st:codegen_core
kind: kernel
defaults:
  variants: [base, v35, host]
  matrix: {t: "${{ movable_dtypes }}"}
  tiling: {tile: {d0: 8, d1: 64}}
  sizes: [{n: 0, m: 5}, {n: 5, m: 0}, {n: 1, m: 1}, {n: 7, m: 63}, {n: 8, m: 64}, {n: 9, m: 65}]
cases:
  broadcast:
    graph: |
      row: ${{ t }}[m]
      column: ${{ t }}[n, 1]
      rows = broadcast(row, [n, m])
      columns = broadcast(column, [n, m])
      return rows, columns

  transpose_reshape:
    graph: |
      x: ${{ t }}[m, n]
      turned = transpose(x)
      refolded = reshape(x, [n, m])
      return turned, refolded

  slice:
    graph: |
      x: ${{ t }}[n, m]
      y = x[::-1, 1::2]
      return y
    sizes: [{n: 0, m: 5}, {n: 5, m: 1}, {n: 1, m: 2}, {n: 7, m: 127}, {n: 8, m: 128}, {n: 9, m: 130}]

  pad:
    graph: |
      x: ${{ t }}[n, m]
      y = pad(x, [[1, 0], [2, 3]], value=1)
      return y
    sizes: [{n: 0, m: 5}, {n: 5, m: 0}, {n: 1, m: 1}, {n: 6, m: 58}, {n: 7, m: 59}, {n: 8, m: 60}]

  concat:
    graph: |
      a: ${{ t }}[n, m]
      b: ${{ t }}[n, k]
      y = concat([a, b], axis=1)
      return y
    sizes:
      - {n: 0, m: 5, k: 3}
      - {n: 5, m: 0, k: 3}
      - {n: 5, m: 3, k: 0}
      - {n: 1, m: 1, k: 1}
      - {n: 7, m: 63, k: 65}
      - {n: 8, m: 64, k: 64}
      - {n: 9, m: 65, k: 63}

  # An axis of 300 is longer than 8-bit indices can reach.
  gather:
    graph: |
      x: ${{ t }}[k, m]
      z: ${{ t }}[n, k]
      at_i8: i8[n]
      at_i16: i16[n]
      at_i32: i32[n]
      at_i64: i64[n]
      at_u8: u8[n]
      at_u16: u16[n]
      at_u32: u32[n]
      at_u64: u64[n]
      across: i64[m]
      y_i8 = gather(x, at_i8)
      y_i16 = gather(x, at_i16)
      y_i32 = gather(x, at_i32)
      y_i64 = gather(x, at_i64)
      y_u8 = gather(x, at_u8)
      y_u16 = gather(x, at_u16)
      y_u32 = gather(x, at_u32)
      y_u64 = gather(x, at_u64)
      y_across = gather(z, across, axis=1)
      return y_i8, y_i16, y_i32, y_i64, y_u8, y_u16, y_u32, y_u64, y_across
    sizes:
      - {n: 0, m: 5, k: 3}
      - {n: 5, m: 0, k: 3}
      - {n: 1, m: 1, k: 1}
      - {n: 7, m: 63, k: 5}
      - {n: 8, m: 64, k: 128}
      - {n: 9, m: 65, k: 300}

  take_along_axis:
    graph: |
      x: ${{ t }}[n, k]
      at: i32[n, m]
      y = take_along_axis(x, at, axis=1)
      return y
    sizes: &indexed
      - {n: 0, m: 5, k: 3}
      - {n: 5, m: 0, k: 3}
      - {n: 1, m: 1, k: 1}
      - {n: 7, m: 63, k: 5}
      - {n: 8, m: 64, k: 128}
      - {n: 9, m: 65, k: 30}

  # Most entries have more indices than rows, so that some are equal.
  scatter:
    graph: |
      x: ${{ t }}[n, m]
      at: i32[k]
      updates: ${{ t }}[k, m]
      y = scatter(x, at, updates)
      return y
    tiling: {tile: {d0: 8, r0: 16, d1: 64}}
    sizes: &updated
      - {n: 0, m: 5, k: 0}
      - {n: 5, m: 0, k: 3}
      - {n: 5, m: 3, k: 0}
      - {n: 1, m: 1, k: 1}
      - {n: 7, m: 63, k: 15}
      - {n: 8, m: 64, k: 16}
      - {n: 9, m: 65, k: 3}
      - {n: 9, m: 65, k: 17}

  scatter_add:
    matrix: {t: "${{ number_dtypes }}"}
    graph: |
      x: ${{ t }}[n, m]
      at: i64[k]
      updates: ${{ t }}[k, m]
      y = scatter(x, at, updates, combine="add")
      return y
    # A 16-bit float's sums are narrowed by a kernel of their own.
    tiling: auto
    sizes: *updated

  resize:
    graph: |
      x: ${{ t }}[n, k]
      like: bool[0, m]
      y = resize(x, [m])
      return y
    sizes: *indexed

  resize_linear:
    matrix: {t: "${{ float_dtypes }}"}
    graph: |
      x: ${{ t }}[n, k]
      like: bool[0, m]
      y = resize(x, [m], mode="linear")
      z = resize(x, [m], mode="linear", align_corners=True)
      return y, z
    sizes: *indexed
