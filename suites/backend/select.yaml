# `where`, with tensors and literals as its branches.
suite: st:backend
kind: kernel
defaults:
  expect: {kernels: 1}
cases:
  load_where_store_test_e2e:
    variants: [base, host]
    graph: |
      mask: u8[n, m, k]
      a: f32[n, m, k]
      b: f32[n, m, k]
      y = where(mask, a, b)
      return y
    sizes: &select
      - {n: 96, m: 16, k: 64}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  load_where_x2_is_ubscalar_store_test_e2e:
    variants: [base, host]
    graph: |
      mask: u8[n, m, k]
      b: f32[n, m, k]
      y = where(mask, 100, b)
      return y
    sizes: *select

  load_where_x3_is_ubscalar_store_test_e2e:
    variants: [base, host]
    graph: |
      mask: u8[n, m, k]
      a: f32[n, m, k]
      y = where(mask, a, 200)
      return y
    sizes: *select

  load_where_x2_x3_is_ubscalar_store_test_e2e:
    variants: [base, host]
    graph: |
      mask: u8[n, m, k]
      y = where(mask, 100.0, 200.0)
      return y
    sizes:
      - {n: 2, m: 2, k: 2}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  load_compare_scalar_where_store_test_e2e:
    variants: [v35, host]
    graph: |
      a: f16[n, m]
      b: f16[n, m]
      y = where(a >= 0.5, b + 0.5, b)
      return y
    sizes: &square
      - {n: 8, m: 8}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [vector_function]}

  load_compare_where_store_test_e2e:
    variants: [v35, host]
    graph: |
      a: f16[n, m]
      b: f16[n, m]
      c: f16[n, m]
      d: f16[n, m]
      y = where(a == b, c, d)
      return y
    sizes: *square
    expect: {uses: [vector_function]}

  floordiv_mul_le_select_test_e2e:
    variants: [v35, host]
    graph: |
      a: f32[n, m, k]
      b: f32[1, 1, k]
      s: f32[1, 1, 1]
      q = floor(a / broadcast(b, [n, m, k]))
      y = where(broadcast(exp(s), [n, m, k]) * q <= 1, q, a)
      return y
    sizes:
      - {n: 2, m: 8, k: 8}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}
    data: {b: {choice: [0, -0.0, 0.3, -0.7, 1, 1.5, -2, 0.125]}, s: {values: [-0.9]}}
    expect: {uses: [vector_function]}
