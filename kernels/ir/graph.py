"""The graph data structure: typed values, and the list of instructions that compute them.

A graph is in static single assignment form: every value is an input or the result of exactly one instruction.
Graphs are immutable, so a pass returns a new one. The classes here check nothing; `IRBuilder` in `builder.py`
makes graphs that are well typed.
"""

from __future__ import annotations

import dataclasses
import os
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernels.ir.dtypes import DType, Number
from kernels.ir.errors import GraphError, suggestion
from kernels.ir.printer import graph_text, instruction_text, save_graph
from kernels.ir.sizes import Shape, Size

MAX_RANK = 8


@dataclass(frozen=True)
class Value:
    """A named tensor: an input, or the result of one instruction."""

    name: str
    dtype: DType
    shape: Shape

    def __hash__(self) -> int:
        return hash(self.name)


@dataclass(frozen=True, eq=False)
class Literal:
    """A scalar operand that is written in the instruction itself.

    A float literal keeps its number unrounded. The code that uses it rounds it to `dtype`, so that it is
    rounded only once.
    """

    number: Number
    dtype: DType
    shape: Shape = ()

    def __eq__(self, other: object) -> bool:
        # Compare the printed forms, so that NaN equals NaN and -0.0 differs from 0.0.
        return isinstance(other, Literal) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"{self.dtype}({self.number!r})"


Operand = Value | Literal


@dataclass(frozen=True)
class Condition:
    """A run-time check that `size` is not negative, with the message to raise if it is.

    A shape rule adds one when a requirement depends on symbols. `binding.check_sizes` evaluates it.
    """

    size: Size
    message: str


@dataclass(frozen=True)
class Instruction:
    """One application of an op to its operands.

    `attributes` are in the normal form that `shapes.py` describes. `line` is the line of the graph's text
    that the instruction came from, if any.
    """

    op: str
    operands: tuple[Operand, ...]
    attributes: Mapping[str, Any]
    result: Value
    conditions: tuple[Condition, ...] = field(default=(), compare=False)
    line: int | None = field(default=None, compare=False)

    def __hash__(self) -> int:
        return hash(self.result)

    def __str__(self) -> str:
        return instruction_text(self)

    @staticmethod
    def copy(source: Operand, result: Value) -> Instruction:
        """Return an instruction that copies `source` to `result`."""
        return Instruction("copy", (source,), {}, result)

    def replace_operands(self, replacements: Mapping[Operand, Operand]) -> Instruction:
        """Return this instruction with each operand that is in `replacements` replaced."""
        if replacements.keys().isdisjoint(self.operands):
            return self
        return dataclasses.replace(
            self, operands=tuple(replacements.get(each, each) for each in self.operands)
        )

    @property
    def reads(self) -> list[Value]:
        """The operands that are values, not literals."""
        return [operand for operand in self.operands if isinstance(operand, Value)]


@dataclass(frozen=True)
class Graph:
    """A whole program: its inputs, its instructions in execution order, and its outputs.

    Names are unique, and an instruction comes after those whose results it reads. `inputs` holds every value
    that no instruction computes. There are three kinds:

    - A constant has its elements, as bytes, under its name in `constants`.
    - A variable keeps its value from run to run. `variables` maps its name to its memory, "hbm" or "rdma",
      and `assignments` pairs it with the value that it takes at the end of a run.
    - Any other input is supplied by each run: see `run_inputs`.

    `unpruned` is the graph as it was before `pruned` removed dead code. An imported model has many named
    values that its outputs do not need, and this keeps them available to `with_outputs`.
    """

    inputs: tuple[Value, ...]
    instructions: tuple[Instruction, ...]
    outputs: tuple[Value, ...]
    name: str = field(default="graph", compare=False)
    constants: Mapping[str, bytes] = field(default_factory=dict, hash=False, repr=False)
    variables: Mapping[str, str] = field(default_factory=dict, hash=False)
    assignments: tuple[tuple[Value, Value], ...] = ()
    unpruned: Graph | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return graph_text(self)

    def __len__(self) -> int:
        return len(self.instructions)

    def __iter__(self) -> Iterator[Instruction]:
        return iter(self.instructions)

    def __getitem__(self, position: int) -> Instruction:
        return self.instructions[position]

    @property
    def values(self) -> tuple[Value, ...]:
        """All the values: the inputs, followed by the result of each instruction."""
        return (*self.inputs, *(instruction.result for instruction in self))

    @property
    def run_inputs(self) -> tuple[Value, ...]:
        """The inputs that each run must supply: those that are neither constants nor variables."""
        return tuple(
            each
            for each in self.inputs
            if each.name not in self.constants and each.name not in self.variables
        )

    @property
    def roots(self) -> tuple[Value, ...]:
        """The values that a run must compute: the outputs, and the values assigned to variables."""
        return tuple(dict.fromkeys([*self.outputs, *(value for _, value in self.assignments)]))

    def with_outputs(self, names: Iterable[str]) -> Graph:
        """Return this program with the named values as its outputs.

        A value that was removed as dead code is recovered from `unpruned`.
        """
        values = {value.name: value for value in self.values}
        names, outputs = dict.fromkeys(names), []
        if self.unpruned is not None and not names.keys() <= values.keys():
            return self.unpruned.with_outputs(names).pruned()
        for name in names:
            if name not in values:
                raise GraphError(
                    f"cannot fetch '{name}': the program has no such value.{suggestion(name, values)}"
                )
            outputs.append(values[name])
        if not outputs and not self.assignments:
            raise GraphError("the program has no outputs; name one, or assign a variable")
        return dataclasses.replace(self, outputs=tuple(outputs))

    def pruned(self) -> Graph:
        """Return this program without the instructions and constants that no root depends on.

        Other inputs stay even if they are unused, so that a run takes the same arguments.
        """
        live = self.live_instructions()
        read = {*self.roots, *(value for instruction in live for value in instruction.reads)}
        inputs = tuple(value for value in self.inputs if value in read or value.name not in self.constants)
        constants = {each.name: self.constants[each.name] for each in inputs if each.name in self.constants}
        if len(live) == len(self) and len(inputs) == len(self.inputs):
            return self
        whole = self if self.unpruned is None else self.unpruned
        return dataclasses.replace(
            self, inputs=inputs, instructions=tuple(live), constants=constants, unpruned=whole
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the graph's text to `path`, and the side files of its large constants beside it."""
        save_graph(self, Path(path))

    @property
    def symbols(self) -> tuple[str, ...]:
        """The symbols whose values a run must supply, in order of first appearance in the inputs' shapes."""
        # Within a shape, the symbols that stand alone come first.
        sizes = (
            size for value in self.inputs for size in sorted(value.shape, key=lambda size: not size.name)
        )
        return tuple(dict.fromkeys(name for size in sizes for name in size.symbols))

    def live_instructions(self) -> list[Instruction]:
        """Return the instructions that some root depends on, in execution order."""
        wanted = set(self.roots)
        live = []
        for instruction in reversed(self.instructions):
            if instruction.result in wanted:
                wanted.update(instruction.reads)
                live.append(instruction)
        return live[::-1]


def count_uses(graph: Graph) -> Counter[Value]:
    """Count how many times each value is used as an operand. Being a root counts as one more use."""
    return Counter([*graph.roots, *(value for instruction in graph for value in instruction.reads)])


def unique_name(name: str, *taken: Container[str]) -> str:
    """Return `name`, with as many underscores appended as it needs to be in none of `taken`."""
    while any(name in names for names in taken):
        name += "_"
    return name
