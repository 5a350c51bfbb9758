"""A Compute as C: a flat loop along its last axis, and the descriptor that the device is handed."""

import re
from collections import Counter as Tally

from kernels.codegen.library import Library
from kernels.codegen.literals import c_number, c_type
from kernels.codegen.scalars import Scalars
from kernels.schedule.adapt import bf16_op
from kernels.schedule.kernel import Map, Reduce
from kernels.schedule.nest import Compute, View


class Functions:
    """The flat loops of one kernel. Instructions that do the same share one."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self._names: dict[tuple[str, str], str] = {}

    def name_of(self, compute: Compute) -> str:
        # Vectorising costs compile time, which only a matrix product wins back.
        body = _Loop(compute, self.library).text(vectorise=compute.pipe == "matrix")
        stem = "_".join(re.findall(r"\w+", _title(compute))[:3])
        return self._names.setdefault((body, _descriptor(compute)), f"{stem}_{len(self._names)}")

    @property
    def texts(self) -> list[str]:
        return [
            f"static void {name}_loop(int64_t count, void *const at[], const int64_t step[]) {{\n{body}\n}}\n"
            f"static const function {name} = {{\n    .loop = {name}_loop, {descriptor}}};"
            for (body, descriptor), name in self._names.items()
        ]


def _title(compute: Compute) -> str:
    result = compute.writes[0].node
    if compute.accumulates and isinstance(result, Reduce):
        return "matmul" if result.is_product else f"reduce {result.function}"
    names = [step.function if isinstance(step, Map) else "cast" for step in compute.steps]
    return " ".join(names) or ("shuffle" if compute.shuffles else "move" if compute.reads else "fill")


def _descriptor(compute: Compute) -> str:
    fields = [f'.name = "{_title(compute)}"', f".pipe = PIPE_{compute.pipe.upper()}"]
    fields += [f".reads = {len(compute.reads)}", f".writes = {len(compute.writes)}"]
    fields += [".accumulates = 1"] * compute.accumulates + [".shuffles = 1"] * compute.shuffles
    fields += [f".{cost}_ops = {count}" for cost, count in Tally(compute.costs).items()]
    nodes = [compute.writes[0].node] if compute.accumulates else compute.steps
    if in_bf16 := " ".join(dict.fromkeys(filter(None, map(bf16_op, nodes)))):
        fields.append(f'.bf16_ops = "{in_bf16}"')
    widths = ", ".join(str(view.node.dtype.bytes) for view in compute.reads + compute.writes)
    return ", ".join([*fields, f".widths = {{{widths}}}"])


class _Loop:
    def __init__(self, compute: Compute, library: Library) -> None:
        self.compute = compute
        self.library = library
        self.scalars = Scalars(library)
        self.before: list[str] = []
        self.body: list[str] = []
        self.after: list[str] = []

    def text(self, vectorise: bool) -> str:
        compute = self.compute
        for number, view in enumerate(compute.reads):
            self.read(number, view)
        for step in compute.steps:
            self.body.append(self.scalars.define(step, self.scalars.expression(step)))
        for number, view in enumerate(compute.writes):
            self.before.append(
                f"{c_type(view.node.dtype)} *result{number} = at[{len(compute.reads) + number}];"
            )
            target = f"result{number}[{self.position(len(compute.reads) + number, view)}]"
            if compute.accumulates and isinstance(view.node, Reduce):
                self.accumulate(view.node, target, along_row=compute.step_of(view) == 0)
            else:
                self.body.append(f"{target} = {self.scalars.stored(view.node)};")
        pragma = ["#pragma omp simd"] if vectorise and not self.after else []
        loop = ["for (int64_t i = 0; i < count; i++) {", *(f"    {line}" for line in self.body), "}"]
        return "\n".join(f"    {line}" for line in (*self.before, *pragma, *loop, *self.after))

    def position(self, number: int, view: View) -> str:
        return {0: "0", 1: "i", None: f"i * step[{number}]"}[self.compute.step_of(view)]

    def read(self, number: int, view: View) -> None:
        position = self.position(number, view)
        self.before.append(f"const {c_type(view.node.dtype)} *operand{number} = at[{number}];")
        element = f"operand{number}[{position}]" if view.buffer else f"operand{number}[0] + {position}"
        (self.before if position == "0" else self.body).append(self.scalars.define(view.node, element))

    def accumulate(self, reduce: Reduce, target: str, along_row: bool) -> None:
        term = self.scalars.term(reduce)
        if along_row:
            # A row is totalled on its own first, which also keeps a long float sum accurate.
            self.before.append(f"{c_type(reduce.dtype)} total = {c_number(reduce.identity, reduce.dtype)};")
            self.after.append(
                f"{target} = {self.library.call(reduce.function, reduce.dtype, target, 'total')};"
            )
            target = "total"
        self.body.append(f"{target} = {self.library.call(reduce.function, reduce.dtype, target, term)};")
