"""`kernels.load_paddle`: translates a model op by op, by calling each one's converter."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from kernels.frontend.importing.emitter import Emitter
from kernels.frontend.importing.errors import Refusals, advising_shapes, error_context
from kernels.frontend.importing.graph_builder import GraphBuilder
from kernels.frontend.importing.inputs import Symbols, check_input_names, fit_extents
from kernels.frontend.importing.tensors import Tensor
from kernels.frontend.paddle.files import find_program_file, parameter_file, read_file
from kernels.frontend.paddle.node import Node
from kernels.frontend.paddle.ops import CONVERTERS
from kernels.frontend.paddle.parameters import read_parameters
from kernels.frontend.paddle.pir import read_pir
from kernels.frontend.paddle.program import Operation, Program, dtype_from_paddle
from kernels.frontend.paddle.program_desc import read_program_desc
from kernels.ir.errors import GraphError, UnsupportedError
from kernels.ir.graph import Graph

Shapes = Mapping[str, Sequence[int | str]]


def load_paddle(path: str | os.PathLike[str], shapes: Shapes | None = None) -> Graph:
    """Return the program for a Paddle inference model: a `.json` or `.pdmodel` file, with its `.pdiparams`.

    `path` may also be the prefix that the model was saved under, or a directory with one model. `shapes`
    gives inputs more specific shapes than the model declares.
    """
    with error_context(os.fspath(path)), advising_shapes("load_paddle(path, shapes={NAME: [...]})"):
        file = find_program_file(Path(path))
        program = (read_pir if file.suffix.lower() == ".json" else read_program_desc)(read_file(file))
        if not program.outputs:
            raise GraphError("it fetches nothing, so it is no inference model. Save one with paddle.jit.save")
        return _Importer(program).graph(file, {} if shapes is None else shapes)


class _Importer:
    """The state of one import. `tensors` lacks all that depends on something that was refused."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.names = {each.name for each in (*program.inputs, *program.parameters)}
        self.names.update(name for op in program.operations for name in (*op.outputs, *op.other_outputs))
        self.emit = Emitter(GraphBuilder(self.names))
        self.tensors: dict[str, Tensor] = {}
        self.refusals = Refusals()

    def graph(self, file: Path, shapes: Shapes) -> Graph:
        program, symbols = self.program, Symbols([])
        check_input_names("shapes", shapes, [each.name for each in program.inputs])
        for each in program.inputs:
            with self.refusals.noting(), error_context(f"input '{each.name}'"):
                extents = fit_extents(
                    [size if size >= 0 else "" for size in each.shape], shapes.get(each.name)
                )
                self.define(each.name, symbols.input(each.name, dtype_from_paddle(each.dtype), extents))
        for name, tensor in read_parameters(parameter_file(file), program.parameters).items():
            self.define(name, tensor)
        needed = set(program.outputs)
        for op in reversed(program.operations):
            if not needed.isdisjoint([*op.outputs, *op.other_outputs]):
                needed.update(op.reads)
        for op in program.operations:
            results = [*op.outputs, *op.other_outputs]
            # An op with no results, such as a loop in a `.pdmodel`, may change anything.
            matters = not results or not needed.isdisjoint(results)
            with (
                self.refusals.noting(matters),
                error_context(f"{op.type} op '{results[0] if results else ''}'"),
            ):
                self.translate(op)
                if wanted := needed.intersection(op.other_outputs):
                    raise UnsupportedError(f"only its first result is supported, not {min(wanted)}")
        self.refusals.raise_any()
        if missing := [name for name in program.outputs if name not in self.tensors]:
            raise GraphError(f"nothing makes the output '{missing[0]}'")
        return self.emit.builder.graph(file.stem, program.outputs)

    def define(self, name: str, tensor: Tensor, start: int | None = None) -> None:
        if name in self.tensors:
            raise GraphError(f"the name '{name}' is given twice")
        self.tensors[name] = self.emit.name(tensor, name, start)

    def translate(self, op: Operation) -> None:
        """Translate an op and name its results, unless it reads what was refused."""
        if op.type not in CONVERTERS or op.refusal:
            raise UnsupportedError(
                op.refusal if op.type in CONVERTERS else f"the op {op.type} is not supported"
            )
        if unknown := [name for name in op.reads if name not in self.names]:
            raise GraphError(f"nothing makes '{unknown[0]}'")
        if any(name not in self.tensors for name in op.reads):
            return
        builder = self.emit.builder
        builder.name_prefix, start = op.outputs[0] if op.outputs else op.type, len(builder.instructions)
        inputs = [[self.tensors[name] for name in names] for names in op.inputs]
        try:
            made = CONVERTERS[op.type](self.emit, Node(inputs, op.attributes, len(op.outputs)))
        except TypeError as error:
            # Neither format says which type an attribute must have.
            raise GraphError("an attribute has the wrong type. Save the model again") from error
        results = [made] if isinstance(made, Tensor) else made
        if len(results) != len(op.outputs):
            raise GraphError(f"it makes {len(results)} tensor(s), but has {len(op.outputs)} output(s)")
        for name, result in zip(op.outputs, results, strict=True):
            self.define(name, result, start)
