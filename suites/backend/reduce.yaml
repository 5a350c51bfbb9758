# Reductions, fused with what feeds them.
suite: st:backend
kind: kernel
defaults:
  expect: {kernels: 1}
cases:
  # The second run is all ties, between the two zeros too.
  argmax_test_e2e:
    variants: [base, host]
    graph: |
      x: f32[n, m, k]
      y = argmax(x, axis=-1, keepdims=True)
      return y
    sizes:
      - {n: 32, m: 16, k: 16}
      - {n: 32, m: 16, k: 16, data: {x: {choice: [-3, -2, -1, -0.0, 0]}}}
      - {n: 3, m: 5, k: 2999}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  brc_reduce_test_e2e:
    variants: [v35, host]
    graph: |
      x: f32[n, 1, k]
      like: bool[m]  # never read: it only names the sizes
      y = max(broadcast(abs(x), [n, m, k]), axis=1, keepdims=True)
      return y
    sizes:
      - {n: 2, m: 8, k: 7}
      - {n: 601, m: 3, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  tail_brc_tail_reduce_test_e2e:
    variants: [v35, host]
    graph: |
      x: f32[n, m, 1]
      like: bool[k]  # never read: it only names the sizes
      y = max(broadcast(abs(x), [n, m, k]), axis=-1, keepdims=True)
      return y
    sizes:
      - {n: 4, m: 8, k: 7}
      - {n: 131, m: 67, k: 7, expect: {stats: {cores_used: {min: 2}}}}

  # Negative rows show padding that enters the maximum.
  load_where_store_test_e2e:
    variants: [v35, host_v2]
    graph: |
      mask: u8[n, m, k]
      a: f32[n, m, k]
      b: f32[n, m, k]
      y = max(where(mask, a, b), axis=-1, keepdims=True)
      return y
    sizes:
      - {n: 96, m: 16, k: 64}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  load_where_x2_is_ubscalar_store_test_e2e:
    variants: [v35, host_v2]
    graph: |
      mask: u8[n, m, k]
      s: f32[1, 1, 1]
      b: f32[n, m, k]
      y = max(where(mask, s, b), axis=-1, keepdims=True)
      return y
    sizes:
      - {n: 96, m: 16, k: 64}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [ub_scalar]}

  load_where_x3_is_ubscalar_store_test_e2e:
    variants: [v35, host_v2]
    graph: |
      mask: u8[n, m, k]
      a: f32[n, m, k]
      s: f32[1, 1, 1]
      y = max(where(mask, a, s), axis=-1, keepdims=True)
      return y
    sizes:
      - {n: 96, m: 16, k: 64}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [ub_scalar]}

  # Rows are short, or each would hold both scalars and give the same maximum.
  load_where_x2_x3_is_ubscalar_store_test_e2e:
    variants: [v35, host_v2]
    graph: |
      mask: u8[n, m, k]
      s: f32[1, 1, 1]
      t: f32[1, 1, 1]
      y = max(where(mask, s, t), axis=-1, keepdims=True)
      return y
    sizes:
      - n: 2
        m: 2
        k: 2
        data: {mask: {values: [0, 0, 1, 0, 0, 255, 2, 1]}, s: {values: [2.5]}, t: {values: [-1.5]}}
        expect: {values: {y: [-1.5, 2.5, 2.5, 2.5]}}
      - n: 211
        m: 67
        k: 3
        data: {s: {values: [-7]}, t: {values: [-0.25]}}
        expect: {stats: {cores_used: {min: 2}}}
    expect: {uses: [ub_scalar]}

  load_compare_cast_sum_store_test_e2e:
    variants: [v35, host]
    graph: |
      a: f32[n, m, k]
      b: f32[n, m, k]
      ones = cast(cast(cast(cast(a >= b, u8), i8), f16), f32)
      y = sum(ones, axis=1, keepdims=True)
      return y
    sizes:
      - {n: 3, m: 77, k: 21}
      - {n: 37, m: 77, k: 21, expect: {stats: {cores_used: {min: 2}}}}
