# Convolution and pooling in three dimensions, with dilation.
suite: st:codegen_core
kind: kernel
defaults:
  variants: [base, v35, host]
  tiling: {tile: {d2: 4, d4: 16}}
  sizes: [{n: 0, d: 3, w: 5}, {n: 1, d: 1, w: 1}, {n: 2, d: 3, w: 15}, {n: 2, d: 4, w: 16}, {n: 2, d: 5, w: 17}]
cases:
  conv_transpose3d:
    matrix: {t: "${{ factor_dtypes }}"}
    graph: |
      x: ${{ t }}[n, 2, d, 4, w]
      filters: ${{ t }}[2, 3, 2, 2, 3]
      y = conv_transpose3d(x, filters, padding=[[1, 0], 0, 2], dilation=[1, 1, 2])
      return y
    tiling: auto

  conv3d:
    matrix: {t: "${{ factor_dtypes }}"}
    graph: |
      x: ${{ t }}[n, 2, d, 4, w]
      filters: ${{ t }}[3, 2, 2, 2, 3]
      y = conv3d(x, filters, stride=[1, 2, 1], padding=[[1, 0], 0, 2], dilation=[1, 1, 2])
      return y

  max_pool3d:
    matrix: {t: "${{ number_dtypes }}"}
    graph: |
      x: ${{ t }}[n, 2, d, 4, w]
      y = max_pool3d(x, [2, 2, 3], stride=[1, 2, 1], padding=[[1, 0], 0, 2], dilation=[1, 1, 2])
      return y

  avg_pool3d:
    matrix: {t: "${{ float_dtypes }}"}
    graph: |
      x: ${{ t }}[n, 2, d, 4, w]
      y = avg_pool3d(x, [2, 2, 3], stride=[1, 2, 1], padding=[[1, 0], 0, 2], dilation=[1, 1, 2])
      return y
