"""The verifier: checks that an optimiser pass or a fusion policy has left the graph well formed.

A failure here is a bug in the compiler. Its message names the pass and the offending instruction.
"""

from collections.abc import Iterable, Sequence

from kernels.ir.builder import IRBuilder
from kernels.ir.errors import GraphError
from kernels.ir.graph import Graph, Instruction, Value


class VerifierError(AssertionError):
    """A malformed graph that the compiler produced. It is never the user's mistake."""


def verify(graph: Graph, before: Graph, pass_name: str) -> None:
    """Check the graph that the pass `pass_name` made from the graph `before`.

    Every value must be defined before it is used, every result must have the type that its op infers, and the
    inputs that the caller supplies, the outputs and the assignments must be unchanged.
    """
    builder = IRBuilder()
    known = {value.name: builder.input(value.name, value.dtype, value.shape) for value in graph.inputs}

    def require(holds: bool, subject: Instruction | str, message: str) -> None:
        if not holds:
            raise VerifierError(f"after {pass_name}: {subject}: {message}")

    def require_known(value: Value, subject: Instruction | str) -> None:
        require(
            known.get(value.name) == value, subject, f"'{value.name}' is undefined here, or has another type"
        )

    for instruction in graph:
        for value in instruction.reads:
            require_known(value, instruction)
        try:
            result = builder.apply(
                instruction.op, instruction.operands, instruction.attributes, instruction.result.name
            )
        except GraphError as error:
            raise VerifierError(f"after {pass_name}: {instruction}: {error}") from None
        require(
            result == instruction.result,
            instruction,
            "its result has another dtype or shape than its op gives",
        )
        known[instruction.result.name] = instruction.result
    for value in graph.roots:
        require_known(value, "the outputs")
    require(
        graph.roots == before.roots and graph.run_inputs == before.run_inputs,
        "the graph",
        "its inputs or outputs changed",
    )


def verify_order(graph: Graph, groups: Iterable[Sequence[Instruction]]) -> None:
    """Check that the fusion groups hold each instruction once, after everything that it reads.

    This also proves that there is no cycle between the groups.
    """
    made = set(graph.inputs)
    for instruction in (instruction for group in groups for instruction in group):
        if instruction.result in made or not made.issuperset(instruction.reads):
            raise VerifierError(f"after fusion: {instruction}: it runs twice, or before what it reads")
        made.add(instruction.result)
    if len(made) != len(graph.inputs) + len(graph):
        raise VerifierError("after fusion: some instruction is in no kernel")
