# Products of matrices, and reductions over windows and segments.
suite: st:codegen_core
kind: kernel
defaults:
  variants: [base, v35, host]
cases:
  matmul_integers:
    matrix: {t: "${{ integer_dtypes }}"}
    graph: |
      a: ${{ t }}[n, k]
      b: ${{ t }}[k, m]
      y_i8 = matmul(a, b, dtype=i8)
      y_i16 = matmul(a, b, dtype=i16)
      y_i32 = matmul(a, b, dtype=i32)
      y_i64 = matmul(a, b, dtype=i64)
      y_u8 = matmul(a, b, dtype=u8)
      y_u16 = matmul(a, b, dtype=u16)
      y_u32 = matmul(a, b, dtype=u32)
      y_u64 = matmul(a, b, dtype=u64)
      return y_i8, y_i16, y_i32, y_i64, y_u8, y_u16, y_u32, y_u64
    tiling: &tile {tile: {d0: 8, r0: 16, d1: 32}}
    sizes: &products
      - {n: 0, k: 3, m: 5}
      - {n: 3, k: 0, m: 5}
      - {n: 3, k: 5, m: 0}
      - {n: 1, k: 1, m: 1}
      - {n: 7, k: 15, m: 31}
      - {n: 8, k: 16, m: 32}
      - {n: 9, k: 17, m: 33}
      # With one term in a sum, default data has all its edge values, and each of `a` meets each of `b`.
      - {n: 101, k: 1, m: 103}

  matmul_floats:
    matrix: {t: "${{ float_dtypes }}"}
    graph: |
      a: ${{ t }}[n, k]
      b: ${{ t }}[k, m]
      y_f16 = matmul(a, b, dtype=f16)
      y_bf16 = matmul(a, b, dtype=bf16)
      y_f32 = matmul(a, b, dtype=f32)
      y_f64 = matmul(a, b, dtype=f64)
      return y_f16, y_bf16, y_f32, y_f64
    tiling: *tile
    sizes: *products

  conv_transpose2d:
    matrix: {t: "${{ factor_dtypes }}"}
    graph: |
      x: ${{ t }}[n, 4, h, w]
      filters: ${{ t }}[4, 3, 2, 3]
      y = conv_transpose2d(x, filters, stride=[2, 1], padding=[0, 2], dilation=[1, 2], groups=2, output_padding=[1, 0])
      return y
    sizes: [{n: 0, h: 2, w: 3}, {n: 1, h: 1, w: 1}, {n: 2, h: 5, w: 33}]

  conv2d:
    matrix: {t: "${{ factor_dtypes }}"}
    graph: |
      x: ${{ t }}[n, c, h, w]
      filters: ${{ t }}[f, c, p, q]
      y = conv2d(x, filters, stride=[1, 2], padding=1, dilation=[2, 1])
      return y
    tiling: {tile: {d1: 4, d2: 4, d3: 16, r1: 3, r2: 3}}
    sizes:
      - {n: 0, c: 2, f: 3, h: 3, w: 3, p: 2, q: 2}
      - {n: 2, c: 0, f: 3, h: 3, w: 3, p: 2, q: 2}
      - {n: 2, c: 2, f: 0, h: 3, w: 3, p: 2, q: 2}
      - {n: 1, c: 1, f: 1, h: 1, w: 1, p: 1, q: 1}
      - {n: 2, c: 3, f: 3, h: 3, w: 29, p: 2, q: 2}
      - {n: 2, c: 3, f: 4, h: 6, w: 32, p: 3, q: 3}
      - {n: 2, c: 3, f: 5, h: 9, w: 35, p: 4, q: 4}
      - {n: 1, c: 1, f: 101, h: 5, w: 41, p: 1, q: 1}

  # The window is fixed, so it is the tile that goes one over and under it.
  max_pool2d:
    matrix: {t: "${{ number_dtypes }}"}
    graph: |
      x: ${{ t }}[n, 2, h, w]
      y = max_pool2d(x, [2, 3], stride=2, padding=1)
      return y
    tiling: {tile: {d2: 4, d3: 32}}
    sizes: &pooled
      - {n: 0, h: 3, w: 5}
      - {n: 2, h: 0, w: 1}
      - {n: 1, h: 1, w: 1}
      - {n: 3, h: 5, w: 61, tiling: {tile: {d0d1: 7, d2: 4, d3: 32, r0: 3, r1: 4}}}
      - {n: 3, h: 6, w: 63, tiling: {tile: {d0d1: 6, d2: 4, d3: 32, r0: 2, r1: 3}}}
      - {n: 3, h: 8, w: 65, tiling: {tile: {d0d1: 5, d2: 4, d3: 32, r0: 1, r1: 2}}}
      - {n: 3, h: 31, w: 67}

  avg_pool2d:
    matrix: {t: "${{ float_dtypes }}"}
    graph: |
      x: ${{ t }}[n, 2, h, w]
      y = avg_pool2d(x, [2, 3], stride=2, padding=1)
      return y
    tiling: {tile: {d2: 4, d3: 32}}
    sizes: *pooled

  # The ids fix the reduced length, so it is the tile that goes one over and under. Segment 2 is empty.
  segment_sum:
    matrix: {t: "${{ number_dtypes }}"}
    graph: |
      x: ${{ t }}[n, 9]
      y = segment_sum(x, ids=[4, 0, 1, 1, 3, 0, 4, 1, 5])
      return y
    tiling: {tile: {d0: 64}}
    sizes:
      - {n: 0}
      - {n: 1}
      - {n: 63, tiling: {tile: {d0: 64, r0: 10, d1: 7}}}
      - {n: 64, tiling: {tile: {d0: 64, r0: 9, d1: 6}}}
      - {n: 65, tiling: {tile: {d0: 64, r0: 8, d1: 5}}}
      - {n: 1009}
