# Rounding to whole numbers, and casts.
suite: st:backend
kind: kernel
defaults:
  variants: [v35, host]
  expect: {kernels: 1}
cases:
  add_floor_test_e2e:
    graph: |
      a: f32[n, m, k]
      b: f32[n, m, k]
      y = floor(a + b)
      return y
    sizes: &S3
      - {n: 32, m: 16, k: 16}
      - {n: 32, m: 16, k: 18}
      - {n: 32, m: 512, k: 15, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [vector_function]}

  # A sum just under a whole number rounds up to it in bf16, before the floor.
  add_floor_bf16_test_e2e:
    graph: |
      a: bf16[n, m, k]
      b: bf16[n, m, k]
      y = floor(a + b)
      return y
    sizes: *S3
    expect: {uses: [vector_function]}

  ceil_bf16_test_e2e:
    graph: |
      x: bf16[n, m]
      y = ceil(x)
      return y
    sizes:
      - {n: 2, m: 8}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}

  round_bf16_test_e2e:
    graph: |
      x: bf16[n, m, k]
      y = round(x)
      return y
    sizes:
      - {n: 32, m: 16, k: 16}
      - n: 1
        m: 1
        k: 8
        data: {x: {values: [0.5, 1.5, 2.5, 3.5, -0.5, -1.5, -2.5, -2.75]}}
        expect: {values: {y: [0, 2, 2, 4, -0.0, -2, -2, -3]}}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  floortoint_float_test_e2e:
    graph: |
      x: f32[n, m]
      y = cast(floor(x), i32)
      return y
    sizes:
      - {n: 32, m: 16, data: {x: {uniform: [-10, 10]}}}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [vector_function]}

  ceil2int_bf16_test_e2e:
    graph: |
      x: bf16[n, m, k]
      y = cast(ceil(x), i32)
      return y
    sizes:
      - {n: 4, m: 4, k: 8, data: {x: {uniform: [0, 10]}}}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [vector_function]}

  cast_abs_test_e2e:
    graph: |
      x: f16[n, m, k]
      y = cast(abs(cast(x, f32)), f16)
      return y
    sizes: *S3

  # The first run has a quarter of its values past the largest f16.
  cast_abs_float16_float_test_e2e:
    graph: |
      x: f32[n, m, k]
      y = cast(abs(x), f16)
      return y
    sizes:
      - {n: 32, m: 16, k: 16, data: {x: {normal: [0, 60000]}}}
      - {n: 32, m: 16, k: 18}
      - {n: 32, m: 512, k: 15, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [vector_function]}

  cast_nan_test_e2e:
    graph: |
      x: f32[n, m, k]
      y = cast(isnan(x), u8)
      return y
    sizes: *S3
