# Joining along the last axis.
suite: st:backend
kind: kernel
defaults:
  expect: {kernels: 1}
cases:
  compare_test_e2e:
    variants: [base, host]
    graph: |
      x: f32[n, m]
      mask: u8[n, m]
      y = concat([cast(x == 1, u8), mask], axis=-1)
      return y
    sizes:
      - {n: 128, m: 7}
      - {n: 5003, m: 7, expect: {stats: {cores_used: {min: 2}}}}

  compare_x2_tensor_test_e2e:
    variants: [base, host]
    graph: |
      a: f32[n, m]
      b: f32[n, m]
      mask: u8[n, m]
      y = concat([cast(a > b, u8), mask], axis=-1)
      return y
    sizes:
      - {n: 32, m: 7}
      - {n: 32, m: 144}
      - {n: 2, m: 144}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}

  compare_x2_tensor_int32_test_e2e:
    variants: [base, host]
    graph: |
      a: i32[n, m]
      b: i32[n, m]
      mask: u8[n, m]
      y = concat([cast(a > b, u8), mask], axis=-1)
      return y
    sizes:
      - {n: 32, m: 7}
      - {n: 32, m: 144}
      - {n: 2, m: 272}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}

  # Pairs agree in the low half (5 and 2^32 + 5) or in the high half (5 and 6).
  compare_x2_tensor_int64_eq_test_e2e:
    variants: [base, host]
    graph: |
      a: i64[n, m]
      b: i64[n, m]
      mask: u8[n, m]
      y = concat([cast(a == b, u8), mask], axis=-1)
      return y
    sizes:
      - {n: 32, m: 7}
      - {n: 32, m: 150}
      - {n: 8, m: 272}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}
    data:
      a: &halves {choice: [5, 6, 4294967301, 4294967302, -4294967291]}
      b: *halves

  # Neighbours past 2^53 are equal as f64, and 2^31 is negative as i32.
  compare_x2_tensor_int64_gt_test_e2e:
    variants: [base, host]
    graph: |
      a: i64[n, m]
      b: i64[n, m]
      mask: u8[n, m]
      y = concat([cast(a > b, u8), mask], axis=-1)
      return y
    sizes:
      - {n: 32, m: 7}
      - {n: 32, m: 40}
      - {n: 2, m: 72}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}
    data:
      a: &huge
        choice: [9007199254740992, 9007199254740993, -9007199254740992, -9007199254740993,
                 9223372036854775806, 9223372036854775807, -9223372036854775808, 2147483648, 1]
      b: *huge

  # The width is fixed, since only then are the rows known to be 32 bytes.
  concat_all_aligned_test_e2e:
    variants: [base, host]
    graph: |
      a: i32[n, 8]
      b: i32[n, 8]
      y = concat([a, b], axis=-1)
      return y
    sizes:
      - {n: 100}
      - {n: 4099, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [concat_in_ub], avoids: [concat_stores]}

  concat_to_stores_test_e2e:
    variants: [base, host]
    graph: |
      a: i32[n, m]
      b: i32[n, m]
      y = concat([a, b], axis=-1)
      return y
    sizes:
      - {n: 100, m: 51}
      - {n: 523, m: 51, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [concat_stores], avoids: [concat_in_ub]}

  concat_test_e2e:
    variants: [v35, host]
    graph: |
      a: i32[n, m]
      b: i32[n, k]
      y = concat([-a, -b], axis=-1)
      return y
    sizes:
      - {n: 16, m: 100, k: 100}
      - {n: 211, m: 173, k: 45, expect: {stats: {cores_used: {min: 2}}}}
