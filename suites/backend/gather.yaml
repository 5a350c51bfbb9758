# Look-ups by a tensor of indices, which default data keeps in range and makes partly negative.
suite: st:backend
kind: kernel
defaults:
  variants: [v35, host]
  expect: {kernels: 1}
cases:
  load_gather_split_b_t_abs_store_test_e2e:
    graph: |
      table: f32[n, m, k, p, q]
      indices: i32[i, j]
      y = abs(gather(table, indices, axis=2))
      return y
    sizes:
      - {n: 2, m: 2, k: 4, p: 2, q: 7, i: 2, j: 4}
      - {n: 3, m: 5, k: 19, p: 3, q: 23, i: 5, j: 7, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [gather]}

  load_gather_tail_split_b_t_abs_store_test_e2e:
    graph: |
      table: f32[n, m, k]
      indices: i32[i, j]
      y = abs(gather(table, indices, axis=-1))
      return y
    sizes:
      - {n: 2, m: 5, k: 5, i: 2, j: 2}
      - {n: 13, m: 17, k: 61, i: 9, j: 15, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [gather]}

  load_gather_one_axis_split_b_t_abs_store_test_e2e:
    graph: |
      table: f32[n]
      indices: i32[i]
      y = abs(gather(table, indices, axis=0))
      return y
    sizes:
      - n: 2
        i: 2
        data: {table: {values: [-1.5, 2.5]}, indices: {values: [1, -2]}}
        expect: {values: {y: [2.5, 1.5]}}
      - {n: 1009, i: 40009, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [gather]}

  gather_reduce_store_test_e2e:
    graph: |
      table: f32[n, m]
      indices: i32[i, j]
      y = max(gather(table, indices, axis=0), axis=[0, 2], keepdims=True)
      return y
    sizes:
      - n: 2
        m: 2
        i: 2
        j: 2
        data: {table: {values: [-4, -3, -1, -2]}, indices: {values: [0, 1, -2, 0]}}
        expect: {values: {y: [-3, -1]}}
      - {n: 997, m: 37, i: 5, j: 211, expect: {stats: {cores_used: {min: 2}}}}
    expect: {uses: [gather]}
