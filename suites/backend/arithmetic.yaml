# Chains of exact arithmetic, in f32, f16 and i8.
suite: st:backend
kind: kernel
defaults:
  expect: {kernels: 1}
cases:
  add_abs_test_e2e:
    variants:
      base: {expect: {avoids: [vector_function, loop_mode, nddma]}}
      v35: {expect: {uses: [vector_function]}}
      host: {}
    graph: |
      a: f32[n, m, k]
      b: f32[n, m, k]
      y = abs(a + b)
      return y
    sizes: &S3
      - {n: 32, m: 16, k: 16}
      - {n: 32, m: 16, k: 18}
      - {n: 32, m: 512, k: 15, expect: {stats: {cores_used: {min: 2}}}}

  add_neg_test_e2e:
    variants: [base, host]
    graph: |
      a: f32[n, m, k]
      b: f32[n, m, k]
      y = -(a + b)
      return y
    sizes: *S3

  axpy_abs_test_e2e:
    variants: [base, host]
    graph: |
      a: f32[n, m, k]
      b: f32[n, m, k]
      y = abs(axpy(a, b, alpha=0.8))
      return y
    sizes: &tiny
      - {n: 2, m: 2, k: 2}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  # Rounding the product to f16 as well would change the last bit.
  axpy_abs_half_test_e2e:
    variants: [base, host]
    graph: |
      a: f16[n, m, k]
      b: f16[n, m, k]
      y = abs(axpy(a, b, alpha=0.8))
      return y
    sizes: *tiny

  load_to_store_and_abs_test_e2e:
    variants: [base, host]
    graph: |
      x: f32[n, m, k]
      y0 = abs(x)
      y1 = x
      return y0, y1
    sizes: *S3
    expect: {source: {excludes: [copy_f32]}}

  pgo_add_abs_test_e2e:
    variants:
      base: {target: {chip: base, cores: 10}}
      host: {}
    graph: |
      a: f32[32, 16, 16]
      b: f32[32, 16, 16]
      y = abs(a + b)
      return y
    tiling: measure
    expect: {uses: [measured_tiling], stats: {cores_used: {max: 10}}}

  div_abs_test_e2e:
    variants: [v35, host]
    graph: |
      a: f32[n, m, k]
      b: f32[n, m, k]
      y = abs(a / b)
      return y
    sizes: *S3
    tolerance: exact
    expect: {uses: [vector_function]}

  mod_test_e2e:
    variants: [v35, host]
    graph: |
      a: f32[n, m, k]
      b: f32[n, m, k]
      y = fmod(a, b)
      return y
    sizes: *S3

  # Quotients in the thousands expose a - trunc(a / b) * b.
  fmod_float_test_e2e:
    variants: [v35, host]
    graph: |
      a: f32[n, m]
      b: f32[n, m]
      y = fmod(a, b)
      return y
    sizes:
      - {n: 2, m: 8}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}
    data: {a: {uniform: [-100, 100]}, b: {uniform: [0.001, 0.01]}}

  floordiv_abs_test_e2e:
    variants: [v35, host]
    graph: |
      a: i8[n, m, k]
      b: i8[n, m, k]
      y = abs(a // b)
      return y
    sizes: *S3
    expect: {uses: [vector_function]}

  abs_fma_test_e2e:
    variants: [v35, host]
    graph: |
      a: f32[n]
      b: f32[n]
      c: f32[n]
      y = fma(abs(a), b, c)
      return y
    sizes:
      - {n: 32}
      - {n: 40009, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [vector_function]}

  abs_clip_by_value_test_e2e:
    variants: [v35, host]
    graph: |
      x: f32[n]
      low: f32[n]
      high: f32[n]
      y = clip(abs(x), low, high)
      return y
    sizes:
      - {n: 32, data: {low: {uniform: [0.5, 2]}, high: {uniform: [2, 4]}}}
      - {n: 40009, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [vector_function]}

  load_leaky_relu_store_test_e2e:
    variants: [v35, host]
    graph: |
      x: f32[n, m]
      y = leaky_relu(x, alpha=0.8)
      return y
    sizes:
      - {n: 32, m: 16}
      - {n: 32, m: 18}
      - {n: 512, m: 15}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}
