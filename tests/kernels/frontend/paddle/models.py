"""Writes small Paddle models in both formats, for tests that have no Paddle."""

import json
import struct

import numpy as np

from kernels.frontend.paddle.messages import message_class


def save_parameters(path, parameters):
    with path.with_suffix(".pdiparams").open("wb") as file:
        for _, array in sorted(parameters.items()):
            description = message_class("Tensor")(dtype=5, shape=array.shape).SerializeToString()
            file.write(struct.pack("<IQIi", 0, 0, 0, len(description)) + description + array.tobytes())
    return path


def save_json(path, shape, ops, **parameters):
    """Each op is a type, the names of its inputs, and its attributes. `_` is the result before it."""
    numbers, entries = {"-": 0}, []

    def result(name, shape=()):
        numbers[name] = len(entries) + 1
        return {"%": numbers[name], "TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, list(shape)]}}

    def add(kind, inputs, attributes, name="_", shape=()):
        given = [{"N": key, "AT": {"#": "", "D": value}} for key, value in attributes.items()]
        read = [{"%": numbers[each]} for each in inputs.split()]
        entries.append({"#": f"1.{kind}", "A": given, "I": read, "O": [result(name, shape)]})

    for name, array in parameters.items():
        entries.append({"#": "p", "A": [0, 1, 1, name], "O": result(name, array.shape)})
    add("data", "", {"name": "x"}, "x", shape)
    for op in [*ops, ("fetch", "_", {"name": "y", "col": 0})]:
        add(*op)
    program = {"regions": [{"blocks": [{"ops": entries}]}]}
    path.write_text(json.dumps({"base_code": {"magic": "pir"}, "program": program}))
    return save_parameters(path, parameters)


def save_pdmodel(path, shape, ops, **parameters):
    """Each op is a type, its slots for inputs and for outputs, and its attributes. The output is `y`."""
    program = message_class("Program")()
    block = program.blocks.add()
    for name, own in {"x": shape, **{name: array.shape for name, array in parameters.items()}}.items():
        block.variables.add(
            name=name, persistable=name != "x", type={"dense": {"tensor": {"dtype": 5, "shape": own}}}
        )
    for kind, inputs, outputs, attributes in [
        ("feed", {}, {"Out": "x"}, {"col": 0}),
        *ops,
        ("fetch", {"X": "y"}, {}, {"col": 0}),
    ]:
        op = block.operations.add(type=kind)
        for slots, given in ((op.inputs, inputs), (op.outputs, outputs)):
            for slot, names in given.items():
                slots.add(name=slot, variables=names.split())
        for name, value in attributes.items():
            op.attributes.add(
                name=name, **{{list: "ints", str: "string"}.get(type(value), type(value).__name__): value}
            )
    path.write_bytes(program.SerializeToString())
    return save_parameters(path, parameters)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
