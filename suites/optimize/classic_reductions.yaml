# The classic policy on reductions: up to three ops on either side.
suite: st:optimize
kind: kernel
defaults:
  variants: [base, v35]
  fusion: classic
cases:
  reduce:
    graph: |
      x: f32[1, 3, 3, 4]
      e1 = sin(x)
      e2 = atan(e1)
      r = sum(e2, axis=-1)
      return r
    expect:
      kernels: 1
      groups:
        - {members: [e1, e2, r], inputs: [x], outputs: [r]}

  segment:
    graph: |
      x: f32[1, 3, 3, 4]
      e1 = sin(x)
      e2 = atan(e1)
      g = segment_sum(e2, ids=[0, 1, 1, 0])
      return g
    expect:
      kernels: 1
      groups:
        - {members: [e1, e2, g], inputs: [x], outputs: [g]}

  eltwise_1_before_3_after:
    graph: |
      x: f32[1, 3, 3, 4]
      e1 = sin(x)
      g = segment_sum(e1, ids=[0, 1, 1, 0])
      t1 = tanh(g)
      t2 = exp(t1)
      t3 = log1p(t2)
      return t3
    expect:
      kernels: 1
      groups:
        - {members: [e1, g, t1, t2, t3], inputs: [x], outputs: [t3]}

  eltwise_2_before_3_after:
    graph: |
      x: f32[1, 3, 3, 4]
      e1 = sin(x)
      e2 = atan(e1)
      g = segment_sum(e2, ids=[0, 1, 1, 0])
      t1 = tanh(g)
      t2 = exp(t1)
      t3 = log1p(t2)
      return t3
    expect:
      kernels: 1
      groups:
        - {members: [e1, e2, g, t1, t2, t3], inputs: [x], outputs: [t3]}

  eltwise_3_before_3_after:
    graph: |
      x: f32[1, 3, 3, 4]
      e1 = sin(x)
      e2 = atan(e1)
      e3 = sinh(e2)
      g = segment_sum(e3, ids=[0, 1, 1, 0])
      t1 = tanh(g)
      t2 = exp(t1)
      t3 = log1p(t2)
      return t3
    expect:
      kernels: 1
      groups:
        - {members: [e1, e2, e3, g, t1, t2, t3], inputs: [x], outputs: [t3]}
