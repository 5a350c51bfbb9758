# The classic policy where a value has several uses.
suite: st:optimize
kind: kernel
defaults:
  variants: [base, v35]
  fusion: classic
cases:
  multi_out_with_linear_input:
    graph: |
      x: f32[1, 3, 3, 4]
      w1: f32[4, 4]
      w2: f32[4, 4]
      e0 = sin(x)
      m = atan(e0)
      a1 = sinh(m)
      b1 = cos(m)
      oa = a1 @ w1
      ob = b1 @ w2
      j = oa + ob
      return j
    expect:
      kernels: 5
      groups:
        - {members: [e0, m, a1], inputs: [x], outputs: [m, a1]}
        - [b1]
        - [oa]
        - [ob]
        - [j]

  multi_out:
    graph: |
      x: f32[1, 3, 3, 4]
      w1: f32[4, 4]
      w2: f32[4, 4]
      m = atan(x)
      a1 = sinh(m)
      b1 = cos(m)
      oa = a1 @ w1
      ob = b1 @ w2
      j = oa + ob
      return j
    expect:
      kernels: 5
      groups:
        - {members: [m, a1], inputs: [x], outputs: [m, a1]}
        - [b1]
        - [oa]
        - [ob]
        - [j]

  # m is not on either group's first link, so it joins neither.
  multi_use:
    graph: |
      x: f32[1, 3, 3, 4]
      w1: f32[3, 3, 3, 3]
      w2: f32[3, 3, 3, 3]
      m = asinh(x)
      a1 = sin(m)
      a2 = atan(a1)
      a3 = sinh(a2)
      a4 = neg(a3)
      b1 = tanh(m)
      b2 = exp(b1)
      b3 = log1p(b2)
      ca = conv2d(a4, w1, padding=1)
      cb = conv2d(b3, w2, padding=1)
      j = ca + cb
      return j
    expect:
      kernels: 5
      groups:
        - [m]
        - {members: [a1, a2, a3, a4], inputs: [m], outputs: [a4]}
        - {members: [b1, b2, b3], inputs: [m], outputs: [b3]}
        - [cb]
        - {members: [ca, j], inputs: [a4, w1, cb], outputs: [j]}
