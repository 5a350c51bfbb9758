"""Reads a `.pdmodel` file, which holds a `Program` message, and gives its ops their form in Paddle 3.

In this format an op has inputs and outputs by name, called slots, and a variable may be assigned again.
"""

import collections
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from kernels.frontend.paddle.messages import dtype_name, message_class
from kernels.frontend.paddle.program import Operation, Program, Variable
from kernels.ir.errors import GraphError
from kernels.ir.graph import unique_name


class _Form(NamedTuple):
    """How an op becomes one of Paddle 3's, which is called `type`.

    `inputs` names the slot for each of that op's inputs. Of `A|B`, the first that is used counts. `renamed`
    maps old names of attributes to new ones.
    """

    type: str
    inputs: str = "X"
    output: str = "Out"
    renamed: Mapping[str, str] = {}


_LAYOUT = {"data_layout": "data_format"}
_AXES = "X AxesTensor|AxesTensorList"
_BOUNDS = "Input StartsTensor|StartsTensorList EndsTensor|EndsTensorList"
_ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "max": "maximum",
    "min": "minimum",
    "floordiv": "floor_divide",
}

# Any other op keeps its name, and goes from the slot X to the slot Out.
_FORMS: Mapping[str, _Form] = {
    **{f"elementwise_{old}": _Form(new, "X Y") for old, new in _ARITHMETIC.items()},
    "elementwise_pow": _Form("elementwise_pow", "X Y"),
    "sum": _Form("add_n"),
    "pow": _Form("pow", "X FactorTensor", renamed={"factor": "y"}),
    "scale": _Form("scale", "X ScaleTensor"),
    "clip": _Form("clip", "X Min Max"),
    "cast": _Form("cast", renamed={"out_dtype": "dtype"}),
    "dropout": _Form("dropout", "X Seed", renamed={"dropout_prob": "p", "dropout_implementation": "mode"}),
    "hard_sigmoid": _Form("hardsigmoid"),
    "hard_swish": _Form("hardswish"),
    "leaky_relu": _Form("leaky_relu", renamed={"alpha": "negative_slope"}),
    "mish": _Form("mish", renamed={"threshold": "lambda"}),
    "prelu": _Form("prelu", "X Alpha"),
    "mul": _Form("matmul_with_flatten", "X Y"),
    "matmul": _Form("matmul", "X Y", renamed={"transpose_X": "transpose_x", "transpose_Y": "transpose_y"}),
    "matmul_v2": _Form("matmul", "X Y", renamed={"trans_x": "transpose_x", "trans_y": "transpose_y"}),
    "lookup_table_v2": _Form("embedding", "Ids W"),
    **{
        name: _Form(name, "Input Filter", "Output")
        for name in ("conv2d", "conv3d", "depthwise_conv2d", "conv2d_transpose", "depthwise_conv2d_transpose")
    },
    **{
        name: _Form(name, renamed={"ksize": "kernel_size"})
        for name in ("pool2d", "pool3d", "max_pool2d_with_index")
    },
    "batch_norm": _Form("batch_norm", "X Mean Variance Scale Bias MomentumTensor", "Y", _LAYOUT),
    **{
        name: _Form(name, "X Scale Bias", "Y", _LAYOUT)
        for name in ("layer_norm", "group_norm", "instance_norm")
    },
    **{
        f"{name}_v2": _Form(name, "X OutSize SizeTensor Scale", renamed=_LAYOUT)
        for name in ("nearest_interp", "bilinear_interp")
    },
    **{
        f"reduce_{name}": _Form(name, renamed={"dim": "axis", "keep_dim": "keepdim", "out_dtype": "dtype"})
        for name in ("sum", "mean", "max", "min")
    },
    "mean": _Form("mean_all"),
    "arg_max": _Form("argmax"),
    "reshape2": _Form("reshape", "X ShapeTensor|Shape"),
    "flatten_contiguous_range": _Form("flatten"),
    "squeeze2": _Form("squeeze", renamed={"axes": "axis"}),
    "unsqueeze2": _Form("unsqueeze", _AXES, renamed={"axes": "axis"}),
    "transpose2": _Form("transpose", renamed={"axis": "perm"}),
    "concat": _Form("concat", "X AxisTensor"),
    "stack": _Form("stack", output="Y"),
    "split": _Form("split", "X SectionsTensorList AxisTensor"),
    "slice": _Form("slice", _BOUNDS),
    "strided_slice": _Form("strided_slice", f"{_BOUNDS} StridesTensor|StridesTensorList"),
    "expand_v2": _Form("expand", "X Shape|expand_shapes_tensor"),
    "brelu": _Form("hardtanh"),
    "pad3d": _Form("pad3d", "X Paddings", renamed={"value": "pad_value"}),
    "shape": _Form("shape", "Input"),
    "fill_constant": _Form("full_with_tensor", "ValueTensor ShapeTensor|ShapeTensorList"),
}

