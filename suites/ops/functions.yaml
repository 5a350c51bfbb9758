# Functions of one float. Those in one case have much the same domain, so that one input suits them all.
suite: st:codegen_core
kind: kernel
defaults:
  variants: [base, v35, host]
  tiling: {tile: {d0: 64}}
  sizes: [{n: 0}, {n: 1}, {n: 63}, {n: 64}, {n: 65}, {n: 1009}]
  matrix: {t: "${{ float_dtypes }}"}
cases:
  exp_exp2_expm1:
    graph: |
      x: ${{ t }}[n]
      y_exp = exp(x)
      y_exp2 = exp2(x)
      y_expm1 = expm1(x)
      return y_exp, y_exp2, y_expm1

  log_log2_log10_log1p:
    graph: |
      x: ${{ t }}[n]
      y_log = log(x)
      y_log2 = log2(x)
      y_log10 = log10(x)
      y_log1p = log1p(x)
      return y_log, y_log2, y_log10, y_log1p

  reciprocal_sqrt_rsqrt:
    graph: |
      x: ${{ t }}[n]
      y_reciprocal = reciprocal(x)
      y_sqrt = sqrt(x)
      y_rsqrt = rsqrt(x)
      return y_reciprocal, y_sqrt, y_rsqrt

  sin_cos_tan_atan:
    graph: |
      x: ${{ t }}[n]
      y_sin = sin(x)
      y_cos = cos(x)
      y_tan = tan(x)
      y_atan = atan(x)
      return y_sin, y_cos, y_tan, y_atan

  asin_acos_atanh:
    graph: |
      x: ${{ t }}[n]
      y_asin = asin(x)
      y_acos = acos(x)
      y_atanh = atanh(x)
      return y_asin, y_acos, y_atanh

  sinh_cosh_tanh_asinh:
    graph: |
      x: ${{ t }}[n]
      y_sinh = sinh(x)
      y_cosh = cosh(x)
      y_tanh = tanh(x)
      y_asinh = asinh(x)
      return y_sinh, y_cosh, y_tanh, y_asinh

  acosh:
    graph: |
      x: ${{ t }}[n]
      y_acosh = acosh(x)
      return y_acosh

  erf_erfc_erfcx:
    graph: |
      x: ${{ t }}[n]
      y_erf = erf(x)
      y_erfc = erfc(x)
      y_erfcx = erfcx(x)
      return y_erf, y_erfc, y_erfcx

  lgamma_digamma:
    graph: |
      x: ${{ t }}[n]
      y_lgamma = lgamma(x)
      y_digamma = digamma(x)
      return y_lgamma, y_digamma

  sigmoid_leaky_relu_gelu:
    graph: |
      x: ${{ t }}[n]
      y_sigmoid = sigmoid(x)
      y_leaky = leaky_relu(x)
      y_steep = leaky_relu(x, alpha=-1.7)
      y_gelu = gelu(x)
      y_gelu_tanh = gelu(x, approximate="tanh")
      return y_sigmoid, y_leaky, y_steep, y_gelu, y_gelu_tanh
