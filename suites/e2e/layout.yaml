# Gaps, offsets and orders in global memory.
suite: st:e2e
kind: kernel
defaults:
  variants: [base]
  expect: {kernels: 1}
cases:
  discrete_store_e2e:
    graph: |
      x: f16[n, m, k]
      y = abs(x)
      return y
    strides: {y: [2*m*k, 2*k, 1]}
    schedule: {ub: [d1, d2], cores: [d0]}
    tiling: {cores: 48}
    sizes:
      - {n: 240, m: 100, k: 27, expect: {stats: {cores_used: 48, instructions: 720, gm_write_bytes: 1296000}}}
      - {n: 53, m: 7, k: 19}

  # A copy on base has two axes, so the load of a tile of three is a loop.
  discrete_load_e2e:
    graph: |
      x: f32[n, m, k]
      y = abs(x)
      return y
    strides: {x: [4*m*k, 2*k, 1]}
    schedule: {tile: [d0], ub: [d0, d1, d2], cores: [d0]}
    sizes:
      - n: 2
        m: 4
        k: 8
        tiling: {tile: {d0: 2}, cores: 1}
        expect: {stats: {cores_used: 1, gm_read_bytes: 256, instructions: {min: 4}}}
      - {n: 53, m: 7, k: 19, tiling: {tile: {d0: 3}, cores: 5}, expect: {stats: {cores_used: 5}}}
    expect:
      avoids: [loop_mode, nddma, shuffle]
      source: {matches: 'for \(int64_t d0_step.*\n *dev->load'}

  load_strided_slice_store_e2e:
    graph: |
      x: f32[n, m]
      y = x[:, 2:]
      return y
    schedule: {tile: [d0], ub: [d0, d1], cores: [d0]}
    sizes:
      - n: 2
        m: 4
        tiling: {tile: {d0: 2}}
        data: {x: {values: [1, -2, 3, -4, 5, -6, 7, -8]}}
        expect: {values: {y: [3, -4, 7, -8]}, stats: {instructions: 2, gm_read_bytes: 16}}
      - {n: 211, m: 45, tiling: {tile: {d0: 8}, cores: 5}, expect: {stats: {cores_used: 5, instructions: 54}}}
    expect: {avoids: [shuffle]}

  load_transpose_store_expect_code_e2e:
    graph: |
      x: f32[n, m, k]
      y = transpose(x, [0, 2, 1])
      return y
    schedule: ${{ S1 }}
    sizes:
      - {n: 2, m: 37, k: 23, tiling: {tile: {d1: 23}, cores: 2}, expect: {stats: {cores_used: 2}}}
      - {n: 5, m: 61, k: 75, tiling: {tile: {d1: 13}, cores: 7}, expect: {stats: {cores_used: 7}}}
    expect: {uses: [shuffle]}

  store_empty_tensor_e2e:
    graph: |
      x: f16[n, m, k]
      y = abs(x)
      return y
    schedule: ${{ S1 }}
    sizes:
      - {n: 0, m: 1, k: 1}
      - {n: 3, m: 0, k: 19}
      - {n: 3, m: 37, k: 0}
      - {n: 3, m: 37, k: 19, tiling: {tile: {d1: 5}, cores: 7}, expect: {stats: {cores_used: 7}}}
    expect: {stats: {instructions: 0, gm_read_bytes: 0, gm_write_bytes: 0}}

  # Only the two outputs are written, so the second kernel reads y1 itself and there is no workspace.
  schedule_multi_group_ws_reuse_output_e2e:
    graph: |
      x0: f16[n, m]
      x1: f16[n, m]
      y1 = abs(x0)
      y0 = x1 + y1
      return y0, y1
    fusion: none
    schedule: {tile: [d0], ub: [d0, d1], cores: [d0]}
    tiling: {tile: {d0: 4}, cores: 3}
    sizes:
      - {n: 16, m: 16, expect: {stats: {gm_read_bytes: 1536, gm_write_bytes: 1024}}}
      - {n: 32, m: 32, expect: {stats: {gm_read_bytes: 6144, gm_write_bytes: 4096}}}
      - {n: 8, m: 8, expect: {stats: {gm_read_bytes: 384, gm_write_bytes: 256}}}
      - {n: 211, m: 173, expect: {stats: {cores_used: 3}}}
    expect: {kernels: 2, groups: [[y1], [y0]]}
