# The approximated functions, in f32.
suite: st:backend
kind: kernel
defaults:
  expect: {kernels: 1}
cases:
  add_gelu_test_e2e:
    variants: [base, host]
    graph: |
      a: f32[n, m, k]
      b: f32[n, m, k]
      y = gelu(a + b, approximate="tanh")
      return y
    sizes: &S3
      - {n: 32, m: 16, k: 16}
      - {n: 32, m: 16, k: 18}
      - {n: 32, m: 512, k: 15, expect: {stats: {cores_used: {min: 2}}}}

  add_rsqrt_test_e2e:
    variants: [base, host]
    graph: |
      a: f32[n, m, k]
      b: f32[n, m, k]
      y = rsqrt(a + b)
      return y
    sizes: *S3

  add_exp2_test_e2e:
    variants: [v35, host]
    graph: |
      a: f32[n, m, k]
      b: f32[n, m, k]
      y = exp2(a + b)
      return y
    sizes: *S3
    expect: {uses: [vector_function]}

  # Squaring 1e30 or 1e-30 in f32 would lose it.
  hypot_float_test_e2e:
    variants: [v35, host]
    graph: |
      a: f32[n, m]
      b: f32[n, m]
      y = hypot(a, b)
      return y
    sizes:
      - n: 2
        m: 8
        data: {a: {values: [0, 3, -5, 0, 1.0e+30, -1.0e-30, 0.7]}, b: {values: [0, 4, 12, -2, 1.0e+30]}}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}

  lgamma_float_test_e2e:
    variants: [v35, host]
    graph: |
      x: f32[n, m]
      y = lgamma(x)
      return y
    sizes: &small
      - {n: 2, m: 8}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}

  log10_float_test_e2e:
    variants: [v35, host]
    graph: |
      x: f32[n, m]
      y = log10(x)
      return y
    sizes: *small

  load_log2_store_test_e2e:
    variants: [v35, host]
    graph: |
      x: f32[n, m]
      y = log2(x)
      return y
    sizes: &S2
      - {n: 32, m: 16}
      - {n: 32, m: 18}
      - {n: 512, m: 15}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}

  load_tanh_store_test_e2e:
    variants: [v35, host]
    graph: |
      x: f32[n, m]
      y = tanh(x)
      return y
    sizes: *S2
