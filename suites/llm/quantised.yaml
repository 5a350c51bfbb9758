# Quantised products. WxAy has weights of x bits and activations of y.
suite: st:llm
kind: kernel
defaults:
  variants: [base, v35, host]
cases:
  w8a8:
    graph: |
      x: f16[tokens, d]
      weights: i8[d, out]
      weight_scales: f32[out]
      wide = cast(x, f32)
      scales = max(abs(wide), axis=-1, keepdims=True) / 127
      quantised = cast(round(wide / scales), i8)
      y = cast(cast(matmul(quantised, weights, dtype=i32), f32) * scales * weight_scales, f16)
      return y
    data: {weight_scales: {uniform: [0.001, 0.01]}}
    sizes: [{tokens: 9, d: 256, out: 40}]

  # Two weights to a byte, and a scale for each group of 32.
  w4a16:
    graph: |
      x: f16[tokens, 32 * groups]
      packed: u8[out, groups, 16]
      scales: f16[out, groups]
      weights = (cast(bitcast(packed, u4), f16) - 8) * scales[:, :, None]
      y = x @ transpose(reshape(weights, [out, 32 * groups]))
      return y
    sizes: [{tokens: 1, groups: 8, out: 48}, {tokens: 17, groups: 3, out: 5}]

  fp8_quantise:
    graph: |
      x: bf16[tokens, d]
      wide = cast(x, f32)
      scales = maximum(max(abs(wide), axis=-1, keepdims=True), 1e-10) / 448
      quantised = cast(clip(wide / scales, -448, 448), f8e4m3)
      return quantised, scales
    sizes: [{tokens: 7, d: 300}]

  fp8_scaled_product:
    graph: |
      a: f8e4m3[tokens, d]
      b: f8e4m3[out, d]
      a_scales: f32[tokens, 1]
      b_scales: f32[out]
      y = cast((a @ transpose(b)) * a_scales * b_scales, bf16)
      return y
    sizes: [{tokens: 9, d: 128, out: 33}]

  # Each block of 32 weights has a power of two for its scale, stored as an f32's exponent.
  mxfp4_product:
    graph: |
      x: bf16[tokens, 32 * blocks]
      weights: f4e2m1[out, blocks, 32]
      exponents: u8[out, blocks]
      scales = bitcast(cast(exponents, u32) << 23, f32)
      wide = cast(cast(weights, f32) * scales[:, :, None], bf16)
      y = x @ transpose(reshape(wide, [out, 32 * blocks]))
      return y
    data: {exponents: {uniform: [120, 130]}}
    sizes: [{tokens: 5, blocks: 4, out: 24}]
