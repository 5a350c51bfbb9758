# Elementwise arithmetic. The last run has room for default data to make every edge value meet every other.
suite: st:codegen_core
kind: kernel
defaults:
  variants: [base, v35, host]
  tiling: {tile: {d0: 64}}
  sizes: [{n: 0}, {n: 1}, {n: 63}, {n: 64}, {n: 65}, {n: 10007}]
cases:
  neg_sign_floor_ceil_round_trunc_relu_relu6:
    matrix: {t: "${{ number_dtypes }}"}
    graph: |
      x: ${{ t }}[n]
      y_neg = neg(x)
      y_sign = sign(x)
      y_floor = floor(x)
      y_ceil = ceil(x)
      y_round = round(x)
      y_trunc = trunc(x)
      y_relu = relu(x)
      y_relu6 = relu6(x)
      return y_neg, y_sign, y_floor, y_ceil, y_round, y_trunc, y_relu, y_relu6

  abs_copy_add_mul_maximum_minimum:
    matrix: {t: "${{ all_dtypes }}"}
    graph: |
      a: ${{ t }}[n]
      b: ${{ t }}[n]
      y_abs = abs(a)
      y_copy = copy(a)
      y_add = add(a, b)
      y_mul = mul(a, b)
      y_maximum = maximum(a, b)
      y_minimum = minimum(a, b)
      return y_abs, y_copy, y_add, y_mul, y_maximum, y_minimum

  sub_div_floor_div_remainder_fmod:
    matrix: {t: "${{ number_dtypes }}"}
    graph: |
      a: ${{ t }}[n]
      b: ${{ t }}[n]
      y_sub = sub(a, b)
      y_div = div(a, b)
      y_floor_div = floor_div(a, b)
      y_remainder = remainder(a, b)
      y_fmod = fmod(a, b)
      return y_sub, y_div, y_floor_div, y_remainder, y_fmod

  pow:
    matrix: {t: "${{ number_dtypes }}"}
    graph: |
      a: ${{ t }}[n]
      b: ${{ t }}[n]
      y_pow = pow(a, b)
      return y_pow

  hypot_copysign_atan2_axpy:
    matrix: {t: "${{ float_dtypes }}"}
    graph: |
      a: ${{ t }}[n]
      b: ${{ t }}[n]
      y_hypot = hypot(a, b)
      y_copysign = copysign(a, b)
      y_atan2 = atan2(a, b)
      y_axpy = axpy(a, b)
      y_scaled = axpy(a, b, alpha=-0.3)
      return y_hypot, y_copysign, y_atan2, y_axpy, y_scaled

  # Three operands need more room.
  fma:
    matrix: {t: "${{ float_dtypes }}"}
    graph: |
      a: ${{ t }}[n]
      b: ${{ t }}[n]
      c: ${{ t }}[n]
      y_fma = fma(a, b, c)
      return y_fma
    sizes: &triples [{n: 0}, {n: 1}, {n: 63}, {n: 64}, {n: 65}, {n: 200003}]

  clip_where:
    matrix: {t: "${{ all_dtypes }}"}
    graph: |
      a: ${{ t }}[n]
      b: ${{ t }}[n]
      c: ${{ t }}[n]
      mask: bool[n]
      y_clip = clip(a, b, c)
      y_where = where(a, b, c)
      y_masked = where(mask, b, c)
      return y_clip, y_where, y_masked
    sizes: *triples

  cast:
    matrix: {t: "${{ movable_dtypes }}"}
    graph: |
      x: ${{ t }}[n]
      y_bool = cast(x, bool)
      y_i8 = cast(x, i8)
      y_i16 = cast(x, i16)
      y_i32 = cast(x, i32)
      y_i64 = cast(x, i64)
      y_u8 = cast(x, u8)
      y_u16 = cast(x, u16)
      y_u32 = cast(x, u32)
      y_u64 = cast(x, u64)
      y_f16 = cast(x, f16)
      y_bf16 = cast(x, bf16)
      y_f32 = cast(x, f32)
      y_f64 = cast(x, f64)
      y_f8e4m3 = cast(x, f8e4m3)
      y_f8e5m2 = cast(x, f8e5m2)
      y_f4e2m1 = cast(x, f4e2m1)
      y_i4 = cast(x, i4)
      y_u4 = cast(x, u4)
      return (y_bool, y_i8, y_i16, y_i32, y_i64, y_u8, y_u16, y_u32, y_u64, y_f16, y_bf16, y_f32, y_f64,
              y_f8e4m3, y_f8e5m2, y_f4e2m1, y_i4, y_u4)
