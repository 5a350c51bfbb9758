# Four ways to split one gather. Its outer axes are d0d1, before the gathered one, and d2d3, the indices'; its
# inner axis is d4d5. Each last run offers all 48 cores, so the number used tells which loops were shared out.
suite: st:e2e
kind: kernel
defaults:
  variants: [base]
  graph: |
    table: f32[n, m, k, p, q]
    indices: i32[i, j]
    y = abs(gather(table, indices, axis=2))
    return y
  schedule: {merge: [[d0, d1], [d2, d3], [d4, d5]]}
  expect: {kernels: 1, uses: [gather]}
cases:
  load_gather_split_b_t_abs_store_e2e:
    schedule: {tile: [d4d5], ub: [d4d5], cores: [d0d1, d2d3]}
    sizes:
      - {n: 2, m: 2, k: 4, p: 2, q: 7, i: 2, j: 4, tiling: {tile: {d4d5: 8}, cores: 8},
         expect: {stats: {cores_used: 8}}}
      - {<<: &large {n: 1, m: 3, k: 19, p: 3, q: 23, i: 3, j: 5},
         tiling: &inner {tile: {d4d5: 16}, cores: 48}, expect: {stats: {cores_used: 45}}}

  load_gather_split_bt_abs_store_e2e:
    schedule: {tile: [d4d5], ub: [d4d5], cores: [d4d5]}
    sizes:
      - {n: 2, m: 2, k: 4, p: 4, q: 7, i: 2, j: 4, tiling: {tile: {d4d5: 8}, cores: 2},
         expect: {stats: {cores_used: 2}}}
      - {<<: *large, tiling: *inner, expect: {stats: {cores_used: 5}}}

  load_gather_split_bt_t_abs_store_e2e:
    schedule: {tile: [d2d3, d4d5], ub: [d2d3, d4d5], cores: [d0d1, d2d3]}
    sizes:
      - {n: 2, m: 2, k: 8, p: 2, q: 7, i: 4, j: 4, tiling: {tile: {d2d3: 4, d4d5: 8}, cores: 4},
         expect: {stats: {cores_used: 4}}}
      - {<<: *large, tiling: &both {tile: {d2d3: 4, d4d5: 16}, cores: 48}, expect: {stats: {cores_used: 12}}}

  load_gather_split_t_bt_abs_store_e2e:
    schedule: {tile: [d2d3, d4d5], ub: [d2d3, d4d5], cores: [d4d5]}
    sizes:
      - {n: 2, m: 2, k: 4, p: 4, q: 7, i: 2, j: 4, tiling: {tile: {d2d3: 4, d4d5: 8}, cores: 2},
         expect: {stats: {cores_used: 2}}}
      - {<<: *large, tiling: *both, expect: {stats: {cores_used: 5}}}

  load_gather_first_axis_split_b_t_abs_store_e2e:
    graph: |
      table: f32[k, m]
      indices: i32[i, j]
      y = abs(gather(table, indices, axis=0))
      return y
    schedule: {merge: [[d0, d1]], tile: [d2], ub: [d2], cores: [d0d1]}
    sizes:
      - {k: 2, m: 32, i: 4, j: 4, tiling: {tile: {d2: 16}, cores: 4}, expect: {stats: {cores_used: 4}}}
      - {k: 211, m: 173, i: 5, j: 7, tiling: {tile: {d2: 24}, cores: 48}, expect: {stats: {cores_used: 35}}}
