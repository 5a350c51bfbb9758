# Numbers taken as truths, and truths stored as numbers.
suite: st:backend
kind: kernel
defaults:
  expect: {kernels: 1}
cases:
  load_logical_not_store_test_e2e:
    variants: [base, host]
    graph: |
      x: f32[n, m]
      y = cast(logical_not(x), f32)
      return y
    sizes:
      - {n: 512, m: 16}
      - {n: 512, m: 18}
      - {n: 16384, m: 15, expect: {stats: {cores_used: {min: 2}}}}

  int32_logical_not_test_e2e:
    variants: [v35, host]
    graph: |
      x: i32[n, m]
      y = cast(logical_not(x), u8)
      return y
    sizes:
      - n: 1
        m: 16
        data: {x: {values: [0, 1, -1, 256, 65536, 0, -2147483648, 16777216]}}
        expect: {values: {y: [1, 0, 0, 0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0]}}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}

  int16_logical_not_test_e2e:
    variants: [v35, host]
    graph: |
      x: i16[n, m]
      y = cast(logical_not(x), u8)
      return y
    sizes:
      - n: 1
        m: 16
        data: {x: {values: [0, 1, -1, 256, -32768, 0, 32767, 0]}}
        expect: {values: {y: [1, 0, 0, 0, 0, 1, 0, 1, 1, 0, 0, 0, 0, 1, 0, 1]}}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}

  uint8_logical_not_test_e2e:
    variants: [v35, host]
    graph: |
      x: u8[n, m]
      y = cast(logical_not(x), u8)
      return y
    sizes:
      - n: 1
        m: 16
        data: {x: {values: [0, 1, 2, 128, 255, 0, 0, 16]}}
        expect: {values: {y: [1, 0, 0, 0, 0, 1, 1, 0, 1, 0, 0, 0, 0, 1, 1, 0]}}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}

  float_logical_not_test_e2e:
    variants: [v35, host]
    graph: |
      x: f32[n, m]
      y = cast(logical_not(x), u8)
      return y
    sizes:
      - n: 1
        m: 16
        data: {x: {values: [0, -0.0, .nan, 0.25, -1, .inf, 1.0e-45, 0]}}
        expect: {values: {y: [1, 1, 0, 0, 0, 0, 0, 1, 1, 1, 0, 0, 0, 0, 0, 1]}}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}

  half_logical_not_test_e2e:
    variants: [v35, host]
    graph: |
      x: f16[n, m]
      y = cast(logical_not(x), u8)
      return y
    sizes:
      - n: 1
        m: 16
        data: {x: {values: [0, -0.0, .nan, 0.25, -1, .inf, 6.0e-8, 0]}}
        expect: {values: {y: [1, 1, 0, 0, 0, 0, 0, 1, 1, 1, 0, 0, 0, 0, 0, 1]}}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}

  load_logicaland_store_test_e2e:
    variants: [v35, host]
    graph: |
      a: u8[n, m, k]
      b: u8[n, m, k]
      y = cast(logical_and(a, b), u8)
      return y
    sizes: &S3
      - {n: 32, m: 16, k: 16}
      - {n: 32, m: 16, k: 18}
      - {n: 32, m: 512, k: 15, expect: {stats: {cores_used: {min: 2}}}}

  load_logicalor_store_test_e2e:
    variants: [v35, host]
    graph: |
      a: u8[n, m, k]
      b: u8[n, m, k]
      y = cast(logical_or(a, b), u8)
      return y
    sizes: *S3

  logicalxor_float_test_e2e:
    variants: [v35, host]
    graph: |
      a: f32[n, m]
      b: f32[n, m]
      y = cast(logical_xor(a, b), u8)
      return y
    sizes:
      - {n: 32, m: 16}
      - {n: 32, m: 18}
      - {n: 32, m: 15}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}

  load_compare_store_test_e2e:
    variants: [v35, host]
    graph: |
      a: f32[n, m]
      b: f32[n, m]
      y = cast(cast(a >= b, u8), f32)
      return y
    sizes:
      - {n: 3, m: 77}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [vector_function]}
