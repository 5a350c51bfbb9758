"""A Compute as C: a flat loop along its last axis, and the descriptor that the device is handed."""

import re
from collections import Counter as Tally

from kernels.codegen.library import Library
from kernels.codegen.literals import c_number, c_type
from kernels.ir.dtypes import BOOL, F32, F64, DType
from kernels.schedule.adapt import bf16_op
from kernels.schedule.kernel import Constant, Map, Node, Reduce
from kernels.schedule.nest import Compute, View


class Functions:
    """The flat loops of one kernel. Instructions that do the same share one."""

    def __init__(self, simulated: bool) -> None:
        self.library = Library()
        self._simulated = simulated
        self._names: dict[tuple[str, str], str] = {}

    def name_of(self, compute: Compute) -> str:
        # Vectorising costs compile time, which on a simulated chip only a matrix product wins back.
        body = _Loop(compute, self.library).text(vectorise=compute.pipe == "matrix" or not self._simulated)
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
    """Each value is held in its own dtype, so it is rounded after every op, as if it had been stored."""

    def __init__(self, compute: Compute, library: Library) -> None:
        self.compute = compute
        self.library = library
        self.values: dict[Node, str] = {}
        self.before: list[str] = []
        self.body: list[str] = []
        self.after: list[str] = []

    def text(self, vectorise: bool) -> str:
        compute = self.compute
        for number, view in enumerate(compute.reads):
            self.read(number, view)
        for step in compute.steps:
            self.define(step, self.expression(step), self.body)
        for number, view in enumerate(compute.writes):
            self.before.append(
                f"{c_type(view.node.dtype)} *result{number} = at[{len(compute.reads) + number}];"
            )
            target = f"result{number}[{self.position(len(compute.reads) + number, view)}]"
            if compute.accumulates and isinstance(view.node, Reduce):
                self.accumulate(view.node, target, along_row=compute.step_of(view) == 0)
            else:
                self.body.append(f"{target} = {self.stored(view.node)};")
        pragma = ["#pragma omp simd"] if vectorise and not self.after else []
        loop = ["for (int64_t i = 0; i < count; i++) {", *(f"    {line}" for line in self.body), "}"]
        return "\n".join(f"    {line}" for line in (*self.before, *pragma, *loop, *self.after))

    def position(self, number: int, view: View) -> str:
        return {0: "0", 1: "i", None: f"i * step[{number}]"}[self.compute.step_of(view)]

    def read(self, number: int, view: View) -> None:
        position = self.position(number, view)
        self.before.append(f"const {c_type(view.node.dtype)} *operand{number} = at[{number}];")
        element = f"operand{number}[{position}]" if view.buffer else f"operand{number}[0] + {position}"
        self.define(view.node, element, self.before if position == "0" else self.body)

    def define(self, node: Node, expression: str, lines: list[str]) -> None:
        name = self.values[node] = f"v{len(self.values)}"
        lines.append(f"const {c_type(node.dtype)} {name} = {expression};")

    def accumulate(self, reduce: Reduce, target: str, along_row: bool) -> None:
        factors = [self.widened(operand) for operand in reduce.operands]
        term = self.library.call("mul", reduce.dtype, *factors) if reduce.is_product else factors[0]
        if along_row:
            # A row is totalled on its own first, which also keeps a long float sum accurate.
            self.before.append(f"{c_type(reduce.dtype)} total = {c_number(reduce.identity, reduce.dtype)};")
            self.after.append(
                f"{target} = {self.library.call(reduce.function, reduce.dtype, target, 'total')};"
            )
            target = "total"
        self.body.append(f"{target} = {self.library.call(reduce.function, reduce.dtype, target, term)};")

    def stored(self, node: Node) -> str:
        return self.values.get(node) or self.narrowed(self.widened(node), node.dtype)

    def widened(self, node: Node) -> str:
        if isinstance(node, Constant):
            return c_number(node.number, node.dtype)
        name = self.values[node]
        return name if node.dtype.wide is node.dtype else self.library.call(f"widen_{node.dtype}", F32, name)

    def narrowed(self, expression: str, dtype: DType) -> str:
        return expression if dtype.wide is dtype else self.library.call(f"narrow_{dtype}", F32, expression)

    def expression(self, step: Node) -> str:
        operands = map(self.widened, step.operands)
        if isinstance(step, Map):
            return self.narrowed(self.library.call(step.function, step.work, *operands), step.dtype)
        return self.converted(next(operands), step.operands[0].dtype.wide, step.dtype)

    def converted(self, value: str, source: DType, target: DType) -> str:
        if target is BOOL:
            return f"{value} != 0"
        if source.is_float and not target.is_float:
            return self.library.call("saturate", target, value)
        if target.wide is target or source is F32 or source.bytes <= 2:
            return self.narrowed(f"({c_type(target.wide)}){value}", target)
        # Going through a float that was rounded to nearest would round twice.
        value = value if source is F64 else self.library.call("sticky_double", source, value)
        return self.narrowed(self.library.call("sticky_float", F32, value), target)
