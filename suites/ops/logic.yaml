# Tests, truths and bits. The last run has room for default data to make every edge value meet every other.
suite: st:codegen_core
kind: kernel
defaults:
  variants: [base, v35, host]
  tiling: {tile: {d0: 64}}
  sizes: [{n: 0}, {n: 1}, {n: 63}, {n: 64}, {n: 65}, {n: 10007}]
cases:
  eq_ne_lt_le_gt_ge:
    matrix: {t: "${{ all_dtypes }}"}
    graph: |
      a: ${{ t }}[n]
      b: ${{ t }}[n]
      y_eq = eq(a, b)
      y_ne = ne(a, b)
      y_lt = lt(a, b)
      y_le = le(a, b)
      y_gt = gt(a, b)
      y_ge = ge(a, b)
      return y_eq, y_ne, y_lt, y_le, y_gt, y_ge

  isnan_isinf_isfinite_signbit:
    matrix: {t: "${{ number_dtypes }}"}
    graph: |
      x: ${{ t }}[n]
      y_isnan = isnan(x)
      y_isinf = isinf(x)
      y_isfinite = isfinite(x)
      y_signbit = signbit(x)
      return y_isnan, y_isinf, y_isfinite, y_signbit

  # A truth need not have the dtype of the op's other operands.
  logical_and_or_xor_not_where:
    matrix: {t: "${{ all_dtypes }}"}
    graph: |
      a: ${{ t }}[n]
      b: ${{ t }}[n]
      other: f32[n]
      y_logical_and = logical_and(a, b)
      y_logical_or = logical_or(a, b)
      y_logical_xor = logical_xor(a, b)
      y_logical_not = logical_not(a)
      y_mixed = logical_xor(a, other)
      y_chosen = where(a, other, 7)
      return y_logical_and, y_logical_or, y_logical_xor, y_logical_not, y_mixed, y_chosen

  bitwise_and_or_xor_not:
    matrix: {t: "${{ bit_dtypes }}"}
    graph: |
      a: ${{ t }}[n]
      b: ${{ t }}[n]
      y_bitwise_and = bitwise_and(a, b)
      y_bitwise_or = bitwise_or(a, b)
      y_bitwise_xor = bitwise_xor(a, b)
      y_bitwise_not = bitwise_not(a)
      return y_bitwise_and, y_bitwise_or, y_bitwise_xor, y_bitwise_not

  shift_left:
    matrix: {t: "${{ integer_dtypes }}"}
    graph: |
      x: ${{ t }}[n]
      by_i8: i8[n]
      by_i16: i16[n]
      by_i32: i32[n]
      by_i64: i64[n]
      by_u8: u8[n]
      by_u16: u16[n]
      by_u32: u32[n]
      by_u64: u64[n]
      y_i8 = x << by_i8
      y_i16 = x << by_i16
      y_i32 = x << by_i32
      y_i64 = x << by_i64
      y_u8 = x << by_u8
      y_u16 = x << by_u16
      y_u32 = x << by_u32
      y_u64 = x << by_u64
      return y_i8, y_i16, y_i32, y_i64, y_u8, y_u16, y_u32, y_u64

  shift_right:
    matrix: {t: "${{ integer_dtypes }}"}
    graph: |
      x: ${{ t }}[n]
      by_i8: i8[n]
      by_i16: i16[n]
      by_i32: i32[n]
      by_i64: i64[n]
      by_u8: u8[n]
      by_u16: u16[n]
      by_u32: u32[n]
      by_u64: u64[n]
      y_i8 = x >> by_i8
      y_i16 = x >> by_i16
      y_i32 = x >> by_i32
      y_i64 = x >> by_i64
      y_u8 = x >> by_u8
      y_u16 = x >> by_u16
      y_u32 = x >> by_u32
      y_u64 = x >> by_u64
      return y_i8, y_i16, y_i32, y_i64, y_u8, y_u16, y_u32, y_u64
