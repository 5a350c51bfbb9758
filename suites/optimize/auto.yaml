# What the auto policy fuses that classic cannot. The byte counts are the least possible.
suite: st:optimize
kind: kernel
defaults:
  variants: [base, v35]
  expect: {kernels: 1}
cases:
  auto_long_chain:
    graph: |
      x: f32[4096]
      y = cos(log1p(exp(tanh(-sinh(atan(sin(x)))))))
      return y
    expect: {stats: {gm_read_bytes: 16384, gm_write_bytes: 16384}}

  auto_adam_step:
    graph: |
      g: f32[5000]
      w: f32[5000] = variable("hbm")
      m: f32[5000] = variable("hbm")
      v: f32[5000] = variable("rdma")
      m1 = 0.9 * m + 0.1 * g
      v1 = 0.999 * abs(v) + 0.001 * g * g
      w1 = w - 0.01 * m1 / (sqrt(v1) + 1e-8)
      assign(m, m1)
      assign(v, v1)
      assign(w, w1)
      return
    expect: {stats: {gm_read_bytes: 80000, gm_write_bytes: 60000}}

  auto_residual_layer_norm:
    graph: |
      x: f16[n, 256]
      r: f16[n, 256]
      scale: f16[256]
      bias: f16[256]
      t = x + r
      y = layer_norm(t, scale, bias)
      return t, y
    sizes: [{n: 301}]

  auto_embedding_with_a_constant:
    graph: |
      table: f32[100, 4]
      ids: i32[n]
      gain: f32[4] = [0.5, 1, 2, -4]
      y = gather(table, ids) * (gain * gain)
      return y
    sizes: [{n: 3000}]

  auto_attention_scores:
    graph: |
      q: f16[2, n, 32]
      k: f16[2, n, 32]
      y = softmax(matmul(q, transpose(k, [0, 2, 1]), dtype=f32) * 0.177)
      return y
    sizes: [{n: 45}]

  auto_each_product_keeps_its_epilogue:
    graph: |
      x: f32[n, 24]
      w1: f32[24, 40]
      w2: f32[40, 24]
      p = x @ w1
      h = relu(p)
      q = h @ w2
      y = q + x
      return y
    sizes: [{n: 70}]
    expect: {kernels: 2, groups: [[p, h], [q, y]]}
