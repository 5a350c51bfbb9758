# One op on whole tensors. A tile costs a load for each input, a call for each op, and a store.
suite: st:e2e
kind: kernel
defaults:
  variants: [base]
  schedule: ${{ S1 }}
  sizes: ${{ P }}
  expect: {kernels: 1}
cases:
  load_abs_store_expect_code_e2e:
    variants: [base, v35]
    graph: |
      x: f16[n, m, k]
      y = abs(x)
      return y
    sizes:
      - ${{ P }}
      - n: 4
        m: 10
        k: 16
        tiling: {tile: {d1: 4}, cores: 5, buffers: 2}
        expect: {uses: [double_buffer, row_loop], stats: {cores_used: 5, instructions: 36}}
      - n: 4
        m: 10
        k: 16
        tiling: {tile: {d1: 4}, cores: 5, buffers: 1}
        expect: {avoids: [double_buffer]}

  load_leakyrelu_store_expect_code_e2e:
    graph: |
      x: f32[n, m, k]
      y = leaky_relu(x, alpha=0.8)
      return y
    expect: {source: {matches: 'leaky_relu_f32\(\w+, 0\.8'}}

  load_ub2ub_abs_store_expect_code_e2e:
    graph: |
      x: f32[n, m, k]
      y = abs(copy(x))
      return y
    sizes:
      - ${{ P }}
      - {n: 4, m: 10, k: 16, tiling: {tile: {d1: 4}}, expect: {stats: {instructions: 48}}}
    expect: {source: {in_order: ["compute(dev, &copy_", "compute(dev, &abs_"]}}

  load_reciprocal_store_e2e:
    graph: |
      x: f16[n, m, k]
      y = reciprocal(x)
      return y

  load_erf_store_e2e:
    graph: |
      x: f16[n, m, k]
      y = erf(x)
      return y

  load_sub_store_expect_code_e2e:
    graph: |
      a: f16[n, m, k]
      b: f16[n, m, k]
      y = a - b
      return y
    schedule: ${{ cores_by_plane }}
    sizes: ${{ planes }}

  load_div_store_expect_code_e2e:
    variants: [v35]
    graph: |
      a: f16[n, m, k]
      b: f16[n, m, k]
      y = a / b
      return y
    schedule: ${{ cores_by_plane }}
    sizes: ${{ planes }}

  load_max_min_store_e2e:
    graph: |
      a: f32[n, m]
      b: f32[n, m]
      c: f32[n, m]
      y = minimum(c, maximum(a, b))
      return y
    schedule: {tile: [d0, d1], ub: [d0, d1], cores: [d0, d1]}
    sizes:
      - {n: 8, m: 8, tiling: {tile: {d0: 4, d1: 4}, cores: 48}, expect: {stats: {cores_used: 4}}}
      - {n: 32, m: 64, tiling: &tiles {tile: {d0: 8, d1: 16}, cores: 48}, expect: {stats: {cores_used: 16}}}
      - {n: 48, m: 30, tiling: *tiles, expect: {stats: {cores_used: 12}}}
      - {n: 211, m: 173, tiling: *tiles, expect: {stats: {cores_used: 48}}}
