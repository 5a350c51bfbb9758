# The classic policy on chains: at most four elementwise ops to a group, counted from the end.
suite: st:optimize
kind: kernel
defaults:
  variants: [base, v35]
  fusion: classic
cases:
  layer_1:
    graph: |
      x: f32[1, 3, 3, 4]
      e1 = sin(x)
      return e1
    expect:
      kernels: 1
      groups:
        - [e1]

  layer_2:
    graph: |
      x: f32[1, 3, 3, 4]
      e1 = sin(x)
      e2 = atan(e1)
      return e2
    expect:
      kernels: 1
      groups:
        - {members: [e1, e2], inputs: [x], outputs: [e2]}

  layer_4:
    graph: |
      x: f32[1, 3, 3, 4]
      e1 = sin(x)
      e2 = atan(e1)
      e3 = sinh(e2)
      e4 = neg(e3)
      return e4
    expect:
      kernels: 1
      groups:
        - {members: [e1, e2, e3, e4], inputs: [x], outputs: [e4]}

  layer_6:
    graph: |
      x: f32[1, 3, 3, 4]
      e1 = sin(x)
      e2 = atan(e1)
      e3 = sinh(e2)
      e4 = neg(e3)
      e5 = tanh(e4)
      e6 = exp(e5)
      return e6
    expect:
      kernels: 2
      groups:
        - {members: [e1, e2], inputs: [x], outputs: [e2]}
        - {members: [e3, e4, e5, e6], inputs: [e2], outputs: [e6]}

  layer_8:
    graph: |
      x: f32[1, 3, 3, 4]
      e1 = sin(x)
      e2 = atan(e1)
      e3 = sinh(e2)
      e4 = neg(e3)
      e5 = tanh(e4)
      e6 = exp(e5)
      e7 = log1p(e6)
      e8 = cos(e7)
      return e8
    expect:
      kernels: 2
      groups:
        - {members: [e1, e2, e3, e4], inputs: [x], outputs: [e4]}
        - {members: [e5, e6, e7, e8], inputs: [e4], outputs: [e8]}
