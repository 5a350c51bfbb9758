# Exact ops in bf16.
suite: st:backend
kind: kernel
defaults:
  variants: [v35, host]
  expect: {kernels: 1}
cases:
  bf16_add_test_e2e:
    graph: |
      a: bf16[n, m, k]
      b: bf16[n, m, k]
      y = a + b
      return y
    sizes:
      - {n: 32, m: 16, k: 16}
      - {n: 32, m: 16, k: 18}
      - {n: 32, m: 512, k: 15, expect: {stats: {cores_used: {min: 2}}}}

  truediv_bf16_test_e2e:
    graph: |
      a: bf16[n, m]
      b: bf16[n, m]
      y = a / b
      return y
    sizes: &small
      - {n: 2, m: 8}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}

  reciprocal_bf16_test_e2e:
    graph: |
      x: bf16[n, m, k]
      y = reciprocal(x)
      return y
    sizes:
      - {n: 32, m: 16, k: 16}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  abs_fma_bf16_test_e2e:
    graph: |
      a: bf16[n]
      b: bf16[n]
      c: bf16[n]
      y = fma(abs(a), b, c)
      return y
    sizes:
      - {n: 32}
      - {n: 40009, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [vector_function]}

  abs_bf16_test_e2e:
    graph: |
      x: bf16[n, m]
      y = abs(x)
      return y
    sizes: *small

  sign_bf16_test_e2e:
    graph: |
      x: bf16[n, m, k]
      y = sign(x)
      return y
    sizes:
      - {n: 2, m: 8, k: 8}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  copysign_bf16_test_e2e:
    graph: |
      a: bf16[n, m, k]
      b: bf16[n, m, k]
      y = copysign(a, b)
      return y
    sizes:
      - {n: 32, m: 16, k: 16, data: {a: {uniform: [-10, 10]}, b: {uniform: [-10, 10]}}}
      - {n: 32, m: 16, k: 18, data: {a: {uniform: [-10, 10]}, b: {uniform: [-10, 10]}}}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}
