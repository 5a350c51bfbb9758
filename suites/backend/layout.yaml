# Broadcasts, and inputs with gaps.
suite: st:backend
kind: kernel
defaults:
  expect: {kernels: 1}
cases:
  brc_inline_test_e2e:
    variants: [base, host]
    graph: |
      a: f32[n, m]
      b: f32[1, m]
      c: f32[n, m]
      y = (a + broadcast(b, [n, m])) * c
      return y
    sizes:
      - {n: 320, m: 32}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [inline_broadcast]}

  load_unalign_pad_test_e2e:
    variants: [base, host]
    graph: |
      a: i32[n, m]
      b: i32[n, m]
      y = a + b
      return y
    sizes:
      - {n: 100, m: 51}
      - {n: 523, m: 51, expect: {stats: {cores_used: {min: 2}}}}
    strides: {a: [2*m, 2], b: [2*m, 2]}
    expect: {uses: [shuffle], avoids: [nddma]}

  # On one core the first run is a single tile, with the strides (384, 32, 1).
  load_loop_mode_test_e2e:
    variants: [v35, host]
    graph: |
      a: f32[n, m, k]
      b: f32[n, m, k]
      y = a + b
      return y
    sizes:
      - {n: 4, m: 8, k: 16, tiling: {cores: 1}}
      - {n: 701, m: 5, k: 13, expect: {stats: {cores_used: {min: 2}}}}
    strides: {a: [3*m*k, 2*k, 1]}
    expect: {uses: [loop_mode]}

  # One input is column-major and the other has gaps. With no shuffle, NDDMA must load both.
  bf16_nddma_add_test_e2e:
    variants: [v35, host]
    graph: |
      a: bf16[n, m, k]
      b: bf16[n, m, k]
      y = a + b
      return y
    sizes:
      - {n: 32, m: 16, k: 16}
      - {n: 32, m: 16, k: 18}
      - {n: 32, m: 512, k: 15, expect: {stats: {cores_used: {min: 2}}}}
    strides: {a: [1, n, n*m], b: [2*m*k, 2*k, 2]}
    expect: {uses: [nddma], avoids: [shuffle]}

  scalar_brc_test_e2e:
    variants: [v35, host]
    graph: |
      x: f32[1, 1]
      like: bool[n, m]  # never read: it only names the sizes
      y = broadcast(x, [n, m])
      return y
    sizes:
      - {n: 2, m: 8}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}

  continues_brc_test_e2e:
    variants: [v35, host]
    graph: |
      a: f32[n, m, k, p, q]
      b: f32[1, m, 1, p, 1]
      first = broadcast(b, [n, m, 1, p, 1])
      second = broadcast(first, [n, m, k, p, 1])
      t = broadcast(second, [n, m, k, p, q])
      y = a + t
      return y, t
    sizes:
      - {n: 3, m: 5, k: 7, p: 11, q: 19}
      - {n: 4, m: 8, k: 16, p: 64, q: 32, expect: {stats: {cores_used: {min: 2}}}}

  load_brc_test_e2e:
    variants: [v35, host]
    graph: |
      a: f32[n, m, k, p, q, r, s]
      b: f32[n, 1, k, 1, q, 1, s]
      c: f32[n, m, k, p, q, r, s]
      y = (a + broadcast(b, [n, m, k, p, q, r, s])) * c
      return y
    sizes:
      - {n: 20, m: 2, k: 2, p: 2, q: 2, r: 2, s: 2}
      - {n: 37, m: 3, k: 2, p: 5, q: 3, r: 2, s: 7, expect: {stats: {cores_used: {min: 2}}}}
