# An operand that is a literal, which is part of the code, or a one-element tensor, which is never expanded.
suite: st:e2e
kind: kernel
defaults:
  schedule: ${{ S1 }}
  sizes: ${{ P }}
  expect: {kernels: 1}
cases:
  load_scalar_sub_store_e2e:
    variants: [base]
    graph: &less_two |
      x: f32[n, m, k]
      y = x - 2.0
      return y
    expect: &literal {avoids: [ub_scalar]}

  load_scalar_sub_store_expect_code_e2e:
    variants: [v35]
    graph: *less_two
    expect: *literal

  load_switch_scalar_sub_store_expect_code_e2e:
    variants: [v35]
    graph: |
      x: f32[n, m, k]
      y = 2.0 - x
      return y
    expect: *literal

  load_scalar_div_store_expect_code_e2e:
    variants: [v35]
    graph: |
      x: f32[n, m, k]
      y = x / 2.0
      return y
    expect: *literal

  load_ub_scalar_add_store_expect_code_e2e:
    variants: [base]
    graph: |
      x: f32[n, m, k]
      s: f32[1, 1, 1]
      y = x + s
      return y
    sizes:
      - ${{ P }}
      # Each core loads the scalar once, and 12 tiles take three instructions each.
      - {n: 4, m: 10, k: 16, tiling: {tile: {d1: 4}, cores: 2}, expect: {stats: {instructions: 38}}}
    expect: {uses: [ub_scalar]}

  load_scalar_clip_store_expect_code_e2e:
    variants: [v35]
    graph: |
      x: f32[1, 1]
      low: f32[1, 1]
      high: f32[1, 1]
      like: bool[n, m]  # never read: it only names the sizes
      y = broadcast(clip(x, low, high), [n, m])
      return y
    schedule: {tile: [d0], ub: [d0, d1], cores: [d0]}
    tiling: {cores: 1}
    data: {low: {values: [-1.5]}, high: {values: [2.5]}}
    sizes:
      - {n: 4, m: 4, data: {x: {values: [-7]}}}
      - {n: 4, m: 4, data: {x: {values: [0.25]}}}
      - {n: 4, m: 4, data: {x: {values: [7]}}}
      - {n: 211, m: 173, tiling: {tile: {d0: 8}, cores: 5}, expect: {stats: {cores_used: 5}}}
    expect: {uses: [ub_scalar], stats: {cores_used: 1, gm_read_bytes: 12}}

  # The output's stride of 0 allows no larger size.
  store_scalar_e2e:
    variants: [base]
    graph: |
      x: f16[n, m, k]
      y = abs(x)
      return y
    strides: {x: [0, 0, 0], y: [0, 0, 0]}
    sizes:
      - {n: 1, m: 1, k: 1, data: {x: {values: [-2.5]}}}
      - {n: 1, m: 1, k: 1, data: {x: {values: [0.75]}}}
    expect: {stats: {gm_read_bytes: 2, gm_write_bytes: 2, cores_used: 1}}
