"""Prints a loop nest as C for a simulated chip, against `toolchain/include/device.h`.

Each statement becomes one call through `dev`. The simulator knows no arithmetic, so a computation also gets a
flat loop: a C function that computes one row, which the simulator calls back.
"""

import re
from collections import Counter

from kernels.backends.simulator.compiler.legalize import bf16_op
from kernels.codegen.library import OpLibrary
from kernels.codegen.literals import c_list, c_number, c_size, c_type
from kernels.codegen.loops import LoopPrinter
from kernels.codegen.scalars import ScalarEmitter
from kernels.ir.dtypes import to_bits
from kernels.ir.sizes import ONE, ZERO, Size
from kernels.schedule.affine import Axis, Bound
from kernels.schedule.kernel import Load, Map, Reduce, Store
from kernels.schedule.nest import Compute, Copy, Nest, QueueOp, Slot, View
from kernels.schedule.schedule import UNIT


class _FlatLoops:
    """The flat loops of one kernel. Instructions that compute the same thing share one."""

    def __init__(self, library: OpLibrary) -> None:
        self.library = library
        self._names: dict[tuple[str, str], str] = {}

    def name_of(self, compute: Compute) -> str:
        """Return the name of the C `function` struct for an instruction, defining it if it is new."""
        # Vectorising costs compile time, which only a matrix product wins back.
        body = _FlatLoopPrinter(compute, self.library).text(vectorise=compute.pipe == "matrix")
        stem = "_".join(re.findall(r"\w+", _display_name(compute))[:3])
        return self._names.setdefault((body, _descriptor(compute)), f"{stem}_{len(self._names)}")

    @property
    def texts(self) -> list[str]:
        """The C of each flat loop, with the struct that describes it to the simulator."""
        return [
            f"static void {name}_loop(int64_t count, void *const at[], const int64_t step[]) {{\n{body}\n}}\n"
            f"static const function {name} = {{\n    .loop = {name}_loop, {descriptor}}};"
            for (body, descriptor), name in self._names.items()
        ]


class ChipPrinter:
    """Implements `codegen.source.Printer` for simulated chips."""

    header = "device.h"
    attributes = ""

    def __init__(self) -> None:
        self._functions = _FlatLoops(OpLibrary())

    @property
    def definitions(self) -> list[str]:
        return ["\n".join(self._functions.library.texts), *self._functions.texts]

    def body(self, nest: Nest) -> str:
        return _NestPrinter(nest, self._functions).text()


