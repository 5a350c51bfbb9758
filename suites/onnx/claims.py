"""Which of ONNX's node tests must pass. It is written apart from the importer, so that a lost op shows."""

import re

from onnx import TensorProto

OPS = frozenset(
    """
    Abs Neg Sign Reciprocal Sqrt Exp Expm1 Log Log1p Erf Floor Ceil Round IsNaN IsInf
    Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Add Sub Mul Div Pow Mod Max Min Sum Mean
    Equal Less LessOrEqual Greater GreaterOrEqual And Or Xor Not
    BitShift BitwiseAnd BitwiseOr BitwiseXor BitwiseNot
    Relu LeakyRelu PRelu ThresholdedRelu Elu Selu Celu Gelu Sigmoid HardSigmoid HardSwish Swish Mish
    Softplus Softsign Shrink Softmax LogSoftmax Hardmax LayerNormalization BatchNormalization LRN Dropout
    Where Cast CastLike Clip Identity Constant ConstantOfShape Shape Size Range
    Expand Reshape Flatten Squeeze Unsqueeze Transpose Concat Split Slice Pad Tile Gather
    ReduceSum ReduceProd ReduceMean ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum
    ReduceLogSumExp ArgMax ArgMin MatMul Gemm Conv
    MaxPool AveragePool LpPool GlobalMaxPool GlobalAveragePool GlobalLpPool ConvTranspose Resize Upsample
    GatherElements GatherND Scatter ScatterElements ScatterND TensorScatter OneHot Trilu EyeLike
    ReverseSequence CumSum CumProd TopK Einsum BitCast InstanceNormalization LpNormalization If
    NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss QuantizeLinear DequantizeLinear DynamicQuantizeLinear
    MatMulInteger ConvInteger QLinearMatMul QLinearConv
    """.split()  # noqa: SIM905
)
DTYPES = frozenset(
    """
    BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 BFLOAT16 FLOAT DOUBLE
    FLOAT8E4M3FN FLOAT8E5M2 FLOAT4E2M1 INT4 UINT4
    """.split()  # noqa: SIM905
)

# Modes that we do not claim, by what the refusal says, with the tests that use them.
_MODES = {
    "training mode": re.compile(r"test_batchnorm_.*_training_mode|test_training_dropout(_default)?(_mask)?"),
    "reduction=": re.compile(r"test_scatter(_elements|nd)_(mean(_integer)?|with_reduction_mul|multiply)"),
    # An empty input takes the branch of an If that has no Scan.
    "Scan": re.compile(r"test_(linear_attention|logcumsumexp)(?!.*(length_0|empty)).*"),
}

# These spell LogSoftmax out in ops that round away what their expected values keep.
WRONG_IN_ONNX = re.compile(r"test_logsoftmax_small_log_probability_.*_expanded(_ver18)?")

# These expect what neither onnxruntime nor PyTorch computes, and we follow those two.
COUNTS_OVERHANG = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
SUMS_SOFTMAX_IN_F16 = ("test_attention_4d_causal_fp16", "test_attention_4d_causal_fp16_expanded")


def lacking(case, spelt_out=None):
    """The ops, dtypes and modes in a test that we do not claim. A refusal must name one of them.

    `spelt_out` is the same test with the body that defines its op in the op's place.
    """
    graph = case.model.graph
    ops = {node.op_type for node in graph.node if node.op_type not in OPS or node.domain}
    if ops and spelt_out and not lacking(spelt_out):
        ops = set()
    types = [each.type for each in (*graph.input, *graph.output)]
    kinds = {each.WhichOneof("value").removesuffix("_type") for each in types} - {"tensor"}
    codes = {each.tensor_type.elem_type for each in types if each.HasField("tensor_type")}
    dtypes = set(map(TensorProto.DataType.Name, codes)) - DTYPES
    return ops | kinds | dtypes | {mode for mode, tests in _MODES.items() if tests.fullmatch(case.name)}
