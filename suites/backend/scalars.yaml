# Literals, and tensors of one element.
suite: st:backend
kind: kernel
defaults:
  expect: {kernels: 1}
cases:
  sub_abs_test_e2e:
    variants: [base, host]
    graph: |
      x: f32[n, m, k]
      y = abs((2 - 1) + x)
      return y
    sizes:
      - {n: 32, m: 32, k: 32}
      - {n: 32, m: 16, k: 18}
      - {n: 32, m: 512, k: 15, expect: {stats: {cores_used: {min: 2}}}}

  scalar_float_inf_test_e2e:
    variants: [base, host]
    graph: |
      x: f32[n, m, k]
      y = x + inf
      return y
    sizes: &S3
      - {n: 32, m: 16, k: 16}
      - {n: 32, m: 16, k: 18}
      - {n: 32, m: 512, k: 15, expect: {stats: {cores_used: {min: 2}}}}

  scalar_div_inf_test_e2e:
    variants: [base, v35, host]
    graph: |
      x: f32[n, m, k]
      y = inf / x
      return y
    sizes: *S3

  truediv_abs_test_e2e:
    variants: [base, host]
    graph: |
      x: f32[n, m, k]
      y = abs((x / 1.2) / (1.2 / 1.8))
      return y
    sizes:
      - {n: 32, m: 32, k: 32}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  scalar_cast_add_test_e2e:
    variants: [base, v35, host]
    graph: |
      x: f32[n, m, k]
      y = x + cast(f16(1.0), f32)
      return y
    sizes:
      - {n: 1, m: 1, k: 1, data: {x: {values: [-3.25]}}, expect: {values: {y: [-2.25]}}}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  load_pow_all_input_is_scalar_store_test_e2e:
    variants: [base, host]
    graph: |
      a: f32[1, 1]
      b: f32[1, 1]
      like: bool[n, m]  # never read: it only names the sizes
      y = pow(broadcast(a, [n, m]), broadcast(b, [n, m]))
      return y
    sizes: &small
      - {n: 2, m: 8}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}
    data: {a: {values: [1.2]}, b: {values: [2.2]}}
    expect: {uses: [ub_scalar]}

  add_abs_int8_scalar_test_e2e:
    variants: [v35, host]
    graph: |
      a: i8[n]
      b: i8[n]
      y = abs(a + b)
      return y
    sizes:
      - {n: 1, data: {a: {values: [-100]}, b: {values: [-27]}}, expect: {values: {y: [127]}}}
      - {n: 1}
      - n: 40009
        data: {a: {values: [100]}, b: {values: [100]}}
        expect: {stats: {cores_used: {min: 2}}}
    strides: {a: [0], b: [0]}

  add_abs_half_scalar_test_e2e:
    variants: [v35, host]
    graph: |
      a: f16[n]
      b: f16[n]
      y = abs(a + b)
      return y
    sizes:
      - {n: 1, data: {a: {values: [-2.5]}, b: {values: [0.75]}}, expect: {values: {y: [1.75]}}}
      - {n: 1}
      - n: 40009
        data: {a: {values: [0.1]}, b: {values: [-1000.5]}}
        expect: {stats: {cores_used: {min: 2}}}
    strides: {a: [0], b: [0]}

  add_abs_float_scalar_test_e2e:
    variants: [v35, host]
    graph: |
      a: f32[n]
      b: f32[n]
      y = abs(a + b)
      return y
    sizes:
      - {n: 1, data: {a: {values: [-2.5]}, b: {values: [0.75]}}, expect: {values: {y: [1.75]}}}
      - {n: 1}
      - n: 40009
        data: {a: {values: [0.1]}, b: {values: [-1000.5]}}
        expect: {stats: {cores_used: {min: 2}}}
    strides: {a: [0], b: [0]}

  abs_brc_add_test_e2e:
    variants: [v35, host]
    graph: |
      x: f32[n, m]
      y = x + abs(broadcast(1.0, [n, m]))
      return y
    sizes: *small

  ub_scalar_brc_abs_add_test_e2e:
    variants: [v35, host]
    graph: |
      x: f32[n, m]
      s: f32[1, 1]
      y = x + abs(broadcast(s, [n, m]))
      return y
    sizes: *small
    data: {s: {values: [-1.7]}}
    expect: {uses: [ub_scalar]}

  binary_api_scalar_test_e2e:
    variants: [v35, host]
    graph: |
      a: f16[1, 1]
      b: f16[1, 1]
      like: bool[n, m]  # never read: it only names the sizes
      both = cast(cast(logical_and(a, b), u8), f16)
      either = cast(cast(logical_or(a, b), u8), f16)
      total = (both + either) + ((a + b + a * b) + (maximum(a, b) + minimum(a, b)))
      y = broadcast(total, [n, m])
      return y
    sizes:
      - {n: 1, m: 1}
      - {n: 1, m: 1, data: {a: {values: [0]}, b: {values: [-3]}}, expect: {values: {y: [-5]}}}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}
    data: {a: {values: [0.5]}, b: {values: [0.7]}}
    expect: {uses: [ub_scalar]}
