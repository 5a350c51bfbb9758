suite: kernels
kind: kernel
cases:
  softmax:
    graph: |
      x: f32[n, d]
      y = softmax(x)
      return y
    implementation: {c: src/softmax.c, function: softmax, args: [x, y, n, d]}
    sizes: auto

  rms_norm:
    graph: |
      x: f16[n, d]
      gain: f16[d]
      wide = cast(x, f32)
      y = cast(wide * rsqrt(mean(wide * wide, axis=1, keepdims=True) + 1e-6) * cast(gain, f32), f16)
      return y
    implementation: {python: "rms_norm.py:rms_norm", arrays: torch}
    sizes: [{n: 1, d: 1}, {n: 5, d: 64}, {n: 3, d: 1000}]

  quantise:
    graph: |
      x: f32[n, d]
      scale = maximum(max(abs(x), axis=1, keepdims=True), 1e-6) / 127
      q = cast(round(x / scale), i8)
      return q, scale
    implementation: {run: python quantise.py}
    numerics: {base: relaxed, finite_only: true}
    sizes: [{n: 12, d: 70}]

coverage:
  include: [src, rms_norm.py, quantise.py]