class _NestPrinter(LoopPrinter):
    """Prints one nest as calls of the device's instructions."""

    def __init__(self, nest: Nest, functions: _FlatLoops) -> None:
        super().__init__(nest)
        self.functions = functions

    def declare(self, slot: Slot) -> None:
        if slot.kind == "scratch":
            self.line(
                f"const buffer {self.new_name(slot, 'scratch')} = dev->scratch(dev, {c_size(slot.bytes)});"
            )
        else:
            arguments = f"QUEUE_{slot.kind.upper()}, {c_size(slot.depth)}, {c_size(slot.bytes)}"
            self.line(
                f"const queue {self.new_name(slot, f'{slot.kind}_queue')} = dev->queue(dev, {arguments});"
            )

    def parallel_loop_head(self, count: str) -> str:
        """Deal the iterations out to the cores in turn."""
        return f"for (int64_t pass = dev->core; pass < {count}; pass += dev->cores)"

    def statement(self, statement: Copy | Compute | QueueOp) -> None:
        if isinstance(statement, QueueOp):
            self.queue_op(statement)
            return
        with self.element_loops(statement.peeled):
            if isinstance(statement, Copy):
                self.copy(statement)
            else:
                self.compute(statement)

    def queue_op(self, queue_op: QueueOp) -> None:
        buffer, queue = queue_op.buffer, self.names[self.nest.allocation[queue_op.buffer]]
        if queue_op.action == "acquire":
            self.line(f"buffer {self.new_name(buffer, 'tile')} = dev->acquire(dev, {queue});")
        elif queue_op.action == "pop":
            self.line(f"{self.names[buffer]} = dev->pop(dev, {queue});")
        elif queue_op.action == "push":
            self.line(f"dev->push(dev, {queue});")
        else:
            self.line(f"dev->release(dev, {self.names[buffer]});")

    def buffer(self, view: View) -> str:
        """Return the C handle of a view's buffer: the one taken from its queue, or its scratch slot."""
        if view.buffer is None:
            return "COUNTER"
        return self.names.get(view.buffer) or self.names[self.nest.allocation[view.buffer]]

    def compute(self, compute: Compute) -> None:
        """Print a vector or matrix instruction, with a line for each operand."""
        axes = compute.axes or (UNIT,)
        counts = c_list(map(self.count, axes))
        function = self.functions.name_of(compute)
        self.line(f"dev->compute(dev, &{function}, {len(axes)}, (int64_t[]){counts}, (operand[]){{")
        views = compute.reads + compute.writes
        for number, view in enumerate(views, 1):
            offset = self.offset(view.position, compute.peeled, in_tile=view.buffer is not None)
            strides = c_list(c_size(view.position.stride(axis)) for axis in axes)
            self.line(
                f"    {c_list([self.buffer(view), offset, strides])}{',' if number < len(views) else '});'}"
            )

    def copy(self, copy: Copy) -> None:
        """Print a load or a store, as a `copy` struct."""
        access, tile, axes = copy.access, copy.tile, copy.axes or (UNIT,)
        index = copy.reads[-1] if access.lookup else None

        def axis_text(axis: Axis) -> str:
            strides = (
                [ONE, ONE] if axis == UNIT else [access.position.stride(axis), tile.position.stride(axis)]
            )
            strides += [index.position.stride(axis)] if index else []
            return c_list([self.count(axis), *map(c_size, strides)])

        gm_offset = self.offset(access.position, copy.peeled, in_tile=False)
        ub_offset = self.offset(tile.position, copy.peeled, in_tile=True)
        shape = f".rank = {len(axes)}, .axes = (copy_axis[]){c_list(map(axis_text, axes))}"
        lines = [
            f".tensor = {access.tensor.name}, .gm_offset = {gm_offset}",
            f".ub = {self.buffer(tile)}, .ub_offset = {ub_offset}",
            f".nddma = 1, {shape}" if copy.nddma else shape,
        ]
        if isinstance(access, Load) and access.bounds:
            bounds = c_list(self.bound(bound, copy) for bound in access.bounds)
            fill = to_bits(access.fill, access.dtype)
            lines.append(
                f".fill = {fill:#x}, .bound_count = {len(access.bounds)}, .bounds = (bound[]){bounds}"
            )
        if access.lookup and index:
            dtype, offset = index.node.dtype, self.offset(index.position, copy.peeled, in_tile=True)
            sizes: list[Size] = [access.lookup.limit, access.lookup.stride]
            fields = [
                self.buffer(index),
                dtype.bytes,
                int(dtype.kind == "signed"),
                offset,
                *map(c_size, sizes),
            ]
            lines.append(f".indexed = &(lookup){c_list(fields)}")
        if isinstance(access, Store) and access.adds:
            adder = Compute(axes=copy.axes, reads=(tile,), writes=(tile,), routine="accumulate")
            lines.append(f".combine = {self.functions.name_of(adder)}_loop")
        self.line(f"dev->{copy.pipe}(dev, &(copy){{")
        for number, text in enumerate(lines, 1):
            self.line(f"    {text}{',' if number < len(lines) else '});'}")

    def bound(self, bound: Bound, copy: Copy) -> str:
        """Return a padding bound as a C `bound`. After peeling, it involves at most one axis of the copy."""
        steps = [(number, bound.position.stride(axis)) for number, axis in enumerate(copy.axes)]
        number, step = next((pair for pair in steps if pair[1] != ZERO), (0, ZERO))
        start = self.offset(bound.position, copy.peeled, in_tile=False)
        return c_list([number, start, c_size(step), c_size(bound.limit)])


