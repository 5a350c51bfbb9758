# Ops that make a mask or choose by one. Rows of bytes and rows of floats pad to different pitches.
suite: st:e2e
kind: kernel
defaults:
  variants: [base]
  schedule: ${{ S1 }}
  expect: {kernels: 1}
cases:
  load_where_store_expect_code_e2e:
    graph: |
      mask: u8[n, m, k]
      a: f32[n, m, k]
      b: f32[n, m, k]
      y = where(mask, a, b)
      return y
    tiling: &planes {tile: {d1: 16}, cores: 24}
    sizes:
      - {n: 96, m: 16, k: 64, expect: {stats: {cores_used: 24, gm_read_bytes: 884736}}}
      # A row of 19 pads to 32 elements in the mask, and to 24 in the data.
      - {n: 31, m: 37, k: 19}
    expect: {uses: [row_loop], stats: {cores_used: 24}}

  # A bool mask needs no cast, so a tile takes a load, one call and a store. A core loads the scalars once.
  load_where_x2x3_is_ubscalar_store_expect_code_e2e:
    graph: &two_scalars |
      mask: bool[n, m, k]
      s: f32[1, 1, 1]
      t: f32[1, 1, 1]
      y = where(mask, s, t)
      return y
    schedule: {merge: [[d1, d2]], tile: [d1d2], ub: [d1d2], cores: [d0, d1d2]}
    tiling: {tile: {d1d2: 1024}, cores: 24}
    sizes: &masks
      - {n: 96, m: 16, k: 64, expect: {stats: {cores_used: 24, instructions: 336}}}
      - {n: 31, m: 67, k: 19}
    expect: {uses: [ub_scalar], avoids: [row_loop]}

  load_where_x2x3_is_ubscalar_throwfor_store_expect_code_e2e:
    graph: *two_scalars
    tiling: *planes
    sizes: *masks
    expect: {uses: [ub_scalar, row_loop]}

  constant_load_gt_store_expect_code_e2e: &compare
    graph: |
      x: f16[n]
      y = cast(x > 0.5, u8)
      return y
    schedule: &flat {tile: [d0], ub: [d0], cores: [d0]}
    sizes:
      - {n: 128, tiling: {tile: {d0: 32}, cores: 2}, expect: {stats: {cores_used: 2, gm_read_bytes: 256}}}
      - {n: 2048, tiling: {tile: {d0: 128}, cores: 8}, expect: {stats: {cores_used: 8}}}
      - {n: 24576, tiling: &wide {tile: {d0: 256}, cores: 48}, expect: &busy {stats: {cores_used: 48}}}
      - {n: 24989, tiling: *wide, expect: *busy}
    expect: {avoids: [ub_scalar, row_loop]}

  constant_load_le_store_expect_code_e2e:
    <<: *compare
    graph: |
      x: f16[n]
      y = cast(x <= 0.5, u8)
      return y

  load_bitwiseand_store_e2e:
    graph: |
      a: u8[n]
      b: u8[n]
      y = a & b
      return y
    schedule: *flat
    sizes:
      - {n: 2048, tiling: {tile: {d0: 128}, cores: 8}, expect: {stats: {cores_used: 8, instructions: 64}}}
      - {n: 24989, tiling: *wide, expect: *busy}

  load_isfinite_store_e2e:
    graph: |
      x: f16[n, m, k]
      y = cast(isfinite(x), u8)
      return y
    sizes: ${{ P }}

  load_logicalnot_store_e2e:
    graph: |
      x: f32[n, m, k]
      y = cast(logical_not(x), f32)
      return y
    sizes: ${{ P }}

  load_nan_out_for_store_expect_code_e2e:
    variants: [v35]
    graph: |
      x: f32[n, m, k]
      y = cast(isnan(x), u8)
      return y
    schedule: ${{ cores_by_plane }}
    sizes: ${{ planes }}
    expect: {uses: [row_loop], avoids: [packed_rows]}