# These share a name with an op of Paddle 3, and mean something else.
_OUTDATED = (
    "expand",
    "flatten",
    "nearest_interp",
    "bilinear_interp",
    "reshape",
    "squeeze",
    "unsqueeze",
    "transpose",
)

# Paddle's optimiser sets these, to fold a neighbouring op into this one.
_FUSIONS = (
    "fuse_activation",
    "fuse_relu",
    "fuse_brelu",
    "fuse_with_relu",
    "fuse_relu_before_depthwise_conv",
    "fuse_residual_connection",
    "enable_int8",
)


def read_program_desc(content: bytes) -> Program:
    """Return the program in a `.pdmodel` file."""
    try:
        return _read_block(message_class("Program").FromString(content).blocks[0])
    except (DecodeError, LookupError, ValueError, TypeError):
        raise GraphError(
            "it is not a whole Paddle program. Give the .pdmodel file that paddle.jit.save wrote"
        ) from None


def _read_block(block: Any) -> Program:
    variables = {
        each.name: Variable(
            each.name, dtype_name(each.type.dense.tensor.dtype), tuple(each.type.dense.tensor.shape)
        )
        for each in block.variables
        if each.type.HasField("dense")
    }
    parameters = [
        variables[each.name] for each in block.variables if each.persistable and each.name in variables
    ]
    feeds, fetches, operations = {}, {}, []
    for op in block.operations:
        if op.type == "feed":
            feeds[_attributes(op)["col"]] = variables[op.outputs[0].variables[0]]
        elif op.type == "fetch":
            fetches[_attributes(op)["col"]] = op.inputs[0].variables[0]
        else:
            operations.append(_operation(op))
    inputs, outputs = [feeds[n] for n in sorted(feeds)], [fetches[n] for n in sorted(fetches)]
    return _assigning_once(Program(inputs, parameters, operations, outputs))


def _operation(op: Any) -> Operation:
    form = _FORMS.get(op.type, _Form(op.type))
    slots, results = (
        {each.name: list(each.variables) for each in given if each.variables}
        for given in (op.inputs, op.outputs)
    )
    inputs = [
        next((slots.pop(name) for name in choices.split("|") if name in slots), [])
        for choices in form.inputs.split()
    ]
    attributes = {form.renamed.get(name, name): value for name, value in _attributes(op).items()}
    if isinstance(code := attributes.get("dtype"), int):
        attributes["dtype"] = dtype_name(code) if code >= 0 else None
    if text := attributes.get("str_value"):
        # `value` is rounded to a 32-bit float.
        attributes["value"] = int(text) if text.lstrip("-").isdigit() else float(text)
    lacking = [f"its input {name}" for name in slots]
    lacking += [f"its attribute {name}" for name in _FUSIONS if attributes.get(name)]
    lacking += [
        f"a variable as its attribute {each.name}"
        for each in op.attributes
        if each.variable or each.variables
    ]
    if op.type in _OUTDATED:
        lacking = [f"Paddle 1's op {op.type}"]
    outputs = results.pop(form.output, [])
    others = [name for names in results.values() for name in names]
    return Operation(
        form.type,
        [*inputs, *slots.values()],
        attributes,
        outputs,
        others,
        f"{lacking[0]} is not supported" if lacking else "",
    )


def _attributes(op: Any) -> dict[str, Any]:
    """Return an op's attributes. Each has one field besides its name, unless it is an empty list."""
    return {each.name: _value(each) for each in op.attributes}


def _value(message: Any) -> Any:
    for field, value in message.ListFields():
        if field.name == "scalar":
            return _value(value)
        if field.name == "scalars":
            return list(map(_value, value))
        if field.name != "name":
            return value if isinstance(value, str | int | float) else list(value)
    return []


def _assigning_once(program: Program) -> Program:
    """Rename variables that are assigned again. The last value keeps the name, unless an input has it."""
    given = {each.name for each in (*program.inputs, *program.parameters)}
    remaining = collections.Counter(name for op in program.operations for name in op.outputs)
    taken, current, operations = {*given, *remaining}, dict[str, str](), []

    def latest(names: Sequence[str]) -> list[str]:
        return [current.get(name, name) for name in names]

    for op in program.operations:
        inputs = list(map(latest, op.inputs))
        for name in op.outputs:
            remaining[name] -= 1
            current[name] = unique_name(name, taken) if remaining[name] or name in given else name
            taken.add(current[name])
        # Batch normalisation lists its stored statistics as outputs, since training updates them.
        others = [name for name in op.other_outputs if name not in taken]
        operations.append(Operation(op.type, inputs, op.attributes, latest(op.outputs), others, op.refusal))
    return Program(program.inputs, program.parameters, operations, latest(program.outputs))
