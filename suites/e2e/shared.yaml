# What the cases of st:e2e share. They test code generation, so each one pins its schedule.
values:
  # A buffer holds a tile of the second axis by all of the third. Cores share the first axis and the tiles.
  S1: {tile: [d1], ub: [d1, d2], cores: [d0, d1]}
  # The same buffers, but a core takes all the tiles of one position on the first axis.
  cores_by_plane: {tile: [d1], ub: [d1, d2], cores: [d0]}

  # For S1. The passes divide evenly among the cores, fall one short, and go one over; then come a last tile
  # that is short, and rows that need padding. The last has work for 24 cores only if both loops are shared.
  P:
    - {n: 96, m: 16, k: 16, tiling: &planes {tile: {d1: 16}, cores: 48},
       expect: &busy {stats: {cores_used: 48}}}
    - {n: 95, m: 16, k: 16, tiling: *planes, expect: *busy}
    - {n: 97, m: 16, k: 16, tiling: *planes, expect: *busy}
    - {n: 4, m: 10, k: 16, tiling: {tile: {d1: 4}, cores: 2, buffers: 2}, expect: {stats: {cores_used: 2}}}
    - {n: 3, m: 37, k: 19, tiling: {tile: {d1: 5}, cores: 48}, expect: {stats: {cores_used: 24}}}

  # For cores_by_plane: however many tiles there are, no more cores work than the first axis is long.
  planes:
    - {n: 2, m: 8, k: 8, tiling: &tiles {tile: {d1: 4}, cores: 48}, expect: {stats: {cores_used: 2}}}
    - {n: 8, m: 16, k: 16, tiling: *tiles, expect: {stats: {cores_used: 8}}}
    - {n: 96, m: 16, k: 16, tiling: *tiles, expect: *busy}
    - {n: 53, m: 37, k: 19, tiling: *tiles, expect: *busy}
