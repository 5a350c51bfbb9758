# Scans and sorts. The sizes put a row one under, at and one over a tile of 64, and then over many tiles.
suite: st:codegen_core
kind: kernel
defaults:
  variants: [base, v35, host]
cases:
  cumsum_cumprod:
    matrix: {t: "${{ number_dtypes }}"}
    graph: |
      x: ${{ t }}[n, m]
      factors: ${{ t }}[n, m]
      sums = cumsum(x, axis=1)
      products = cumprod(factors, axis=0)
      return sums, products
    tiling: &tile {tile: {d0: 8, d1: 64}}
    sizes: [{n: 0, m: 5}, {n: 5, m: 0}, {n: 1, m: 1}, {n: 7, m: 63}, {n: 8, m: 64}, {n: 9, m: 65}, {n: 19, m: 300}]

  sort_argsort:
    matrix: &narrow {t: [bool, i8, i16, i32, u8, u16, u32, f16, bf16, f32]}
    tiling: *tile
    graph: &sort |
      x: ${{ t }}[n, m]
      y = sort(x)
      order = argsort(x)
      return y, order
    sizes: &sorted [{n: 0, m: 5}, {n: 5, m: 0}, {n: 1, m: 1}, {n: 7, m: 63}, {n: 8, m: 64}, {n: 9, m: 65}, {n: 3, m: 1100}]

  top_k:
    matrix: *narrow
    tiling: *tile
    graph: &top |
      x: ${{ t }}[n, m]
      like: bool[0, k]
      values, indices = top_k(x, k)
      return values, indices
    sizes: &topped
      - {n: 0, m: 5, k: 2}
      - {n: 5, m: 3, k: 0}
      - {n: 1, m: 1, k: 1}
      - {n: 7, m: 63, k: 63}
      - {n: 8, m: 300, k: 64}
      - {n: 9, m: 129, k: 65}

  # Keys of 64 bits are sorted twice, in kernels whose axes no one pin could name.
  sort_argsort_twice:
    matrix: &wide {t: [i64, u64, f64]}
    graph: *sort
    sizes: *sorted

  top_k_twice:
    matrix: *wide
    graph: *top
    sizes: *topped
