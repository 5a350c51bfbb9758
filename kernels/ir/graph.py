"""A graph: typed values, and the instructions that make them, in order."""

from __future__ import annotations

import dataclasses
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernels.ir.dtypes import DType
from kernels.ir.errors import GraphError, suggestion
from kernels.ir.printer import graph_text, instruction_text, save_graph
from kernels.ir.sizes import Shape, Size

MAX_RANK = 8
Number = bool | int | float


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
    """A scalar constant. A float dtype keeps the number as written: whoever uses it rounds it, once."""

    number: Number
    dtype: DType
    shape: Shape = ()

    def __eq__(self, other: object) -> bool:
        # By spelling, so that NaN equals NaN and -0.0 differs from 0.0.
        return isinstance(other, Literal) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"{self.dtype}({self.number!r})"


Operand = Value | Literal


@dataclass(frozen=True)
class Condition:
    """Something that only the run's sizes can settle: `size` must not be negative."""

    size: Size
    complaint: str


@dataclass(frozen=True)
class Instruction:
    """One op applied to operands. `attributes` are in the normal form that `shapes.py` describes."""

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
        return Instruction("copy", (source,), {}, result)

    def reading(self, replacements: Mapping[Operand, Operand]) -> Instruction:
        """The same instruction with some operands replaced."""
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
    """A whole program. Names are unique, and an instruction follows those that it reads.

    `inputs` are all the values that no instruction makes. Those named in `constants` have their elements
    there, and those in `variables` their memory. `assignments` pairs a variable with its next value.

    An imported model has many names that its outputs do not need. They can be fetched from `unabridged`.
    """

    inputs: tuple[Value, ...]
    instructions: tuple[Instruction, ...]
    outputs: tuple[Value, ...]
    name: str = field(default="graph", compare=False)
    constants: Mapping[str, bytes] = field(default_factory=dict, hash=False, repr=False)
    variables: Mapping[str, str] = field(default_factory=dict, hash=False)
    assignments: tuple[tuple[Value, Value], ...] = ()
    unabridged: Graph | None = field(default=None, compare=False, repr=False)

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
        """The inputs, and then every result."""
        return (*self.inputs, *(instruction.result for instruction in self))

    @property
    def fed(self) -> tuple[Value, ...]:
        """The inputs that each run is given."""
        return tuple(
            each
            for each in self.inputs
            if each.name not in self.constants and each.name not in self.variables
        )

    @property
    def roots(self) -> tuple[Value, ...]:
        """The values that a run is for: the outputs, and the variables' next values."""
        return tuple(dict.fromkeys([*self.outputs, *(value for _, value in self.assignments)]))

    def fetching(self, names: Iterable[str]) -> Graph:
        """The same program with these outputs."""
        values = {value.name: value for value in self.values}
        names, outputs = dict.fromkeys(names), []
        if self.unabridged is not None and not names.keys() <= values.keys():
            return self.unabridged.fetching(names).abridged()
        for name in names:
            if name not in values:
                raise GraphError(
                    f"cannot fetch '{name}': the program has no such value.{suggestion(name, values)}"
                )
            outputs.append(values[name])
        if not outputs and not self.assignments:
            raise GraphError("the program has no outputs; name one, or assign a variable")
        return dataclasses.replace(self, outputs=tuple(outputs))

    def abridged(self) -> Graph:
        """Without the instructions and the constants that no output depends on."""
        live = self.live_instructions()
        read = {*self.roots, *(value for instruction in live for value in instruction.reads)}
        inputs = tuple(value for value in self.inputs if value in read or value.name not in self.constants)
        constants = {each.name: self.constants[each.name] for each in inputs if each.name in self.constants}
        if len(live) == len(self) and len(inputs) == len(self.inputs):
            return self
        whole = self if self.unabridged is None else self.unabridged
        return dataclasses.replace(
            self, inputs=inputs, instructions=tuple(live), constants=constants, unabridged=whole
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the text, and beside it the side files of the large constants."""
        save_graph(self, Path(path))

    @property
    def symbols(self) -> tuple[str, ...]:
        """The sizes that a run must give, in the order in which the inputs name them."""
        return tuple(dict.fromkeys(size.name for value in self.inputs for size in value.shape if size.name))

    def live_instructions(self) -> list[Instruction]:
        """The instructions that an output depends on."""
        wanted = set(self.roots)
        live = []
        for instruction in reversed(self.instructions):
            if instruction.result in wanted:
                wanted.update(instruction.reads)
                live.append(instruction)
        return live[::-1]


def uses_in(graph: Graph) -> Counter[Value]:
    """How often each value is read. To be a root counts once."""
    return Counter([*graph.roots, *(value for instruction in graph for value in instruction.reads)])
