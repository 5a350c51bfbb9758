# The faults of other people's compilers that `kernels conform` finds. docs/kernels/faults.md shows each by itself.
known_faults:
  onnxruntime:
    "st:ops:sum-[iu]64": &through_doubles ReduceSum and ReduceProd take 64-bit integers through doubles
    "st:ops:prod-[iu]64": *through_doubles
    "st:ops:segment_sum-[iu]64": *through_doubles
    "st:ops:pow-i64": Pow takes 64-bit integers through doubles
    "st:ops:matmul-[iu]*-matmul_integers": &no_depth MatMul of unsigned integers raises an error if the inner size is 0
    "st:ops:matmul-[iu][136][624]": *no_depth
    "st:ops:matmul-i8": *no_depth
    "st:ops:matmul-[iu]4": &unwritten MatMulInteger and ConvInteger write no result if they have nothing to add up
    "st:ops:matmul-u8-matmul_mixed_integers": *unwritten
    "st:ops:conv2d-[iu]4": *unwritten
    "st:ops:conv2d-[iu]8-conv2d_into_i32": *unwritten
    "st:ops:resize-*f[13]*-resize_linear": Resize to a size of 0 raises an error
    "st:ops:max_pool2d-f32": MaxPool can give the lowest finite number for a window of -inf
  jax:
    "st:backend:*_reduce_*test_e2e_v2": &drops_nan max and min drop NaN at some shapes
    "st:backend:load_where_store_test_e2e_v2": *drops_nan
    "st:backend:load_where_x[23]_is_ubscalar_store_test_e2e_v2": *drops_nan
    "st:ops:max-f[36]*": *drops_nan
    "st:ops:min-*f*-*": *drops_nan
    "st:backend:erfcx_*": &erfcx erfcx is 0 in a band of arguments
    "st:ops:erfcx-bf16": *erfcx
    "st:ops:erfcx-f[36]?": *erfcx
    "*digamma[_-]*": digamma(0) is NaN
    "*atan2[_-]bf16*": &atan2 atan2 of subnormals is NaN, or has the wrong sign
    "st:ops:atan2-f[36]?": *atan2
    "st:ops:pow-[iu][36]*": &six_bits an integer power uses only six bits of its exponent
    "st:ops:pow-u16": *six_bits
    "st:ops:exp2-*16": &in_16_bits exp2, log2 and log10 round their constant to 16 bits
    "st:ops:log2-*16": *in_16_bits
    "st:ops:log10-bf16": *in_16_bits
    "st:ops:conv*-f4e2m1": &f4_products a product of float4_e2m1fn raises an internal error
    "st:ops:matmul-f4e2m1": *f4_products
    "st:ops:cast-f4e2m1": &f4_casts a cast of float4_e2m1fn's 6 to an integer gives that dtype's limit
    "st:ops:cast_to_[iu]4-f4e2m1": *f4_casts
  torch:
    "st:backend:mod_test_e2e_v2": &fmod fmod and remainder are NaN where the quotient overflows
    "st:ops:fmod-bf16": *fmod
    "st:ops:fmod-f[36]?": *fmod
    "st:ops:remainder-bf16": *fmod
    "st:ops:remainder-f[36]?": *fmod
    "st:ops:conv2d-*": a convolution of no channels has no filters either
    "st:ops:digamma-f64": digamma loses digits beside a pole
    "st:ops:conv_transpose[23]d-f16": a transposed convolution adds up in f16
  torch_compile:
    "st:backend:mod_test_e2e_v2": *fmod
    "st:backend:expm_test_e2e_v2": expm1 is computed as exp(x) - 1
    "st:backend:acosh_bf16_test_e2e_v2": acosh overflows
  "run:python run_openvino.py":
    "*mod_*test_e2e_v2": Mod rounds its quotient
    "abs_fma_*": &narrowed i64 and f64 are computed in 32 bits
    "compare_x2_tensor_int64_??_*": *narrowed
    hypot_float_test_e2e_v2: *narrowed
    add_exp_bf16_test_e2e_v2: &exp Exp of NaN is inf
    expm_test_e2e_v2: *exp
    log1p_bfloat16_test_e2e_v2: &truncates a Cast to bf16 that is not fused truncates
    "cos*_bf16_test_e2e_v2": *truncates
    "acos*_bf16_test_e2e_v2": *truncates
    "asin*_bf16_test_e2e_v2": *truncates
    "atan*_bf16_test_e2e_v2": *truncates
    load_lshift_store_test_e2e_v2: &shifts BitShift is computed in floats
    rshift_uint8_test_e2e_v2: *shifts
    compare_x2_tensor_test_e2e: &greater Greater and GreaterOrEqual are true for NaN
    load_compare_store_test_e2e_v2: *greater
    load_compare_cast_sum_store_test_e2e_v2: *greater
    load_compare_scalar_where_store_test_e2e_v2: *greater
    load_logical_not_store_test_e2e: &to_bool a Cast to bool is false for NaN and for the lowest i32
    int32_logical_not_test_e2e_v2: *to_bool
    float_logical_not_test_e2e_v2: *to_bool
    half_logical_not_test_e2e_v2: *to_bool
    logicalxor_float_test_e2e_v2: *to_bool
    load_where_store_test_e2e_v2: &lowest ReduceMax of -inf is the lowest finite number
    load_where_x3_is_ubscalar_store_test_e2e_v2: *lowest
    add_abs_int8_scalar_test_e2e_v2: Add saturates in 8 bits, which ONNX does not rule out
