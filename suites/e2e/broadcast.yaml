# Broadcasts. An input called `like` is never read: it only names the sizes.
suite: st:e2e
kind: kernel
defaults:
  variants: [base]
  expect: {kernels: 1}
cases:
  # Eight rows can keep 32 cores busy only if the two loops have become one.
  broadcast_force_merge_e2e:
    graph: |
      x0: f32[n, 1]
      x1: f32[n, m]
      y = broadcast(x0, [n, m]) * x1
      return y
    schedule: {tile: [d1], ub: [d1], cores: [d0, d1]}
    sizes:
      - {n: 8, m: 8, tiling: {tile: {d1: 2}, cores: 32}, expect: {stats: {cores_used: 32}}}
      - {n: 8, m: 8, tiling: {tile: {d1: 4}, cores: 16}, expect: {stats: {cores_used: 16}}}
      - {n: 8, m: 8, tiling: {tile: {d1: 3}, cores: 8}, expect: {stats: {cores_used: 8, instructions: 96}}}
      - {n: 37, m: 173, tiling: {tile: {d1: 24}, cores: 48}, expect: {stats: {cores_used: 48}}}

  broadcast_merge_axis_e2e:
    graph: |
      x: f16[1, m, k]
      like: bool[n]
      y = broadcast(x, [n, m, k])
      return y
    schedule: ${{ S1 }}
    tiling: {tile: {d1: 4}, cores: 48}
    sizes:
      - {n: 96, m: 16, k: 16}
      - {n: 192, m: 32, k: 32}
      - {n: 48, m: 8, k: 8}
      # Neither axis alone has 48 passes.
      - {n: 7, m: 37, k: 19}
    expect: {stats: {cores_used: 48}}

  # Each input is read once, so it is in UB that the axes expand.
  broadcast_multi_axes_e2e:
    graph: |
      a: f16[n, m, 1, p, 1]
      b: f16[n, 1, k, p, 1]
      like: bool[q]
      from_a = broadcast(a, [n, m, k, p, q])
      from_b = broadcast(b, [n, m, k, p, q])
      return from_a, from_b
    schedule: {tile: [d0], ub: [d0, d1, d2, d3, d4], cores: [d0]}
    sizes:
      - {n: 1, m: 2, k: 8, p: 2, q: 8, expect: {stats: {gm_read_bytes: 40}}}
      - n: 23
        m: 3
        k: 5
        p: 7
        q: 19
        tiling: {tile: {d0: 2}, cores: 5}
        expect: {stats: {cores_used: 5, gm_read_bytes: 2576}}
    expect: {kernels: 2}

  # A tile takes one load, which is stored as it is, and also expanded and stored.
  load_store_expect_code_e2e:
    graph: |
      x: f16[n, 1]
      like: bool[m]
      y1 = x
      y2 = broadcast(x, [n, m])
      return y1, y2
    schedule: {tile: [d0], ub: [d0, d1], cores: [d0]}
    tiling: {tile: {d0: 8}, cores: 2}
    sizes:
      - {n: 8, m: 128, expect: {stats: {gm_read_bytes: 16, instructions: 4}}}
      - {n: 15, m: 128, expect: &two_tiles {stats: {gm_read_bytes: 30, instructions: 8, cores_used: 2}}}
      - {n: 15, m: 63, expect: *two_tiles}
      - {n: 211, m: 173, expect: {stats: {gm_read_bytes: 422, cores_used: 2}}}

  load_scalar_abs_brc_store_expect_code_e2e:
    variants: [v35]
    graph: |
      x: f32[n, 1]
      like: bool[m]
      y = broadcast(abs(x), [n, m])
      return y
    schedule: {tile: [d0], ub: [d0, d1], cores: [d0]}
    sizes:
      - n: 4
        m: 4
        tiling: {tile: {d0: 4}, cores: 1}
        data: {x: {values: [-1.5, 2.5, -0.0, -7]}}
        expect: {stats: {cores_used: 1, gm_read_bytes: 16}}
      - {n: 211, m: 173, tiling: {tile: {d0: 8}, cores: 5}, expect: {stats: {cores_used: 5}}}
    expect:
      avoids: [nddma]
      source: {matches: '&abs_\d+, 1, \(int64_t\[\]\)\{d0_count\}'}
