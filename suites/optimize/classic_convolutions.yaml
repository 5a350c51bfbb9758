# The classic policy on convolutions: one takes the ops after it, and never those before.
suite: st:optimize
kind: kernel
defaults:
  variants: [base, v35]
  fusion: classic
cases:
  layer_single_in_1:
    graph: |
      x: f32[1, 3, 3, 4]
      w: f32[3, 3, 3, 3]
      c = conv2d(x, w, padding=1)
      e1 = sin(c)
      return e1
    expect:
      kernels: 1
      groups:
        - {members: [c, e1], inputs: [x, w], outputs: [e1]}

  layer_single_in_2:
    graph: |
      x: f32[1, 3, 3, 4]
      w: f32[3, 3, 3, 3]
      c = conv2d(x, w, padding=1)
      e1 = sin(c)
      e2 = atan(e1)
      return e2
    expect:
      kernels: 1
      groups:
        - {members: [c, e1, e2], inputs: [x, w], outputs: [e2]}

  layer_single_in_3:
    graph: |
      x: f32[1, 3, 3, 4]
      w: f32[3, 3, 3, 3]
      c = conv2d(x, w, padding=1)
      e1 = sin(c)
      e2 = atan(e1)
      e3 = sinh(e2)
      return e3
    expect:
      kernels: 1
      groups:
        - {members: [c, e1, e2, e3], inputs: [x, w], outputs: [e3]}

  conv_1:
    graph: |
      x: f32[1, 3, 3, 4]
      w: f32[3, 3, 3, 3]
      e1 = sin(x)
      c = conv2d(e1, w, padding=1)
      return c
    expect:
      kernels: 2
      groups:
        - [e1]
        - [c]

  conv_8:
    graph: |
      x: f32[1, 3, 3, 4]
      w: f32[3, 3, 3, 3]
      e1 = sin(x)
      e2 = atan(e1)
      e3 = sinh(e2)
      e4 = neg(e3)
      e5 = tanh(e4)
      e6 = exp(e5)
      e7 = log1p(e6)
      e8 = cos(e7)
      c = conv2d(e8, w, padding=1)
      return c
    expect:
      kernels: 3
      groups:
        - {members: [e1, e2, e3, e4], inputs: [x], outputs: [e4]}
        - {members: [e5, e6, e7, e8], inputs: [e4], outputs: [e8]}
        - [c]

  multiple_in:
    graph: |
      x: f32[1, 3, 3, 4]
      w: f32[3, 3, 3, 3]
      s: f32[1, 3, 3, 4]
      c = conv2d(x, w, padding=1)
      j = c + s
      e1 = sin(j)
      return e1
    expect:
      kernels: 1
      groups:
        - {members: [c, j, e1], inputs: [x, w, s], outputs: [e1]}
