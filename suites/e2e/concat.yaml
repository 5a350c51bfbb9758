# Concats whose axis is whole in UB, so that they are assembled there. The widths are known only at run time.
suite: st:e2e
kind: kernel
defaults:
  variants: [base]
  expect: {kernels: 1, uses: [concat_in_ub], avoids: [concat_stores]}
cases:
  concat_same_tail_dim_e2e:
    graph: |
      a: f32[n, m]
      b: f32[n, m]
      y = concat([a, b], axis=-1)
      return y
    schedule: &rows {tile: [d0], ub: [d0, d1], cores: [d0]}
    tiling: &three {tile: {d0: 31}, cores: 3}
    sizes: [{n: 65, m: 1}, {n: 523, m: 3}]
    expect: {stats: {cores_used: 3}}

  concat_small_tail_dim_e2e:
    graph: |
      a: f32[n, m]
      b: f32[n, k]
      y = concat([a, b], axis=-1)
      return y
    schedule: *rows
    tiling: *three
    sizes: [{n: 65, m: 1, k: 2}, {n: 523, m: 5, k: 6}]
    expect: {stats: {cores_used: 3}}

  concat_inter_dim_e2e:
    graph: |
      a: f32[n, m, k]
      b: f32[n, m, k]
      y = concat([a, b], axis=1)
      return y
    schedule: &planes {tile: [d0], ub: [d0, d1, d2], cores: [d0]}
    tiling: {tile: {d0: 3}, cores: 48, buffers: 1}
    sizes:
      # The result's buffer alone is 3 by 8 rows, each padded from 3 floats to 8.
      - {n: 1584, m: 4, k: 3, expect: {stats: {cores_used: 48, ub_peak_bytes: {min: 768}}}}
      - {n: 211, m: 5, k: 11}
    expect: {stats: {cores_used: 48}}

  concat_3d_last_dim_e2e:
    graph: |
      a: f32[n, m, k]
      b: f32[n, m, p]
      y = concat([a, b], axis=-1)
      return y
    schedule: *planes
    sizes:
      - {n: 3, m: 4, k: 3, p: 3, tiling: {tile: {d0: 3}}}
      - {n: 128, m: 17, k: 35, p: 35, tiling: &five {tile: {d0: 5}, cores: 7}}
      - {n: 53, m: 7, k: 9, p: 14, tiling: *five, expect: {stats: {cores_used: 7}}}
