# Reductions over whole rows, and carried from tile to tile.
suite: st:e2e
kind: kernel
defaults:
  variants: [base]
  expect: {kernels: 1}
cases:
  load_rargmax_store_e2e:
    graph: |
      x: f32[n, m]
      y = argmax(x, axis=-1)
      return y
    schedule: {tile: [d0, r0], ub: [d0, r0], cores: [d0]}
    sizes:
      # The winner is in the second tile, in the first, tied, and a NaN.
      - n: 4
        m: 2
        tiling: {tile: {d0: 2, r0: 1}, cores: 2}
        data: {x: {values: [-3, -1, 2, -5, 4, 4, 9, .nan]}}
        expect: {values: {y: [1, 0, 0, 1]}, stats: {cores_used: 2}}
      - {n: 211, m: 173, tiling: {tile: {d0: 8, r0: 24}, cores: 5}, expect: {stats: {cores_used: 5}}}
    expect: {uses: [carried_reduction]}

  load_rsum_block_store_e2e:
    graph: |
      x: f32[n, m]
      i: i32[n, m]
      floats = sum(x, axis=-1)
      integers = sum(i, axis=-1)
      return floats, integers
    schedule: {tile: [d0], ub: [d0, r0], cores: [d0]}
    tiling: {tile: {d0: 4}, cores: 48}
    sizes: [{n: 192, m: 32}, {n: 192, m: 128}, {n: 192, m: 256}, {n: 211, m: 173}]
    expect: {kernels: 2, uses: [whole_rows], avoids: [carried_reduction], stats: {cores_used: 48}}

  load_rsum_invalid_axis_store_e2e:
    graph: |
      x: f32[n, 1, 1, m]
      y = sum(x, axis=0)
      return y
    schedule: {tile: [r0, d2], ub: [r0, d2], cores: [d2]}
    sizes:
      - {n: 8, m: 8, tiling: {tile: {r0: 3, d2: 8}, cores: 1}, expect: {stats: {cores_used: 1}}}
      - {n: 211, m: 173, tiling: {tile: {r0: 16, d2: 24}, cores: 5}, expect: {stats: {cores_used: 5}}}
    expect: {uses: [carried_reduction]}
