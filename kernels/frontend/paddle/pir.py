"""Reads a program in Paddle 3's format, which is its intermediate representation (PIR) as JSON.

The ops are listed at `program.regions[0].blocks[0].ops`. Each has these keys:

    #   its type, after the number of its dialect, as in `1.matmul`. A parameter's is `p`
    A   its attributes, each with a name `N` and a value `AT`. A parameter's are a list that ends in its name
    I   its inputs, each the number `%` of a value. The number 0 is an input that is omitted
    O   its results, each with a number `%` and a type `TT`. A parameter has one, and no list
    OA  further attributes, with a value for each result

A value may be a list of tensors, which the op `combine` makes and the op `split` of dialect 0 takes apart.
Only inputs, parameters and outputs have names. Any other tensor is named after its op, as in `conv2d_0`.
"""

import collections
import json
from typing import Any

from kernels.frontend.paddle.program import Operation, Program, Variable
from kernels.ir.errors import GraphError
from kernels.ir.graph import unique_name

_DTYPE_NAMES = {"f": "float", "bf": "bfloat", "i": "int", "ui": "uint", "c": "complex"}


def read_pir(content: bytes) -> Program:
    """Return the program in a `.json` file."""
    try:
        document = json.loads(content)
        if document["base_code"]["magic"] != "pir":
            raise ValueError
        return _Reader(document["program"]["regions"][0]["blocks"][0]["ops"]).read()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise GraphError(
            "it is not a whole Paddle program. Give the .json file that paddle.jit.save wrote"
        ) from None


class _Reader:
    def __init__(self, ops: list[dict[str, Any]]) -> None:
        self._ops = ops
        # The names of each value's tensors, by its number.
        self._values: dict[int, list[str]] = {0: []}
        self._counts = collections.Counter[str]()
        self._taken = {op["A"][-1] if op["#"] == "p" else _attributes(op["A"]).get("name", "") for op in ops}

    def read(self) -> Program:
        inputs, parameters, operations, outputs = list[Variable](), list[Variable](), [], {}
        for op in self._ops:
            if op["#"] == "p":
                parameters.append(self._variable(op["A"][-1], op["O"]))
                continue
            attributes, read = _attributes(op["A"]), [self._values[each["%"]] for each in op["I"]]
            match op["#"]:
                case "1.data" | "1.feed":
                    is_stored = any(_attributes(op.get("OA", [])).get("persistable", []))
                    (parameters if is_stored else inputs).append(
                        self._variable(attributes["name"], op["O"][0])
                    )
                case "1.fetch":
                    outputs[attributes["col"]] = name = attributes["name"]
                    if read != [[name]]:
                        operations.append(Operation("assign", read, {}, [name]))
                case "0.combine":
                    self._values[op["O"][0]["%"]] = [name for names in read for name in names]
                case "0.split":
                    self._values |= {each["%"]: [name] for each, name in zip(op["O"], read[0], strict=True)}
                case "0.slice":
                    self._values[op["O"][0]["%"]] = [read[0][attributes["index"]]]
                case _:
                    # The form of an op that works in place ends in an underscore.
                    kind = op["#"].partition(".")[2].removesuffix("_")
                    first, *others = [self._name_result(kind, each) for each in op["O"]] or [[]]
                    operations.append(
                        Operation(kind, read, attributes, first, [name for names in others for name in names])
                    )
        return Program(inputs, parameters, operations, [outputs[column] for column in sorted(outputs)])

    def _variable(self, name: str, result: dict[str, Any]) -> Variable:
        self._values[result["%"]] = [name]
        element, shape = result["TT"]["D"][:2]
        short = element["#"].removeprefix("0.t_")
        letters = short.rstrip("0123456789")
        return Variable(
            name, _DTYPE_NAMES.get(letters, letters) + short[len(letters) :], tuple(map(int, shape))
        )

    def _name_result(self, kind: str, result: dict[str, Any]) -> list[str]:
        count = len(result["TT"]["D"]) if result["TT"]["#"] == "0.t_vec" else 1
        names = [unique_name(f"{kind}_{self._counts[kind] + n}", self._taken) for n in range(count)]
        self._counts[kind] += count
        self._taken.update(names)
        self._values[result["%"]] = names
        return names


def _attributes(entries: list[dict[str, Any]]) -> dict[str, Any]:
    return {entry["N"]: _value(entry["AT"]) for entry in entries}


def _value(attribute: dict[str, Any]) -> Any:
    if "VD" in attribute:
        # JSON has no numbers for NaN and the infinities.
        return float(attribute["VD"])
    if attribute["#"] == "0.a_array":
        return list(map(_value, attribute["D"]))
    return attribute["D"][1] if attribute["#"] == "1.a_scalar" else attribute.get("D")
