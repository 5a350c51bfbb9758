# What the storage dtypes can do besides being moved and cast: choosing, products, and `bitcast`.
suite: st:codegen_core
kind: kernel
defaults:
  variants: [base, v35, host]
  tiling: {tile: {d0: 64}}
  sizes: [{n: 0}, {n: 1}, {n: 63}, {n: 64}, {n: 65}, {n: 30011}]
cases:
  copy_where:
    matrix: {t: "${{ storage_dtypes }}"}
    graph: |
      condition: bool[n]
      a: ${{ t }}[n]
      b: ${{ t }}[n]
      y = where(condition, a, b)
      z = copy(a)
      return y, z
    sizes: [{n: 0}, {n: 1}, {n: 63}, {n: 64}, {n: 65}, {n: 200003}]

  bitcast4:
    matrix: {t: [i4, u4, f4e2m1]}
    graph: |
      x: ${{ t }}[n]
      y_i4 = bitcast(x, i4)
      y_u4 = bitcast(x, u4)
      y_f4e2m1 = bitcast(x, f4e2m1)
      return y_i4, y_u4, y_f4e2m1

  bitcast8:
    matrix: {t: [i8, u8, f8e4m3, f8e5m2]}
    graph: |
      x: ${{ t }}[n]
      y_i8 = bitcast(x, i8)
      y_u8 = bitcast(x, u8)
      y_f8e4m3 = bitcast(x, f8e4m3)
      y_f8e5m2 = bitcast(x, f8e5m2)
      return y_i8, y_u8, y_f8e4m3, y_f8e5m2

  bitcast16:
    matrix: {t: [i16, u16, f16, bf16]}
    graph: |
      x: ${{ t }}[n]
      y_i16 = bitcast(x, i16)
      y_u16 = bitcast(x, u16)
      y_f16 = bitcast(x, f16)
      y_bf16 = bitcast(x, bf16)
      return y_i16, y_u16, y_f16, y_bf16

  bitcast32:
    matrix: {t: [i32, u32, f32]}
    graph: |
      x: ${{ t }}[n]
      y_i32 = bitcast(x, i32)
      y_u32 = bitcast(x, u32)
      y_f32 = bitcast(x, f32)
      return y_i32, y_u32, y_f32

  bitcast64:
    matrix: {t: [i64, u64, f64]}
    graph: |
      x: ${{ t }}[n]
      y_i64 = bitcast(x, i64)
      y_u64 = bitcast(x, u64)
      y_f64 = bitcast(x, f64)
      return y_i64, y_u64, y_f64

  matmul_storage_floats:
    matrix: {t: [f8e4m3, f8e5m2, f4e2m1]}
    graph: |
      a: ${{ t }}[n, k]
      b: ${{ t }}[k, m]
      e5m2: f8e5m2[k, m]
      half: bf16[k, m]
      y = matmul(a, b)
      y_f16 = matmul(a, e5m2, dtype=f16)
      y_bf16 = matmul(a, half)
      return y, y_f16, y_bf16
    tiling: &tile {tile: {d0: 8, r0: 16, d1: 32}}
    sizes: &products
      - {n: 3, k: 0, m: 5}
      - {n: 1, k: 1, m: 1}
      - {n: 7, k: 15, m: 31}
      - {n: 8, k: 16, m: 32}
      - {n: 9, k: 17, m: 33}
      - {n: 101, k: 1, m: 103}

  matmul_mixed_integers:
    matrix: {t: [i4, u4, u8, i16]}
    graph: |
      a: ${{ t }}[n, k]
      b: i8[k, m]
      wide: u64[k, m]
      y = matmul(a, b)
      z = matmul(a, wide)
      return y, z
    tiling: *tile
    sizes: *products

  conv2d_into_i32:
    matrix: {t: [u8, i8]}
    graph: |
      x: ${{ t }}[2, c, 5, w]
      filters: i8[3, c, 2, 3]
      y = conv2d(x, filters, padding=1, dtype=i32)
      return y
    tiling: auto
    sizes: [{c: 0, w: 3}, {c: 1, w: 1}, {c: 3, w: 15}, {c: 3, w: 16}, {c: 40, w: 17}]
