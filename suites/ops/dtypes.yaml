# The op matrix runs every op in every dtype that it takes, on both chips. Compiling is most of a case's cost,
# so related ops share one, which is named for them all: `doit 'st:codegen_core:*expm1*-bf16*'`.
# tests/kernels/codegen/test_op_matrix.py fails if the matrix falls behind the op table.
values:
  float_dtypes: [f16, bf16, f32, f64]
  integer_dtypes: [i8, i16, i32, i64, u8, u16, u32, u64]
  bit_dtypes: [bool, i8, i16, i32, i64, u8, u16, u32, u64]
  number_dtypes: [i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64]
  all_dtypes: [bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64]
  storage_dtypes: [f8e4m3, f8e5m2, f4e2m1, i4, u4]
  movable_dtypes: [bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, f8e4m3, f8e5m2, f4e2m1, i4, u4]
  factor_dtypes: [i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, f8e4m3, f8e5m2, f4e2m1, i4, u4]