def _display_name(compute: Compute) -> str:
    """Return what traces and fault messages call an instruction."""
    result = compute.writes[0].node
    if compute.accumulates and isinstance(result, Reduce):
        return "matmul" if result.is_product else f"reduce {result.function}"
    if compute.routine:
        return compute.routine
    names = [step.function if isinstance(step, Map) else "cast" for step in compute.steps]
    return " ".join(names) or ("shuffle" if compute.shuffles else "move" if compute.reads else "fill")


def _descriptor(compute: Compute) -> str:
    """Return the fields of the C `function` struct, by which the simulator checks and times it."""
    fields = [f'.name = "{_display_name(compute)}"', f".pipe = PIPE_{compute.pipe.upper()}"]
    fields += [f".reads = {len(compute.reads)}", f".writes = {len(compute.writes)}"]
    if compute.accumulates:
        fields.append(".accumulates = 1")
    if compute.sorts:
        fields.append(".sorts = 1")
    if compute.shuffles:
        fields.append(".shuffles = 1")
    fields += [f".{cost}_ops = {count}" for cost, count in Counter(compute.costs).items()]
    nodes = [compute.writes[0].node] if compute.accumulates else compute.steps
    if in_bf16 := " ".join(dict.fromkeys(filter(None, map(bf16_op, nodes)))):
        fields.append(f'.bf16_ops = "{in_bf16}"')
    widths = ", ".join(str(view.node.dtype.bytes) for view in compute.reads + compute.writes)
    return ", ".join([*fields, f".widths = {{{widths}}}"])


class _FlatLoopPrinter:
    """Prints the body of one flat loop. `at` holds the operands' addresses: reads first, then writes."""

    def __init__(self, compute: Compute, library: OpLibrary) -> None:
        self.compute = compute
        self.library = library
        self.scalars = ScalarEmitter(library)
        self.before: list[str] = []
        self.body: list[str] = []
        self.after: list[str] = []

    def text(self, vectorise: bool) -> str:
        compute = self.compute
        if compute.routine:
            views = enumerate(compute.reads + compute.writes)
            operands = (f"at[{number}], {compute.inner_stride(view)}" for number, view in views)
            return (
                f"    {self.library.call(compute.routine, compute.writes[0].node.dtype, 'count', *operands)};"
            )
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
                self.accumulate(view.node, target, along_row=compute.inner_stride(view) == 0)
            else:
                self.body.append(f"{target} = {self.scalars.stored(view.node)};")
        pragma = ["#pragma omp simd"] if vectorise and not self.after else []
        loop = ["for (int64_t i = 0; i < count; i++) {", *(f"    {line}" for line in self.body), "}"]
        return "\n".join(f"    {line}" for line in (*self.before, *pragma, *loop, *self.after))

    def position(self, number: int, view: View) -> str:
        """Return the C index of element `i` in the operand with this number."""
        return {0: "0", 1: "i", None: f"i * step[{number}]"}[self.compute.inner_stride(view)]

    def read(self, number: int, view: View) -> None:
        """Add the line that reads an operand, ahead of the loop if it is invariant."""
        position = self.position(number, view)
        self.before.append(f"const {c_type(view.node.dtype)} *operand{number} = at[{number}];")
        element = f"operand{number}[{position}]" if view.buffer else f"operand{number}[0] + {position}"
        (self.before if position == "0" else self.body).append(self.scalars.define(view.node, element))

    def accumulate(self, reduce: Reduce, target: str, along_row: bool) -> None:
        """Add the lines that update a reduction. `along_row` says that the whole row has one target."""
        term = self.scalars.term(reduce)
        if along_row:
            # Reduce the row into a local first, which also keeps a long float sum accurate.
            self.before.append(f"{c_type(reduce.dtype)} total = {c_number(reduce.identity, reduce.dtype)};")
            self.after.append(
                f"{target} = {self.library.call(reduce.function, reduce.dtype, target, 'total')};"
            )
            target = "total"
        self.body.append(f"{target} = {self.library.call(reduce.function, reduce.dtype, target, term)};")
