# The approximated functions, in bf16: each computes in f32 and rounds once.
suite: st:backend
kind: kernel
defaults:
  variants: [v35, host]
  expect: {kernels: 1}
cases:
  add_exp_bf16_test_e2e:
    graph: |
      a: bf16[n, m, k]
      b: bf16[n, m, k]
      y = exp(a + b)
      return y
    sizes:
      - {n: 32, m: 16, k: 16}
      - {n: 32, m: 16, k: 18}
      - {n: 32, m: 512, k: 15, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [vector_function]}

  # Near 0, exp(x) - 1 would cancel.
  expm_test_e2e:
    graph: |
      x: bf16[n, m, k]
      y = expm1(x)
      return y
    sizes:
      - {n: 32, m: 16, k: 16}
      - {n: 32, m: 16, k: 16, data: {x: {normal: [0, 0.00001]}}}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  log1p_bfloat16_test_e2e:
    graph: |
      x: bf16[n, m, k]
      y = log1p(x)
      return y
    sizes: &slab
      - {n: 2, m: 8, k: 16}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  cos_bf16_test_e2e:
    graph: |
      x: bf16[n, m]
      y = cos(x)
      return y
    sizes: &small
      - {n: 2, m: 8}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}

  acos_bf16_test_e2e:
    graph: |
      x: bf16[n, m, k]
      y = acos(x)
      return y
    sizes:
      - {n: 4, m: 4, k: 4}
      - {n: 32, m: 16, k: 15}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  asin_bf16_test_e2e:
    graph: |
      x: bf16[n, m, k]
      y = cast(asin(cast(x, f32)), bf16)
      return y
    sizes: *slab
    expect: {uses: [vector_function]}

  atan_bf16_test_e2e:
    graph: |
      x: bf16[n, m, k]
      y = atan(x)
      return y
    sizes: &cube
      - {n: 32, m: 16, k: 16}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  atan2_bf16_test_e2e:
    graph: |
      a: bf16[n, m, k]
      b: bf16[n, m, k]
      y = atan2(a, b)
      return y
    sizes:
      - {n: 2, m: 4, k: 8}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  cosh_bf16_test_e2e:
    graph: |
      x: bf16[n, m, k]
      y = cast(cosh(cast(x, f32)), bf16)
      return y
    sizes: *cube
    expect: {uses: [vector_function]}

  acosh_bf16_test_e2e:
    graph: |
      x: bf16[n, m, k]
      y = acosh(x)
      return y
    sizes: *cube

  asinh_bf16_test_e2e:
    graph: |
      x: bf16[n, m, k]
      y = cast(asinh(cast(x, f32)), bf16)
      return y
    sizes: *slab
    expect: {uses: [vector_function]}

  atanh_bf16_test_e2e:
    graph: |
      x: bf16[n, m, k]
      y = cast(atanh(cast(x, f32)), bf16)
      return y
    sizes: *cube
    expect: {uses: [vector_function]}

  erf_bf16_test_e2e:
    graph: |
      x: bf16[n, m]
      y = erf(x)
      return y
    sizes: *small

  erfc_bf16_test_e2e:
    graph: |
      x: bf16[n, m, k]
      y = cast(erfc(cast(x, f32)), bf16)
      return y
    sizes: *cube
    expect: {uses: [vector_function]}

  # Past 10 in f32, and 27 in f64, exp(x * x) * erfc(x) would overflow.
  erfcx_test_e2e:
    graph: |
      x: bf16[n, m, k]
      y = erfcx(x)
      return y
    sizes:
      - {n: 32, m: 16, k: 16}
      - {n: 32, m: 16, k: 16, data: {x: {uniform: [5, 200]}}}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  digamma_bf16_test_e2e:
    graph: |
      x: bf16[n, m, k]
      y = cast(digamma(cast(x, f32)), bf16)
      return y
    sizes: *cube
    expect: {uses: [vector_function]}

  pow_bf16_test_e2e:
    graph: |
      a: bf16[n, m, k]
      b: bf16[n, m, k]
      y = a ** b
      return y
    sizes:
      - {n: 2, m: 8, k: 8, data: {a: {choice: [2, 3, 4]}, b: {values: [2]}}}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}
