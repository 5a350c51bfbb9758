# Products of f16 matrices in f32, each in one kernel with its epilogue.
suite: st:backend
kind: kernel
defaults:
  expect: {kernels: 1}
cases:
  matmul_elemwise_test_e2e:
    variants: [base, host]
    graph: |
      a: f16[p, n, k]
      b: f16[p, k, m]
      s: f32[1, 1]
      y = (abs(matmul(a, b, dtype=f32)) + 0) * broadcast(s, [p, n, m])
      return y
    sizes:
      - {p: 1, n: 64, k: 64, m: 64}
      - {p: 3, n: 64, k: 64, m: 64}
      - {p: 1, n: 33, k: 17, m: 5}
      - {p: 2, n: 131, k: 77, m: 149, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [matrix]}

  matmul_elemwise_brc_test_e2e:
    variants: [v35, host]
    graph: |
      a: f16[k, n]
      b: f16[k, m]
      s: f32[1, 1]
      c: f32[n, 1]
      r: f32[1, m]
      shifted = matmul(transpose(a), b, dtype=f32) + broadcast(s, [n, m])
      y = shifted * sigmoid(broadcast(c, [n, m])) - rsqrt(broadcast(r, [n, m]))
      return y
    sizes:
      - {n: 32, m: 32, k: 32}
      - {n: 211, m: 173, k: 45, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [matrix]}

  matmul_compare_scalar_test_e2e:
    variants: [v35, host]
    graph: |
      a: f16[k, n]
      b: f16[k, m]
      c: f32[n, m]
      s: f32[1, 1]
      y = where(c == s, matmul(transpose(a), b, dtype=f32), 1)
      return y
    sizes:
      - {n: 32, m: 32, k: 32}
      - {n: 211, m: 173, k: 45, expect: {stats: {cores_used: {min: 2}}}}
    data: {c: {choice: [2.5, 2.5, 2.5, -2.5, 2.5000002, .nan]}, s: {values: [2.5]}}
    expect: {uses: [matrix]}
