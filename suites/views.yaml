# Views of views, which fuse only where the compiler can prove where each element lies.
suite: st:codegen_core
kind: kernel
defaults:
  variants: [base, v35, host]
  expect: {kernels: 1}
cases:
  fixed_indices:
    graph: |
      x: i32[3, n, 4]
      t = -x
      y = t[0, :, 1] + 3 * t[-1, :, 0] + 5 * t[1, :, -4]
      return y
    sizes: [{n: 70}]

  reshape_splits_an_axis:
    graph: |
      x: i32[n, 24]
      y = transpose(reshape(-x, [n, 2, 3, 4]), [3, 1, 0, 2])
      return y
    sizes: [{n: 9}]

  reshape_joins_turned_axes:
    graph: |
      x: i32[2, 3, 4, 5]
      y = reshape(transpose(-x, [3, 1, 0, 2]), [15, 8])
      return y

  reshape_across_axes:
    graph: |
      x: i32[6, 4]
      y = transpose(reshape(transpose(-x), [6, 4]))
      return y
    expect: {kernels: 2}

  reshape_then_every_other:
    graph: |
      x: i32[6, 4]
      y = reshape(transpose(-x), [24])[::2]
      return y

  reshape_then_every_fifth:
    graph: |
      x: i32[6, 4]
      y = reshape(transpose(-x), [24])[::5]
      return y
    expect: {kernels: 2}

  reshape_then_a_part:
    graph: |
      x: i32[6, 4]
      y = reshape(transpose(-x), [24])[:10]
      return y
    expect: {kernels: 2}

  reshape_then_a_late_part:
    graph: |
      x: i32[6, 4]
      y = reshape(transpose(-x), [24])[3:9]
      return y
    expect: {kernels: 2}

  reshape_then_pad:
    graph: |
      x: i32[6, 4]
      y = pad(reshape(transpose(-x), [24]), [[0, 6]], value=9)
      return y
    expect: {kernels: 2}

  gather_through_views:
    graph: |
      x: i32[5, 12]
      row: i32[12]
      i: i32[n]
      y = gather(transpose(x + row)[::-2], i)
      z = gather(broadcast(row, [7, 12]) * x[None, 2], i, axis=1)
      return y, z
    sizes: [{n: 40}]
    expect: {kernels: 2}

  gather_by_one_index:
    graph: |
      x: i32[7]
      rows: i32[7, m]
      i: i8
      y = -gather(x, i)
      z = gather(rows, i) + y
      return y, z
    sizes: [{m: 33}]

  gather_of_padding:
    graph: |
      x: i32[5, 3]
      i: i32[n]
      y = pad(gather(pad(x, [[1, 1], [0, 0]], value=4), i), [[2, 0], [0, 1]], value=5)
      return y
    sizes: [{n: 30}]
    expect: {kernels: 3}

  concat_read_in_place:
    graph: |
      a: i32[n, 2]
      b: i32[n, 3]
      y = -concat([a, b, -a, b * b], axis=1)
      return y
    sizes: [{n: 20}]

  concat_of_one_piece:
    graph: |
      a: i32[n, 3]
      y = concat([-a], axis=1)
      return y
    sizes: [{n: 20}]

  # C rounds a quotient toward zero, and sizes round it down.
  sizes_that_go_negative_on_the_way:
    graph: |
      x: i64[n]
      y = x + arange(n, start=(n - 7) // 2)
      z = x + arange(n, start=min(n, 3), step=max(n, 3))
      return y, z
    sizes: [{n: 2}, {n: 4}, {n: 10}]

  returned_inputs:
    graph: |
      a: i32[n]
      b: i32[n]
      y = a - b
      return b, y, a
    sizes: [{n: 5}]

  concat_beside_an_output_of_another_shape:
    graph: |
      a: i32[n, 2]
      b: i32[n, 3]
      column = -a[:, :1]
      y = concat([a, b], axis=1) * column
      return column, y
    sizes: [{n: 20}]
