"""Prints a loop nest as C for the host, against `toolchain/include/host.h`.

Each instruction becomes loops over its tile, and the innermost is marked `omp simd`. A matrix product becomes
a call into the runtime.
"""

from dataclasses import dataclass, field

from kernels.backends.host.compiler.lowering import load_padded_along_rows, row_and_column_factors
from kernels.codegen.library import OpLibrary
from kernels.codegen.literals import c_factor, c_list, c_number, c_size, c_type
from kernels.codegen.loops import LoopPrinter
from kernels.codegen.scalars import ScalarEmitter
from kernels.ir.dtypes import F32, I32, I64, U64
from kernels.ir.sizes import ZERO
from kernels.schedule.affine import Axis
from kernels.schedule.kernel import Constant, Load, Node, Reduce, Store
from kernels.schedule.nest import Compute, Copy, Nest, QueueOp, Slot, View, buffers_of, tile_ops_in
from kernels.schedule.schedule import UNIT


class HostPrinter:
    """Implements `codegen.source.Printer` for the host."""

    header = "host.h"
    # Inline everything: a single call left in a loop would keep it from being vectorised.
    attributes = "__attribute__((flatten))\n"

    def __init__(self) -> None:
        self._library = OpLibrary(polynomials=True)

    @property
    def definitions(self) -> list[str]:
        return ["\n".join(self._library.texts)]

    def body(self, nest: Nest) -> str:
        return _NestPrinter(nest, self._library).text()


@dataclass
class _InnerLoop:
    """The lines before, in and after an innermost loop. Only a reduction along it has lines after."""

    before: list[str] = field(default_factory=list)
    body: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)


class _NestPrinter(LoopPrinter):
    """Prints one nest. Its slots lie one after another in the thread's scratch memory."""

    def __init__(self, nest: Nest, library: OpLibrary) -> None:
        super().__init__(nest)
        self.library = library
        for tensor in dict.fromkeys(tensor for op in tile_ops_in(nest.body) for tensor in op.tensors):
            qualifier = "const " if tensor.role in ("input", "table") else ""
            pointer = f"{qualifier}{c_type(tensor.dtype)} *const"
            self.line(f"{pointer} {tensor.name}_data = dev->tensors[{tensor.name}];")
        self.scratch_end = "dev->scratch"

    def declare(self, slot: Slot) -> None:
        self.line(f"char *const {self.new_name(slot, 'scratch')} = {self.scratch_end};")
        self.scratch_end = f"{self.names[slot]} + {c_size(slot.bytes)}"

    def parallel_loop_head(self, count: str) -> str:
        """Give each core a contiguous range of iterations, so that it streams through memory."""
        return f"for (int64_t end, pass = share_of(dev, {count}, &end); pass < end; pass++)"

    def statement(self, statement: Copy | Compute | QueueOp) -> None:
        assert isinstance(statement, Compute)
        for buffer in (buffer for buffer in buffers_of(statement.writes) if buffer not in self.names):
            pointer, slot = f"{c_type(buffer.dtype)} *", self.names[self.nest.allocation[buffer]]
            self.line(f"{pointer}const {self.new_name(buffer, 'tile')} = ({pointer}){slot};")
        if statement.pipe == "matrix" and statement.accumulates:
            self.multiply(statement)
            return
        if statement.routine:
            self.call_routine(statement)
            return
        if load := load_padded_along_rows(statement):
            self.padded_rows(statement, load)
            return
        loop, outer = self.inner_loop(statement), statement.axes[:-1]
        # Without a loop around them, a statement's variables need braces to keep them local.
        needs_scope = not outer and (loop.before or not statement.axes)
        with self.braces("") if needs_scope else self.element_loops(outer):
            self.line(*loop.before)
            if loop.after:
                self.lane_loops(statement, loop.body)
            else:
                if statement.axes and not statement.gathers:
                    self.line("#pragma omp simd")
                with self.element_loops(statement.axes[-1:]):
                    self.line(*loop.body)
            self.line(*loop.after)

    def call_routine(self, compute: Compute) -> None:
        """Print a call of a routine for each row of a tile."""
        outer, row = compute.axes[:-1], (compute.axes or (UNIT,))[-1]
        views = compute.reads + compute.writes
        operands = [f"&{self.element(view, outer)}, {c_size(view.position.stride(row))}" for view in views]
        if compute.sorts:
            counts = f"{self.count(row)}, {compute.needed or self.count(row)}"
            call = f"dev->sort({counts}, {operands[0]}, &{self.element(views[1], outer)})"
        else:
            call = self.library.call(
                compute.routine, compute.writes[0].node.dtype, self.count(row), *operands
            )
        with self.element_loops(outer):
            self.line(f"{call};")

    def lane_loops(self, compute: Compute, body: list[str]) -> None:
        """Print a reducing loop as full groups of `LANES` elements, and then the remainder.

        The fixed trip count of a full group lets the C compiler keep the accumulators in registers.
        """
        axis = compute.axes[-1]
        count, step = self.count(axis), f"const int64_t {axis.name}_step = done + lane;"
        self.line("int64_t done = 0;")
        with self.braces(f"for (; done + LANES <= {count}; done += LANES)"):
            for view in compute.prefetches:
                self.line(f"FETCH_LANES(&{self.element(view, compute.axes[:-1])} + done);")
            self.line("#pragma omp simd")
            with self.braces("for (int64_t lane = 0; lane < LANES; lane++)"):
                self.line(step, *body)
        self.line("#pragma omp simd")
        with self.braces(f"for (int64_t lane = 0; lane < {count} - done; lane++)"):
            self.line(step, *body)

    def element(self, view: View, stepped: tuple[Axis, ...]) -> str:
        """Return the C expression for a view's current element: in a buffer, in a tensor, or a counter."""
        offset = self.offset(view.position, stepped, in_tile=view.buffer is not None)
        if view.buffer:
            return f"{self.names[view.buffer]}[{offset}]"
        return f"{view.tensor.name}_data[{offset}]" if view.tensor else offset

    def multiply(self, compute: Compute) -> None:
        """Print a call of the runtime's matrix product, with its axes and the bounds of a padded factor."""
        (total,), read = compute.writes, {view.node: view for view in compute.reads}
        assert isinstance(total.node, Reduce)
        kept = tuple(axis for axis in compute.axes if axis in total.node.axes)
        rows, columns = row_and_column_factors(total.node, kept)
        views = read[rows], read[columns], total
        bounds = columns.bounds if isinstance(columns, Load) and read[columns].tensor else ()
        positions = [view.position for view in views] + [bound.position for bound in bounds]
        starts = ", ".join(f"&{self.element(view, ())}" for view in views)
        self.line(f"dev->multiply_{total.node.dtype}(dev, {starts}, {len(compute.axes)}, (product_axis[]){{")
        for axis in compute.axes:
            strides = c_list(c_size(position.stride(axis)) for position in positions)
            self.line(f"    {{{self.count(axis)}, {strides}}},")
        limits = c_list(
            c_list([self.offset(bound.position, (), in_tile=False), c_size(bound.limit)]) for bound in bounds
        )
        self.line(f"}}, {len(bounds)}, {f'(product_bound[]){limits}' if bounds else 0});")

    def padded_rows(self, compute: Compute, load: Load) -> None:
        """Print a padded load as three loops along each row, so that the one which reads needs no test."""
        outer, axis = compute.axes[:-1], compute.axes[-1]
        step, target = f"{axis.name}_step", self.element(compute.writes[0], compute.axes)
        source = f"{load.tensor.name}_data[{self.offset(load.position, compute.axes, in_tile=False)}]"
        fill = ScalarEmitter(self.library).stored(Constant(load.dtype, (), load.fill))
        with self.element_loops(outer) if outer else self.braces(""):
            self.line(f"int64_t first = 0, last = {self.count(axis)};")
            for bound in load.bounds:
                start, stride = self.offset(bound.position, outer, in_tile=False), bound.position.stride(axis)
                self.line(f"clip(&first, &last, {start}, {c_size(stride)}, {c_size(bound.limit)});")
            for start, end, value in (
                ("0", "first", fill),
                ("first", "last", source),
                ("last", self.count(axis), fill),
            ):
                self.line("#pragma omp simd")
                self.line(f"for (int64_t {step} = {start}; {step} < {end}; {step}++) {target} = {value};")

    def inner_loop(self, compute: Compute) -> _InnerLoop:
        """Return the lines of an instruction's innermost loop, with invariant reads hoisted out of it."""
        loop, scalars, inner = _InnerLoop(), ScalarEmitter(self.library), compute.axes[-1:]
        for view in compute.reads:
            lines = loop.before if view.node.axes.isdisjoint(inner) else loop.body
            lines.append(scalars.define(view.node, self.element(view, compute.axes)))
        for step in compute.steps:
            if isinstance(step, Store):
                loop.body.append(self.scatter(step, compute, scalars, loop))
            else:
                value = (
                    self.load(step, compute, scalars, loop)
                    if isinstance(step, Load)
                    else scalars.expression(step)
                )
                loop.body.append(scalars.define(step, value))
        for view in compute.writes:
            node, target = view.node, self.element(view, compute.axes)
            if not (isinstance(node, Reduce) and view in compute.accumulators):
                loop.body.append(f"{target} = {scalars.stored(node)};")
            elif inner and view.position.stride(*inner) == ZERO:
                self.reduce_in_lanes(node, target, scalars.term(node), self.count(*inner), loop)
            else:
                combined = self.library.call(node.function, node.dtype, target, scalars.term(node))
                loop.body.append(f"{target} = {combined};")
        return loop

    def reduce_in_lanes(self, reduce: Reduce, target: str, term: str, count: str, loop: _InnerLoop) -> None:
        """Add the lines that reduce a row with one accumulator per lane, and combine those into `target`."""
        dtype, function, lanes = reduce.dtype, reduce.function, f"lanes{len(loop.after) // 2}"
        start, result = c_number(reduce.identity, dtype), f"{lanes}[0]"
        # Compare floats as integer ranks, which vectorises and still orders NaN and -0 by our rules.
        if dtype.is_float and function in ("maximum", "minimum"):
            start, term = (self.library.call(f"rank_in_{function}", dtype, each) for each in (start, term))
            dtype, result = I32 if dtype is F32 else I64, self.library.call("of_rank", dtype, result)
        loop.before += [f"{c_type(dtype)} {lanes}[LANES];", f"FILL_LANES({lanes}, {start});"]
        loop.body.append(f"{lanes}[lane] = {self.library.call(function, dtype, f'{lanes}[lane]', term)};")
        loop.after.append(f"FOLD_LANES({lanes}, {self.library.instance(function, dtype)}, {count});")
        loop.after.append(f"{target} = {self.library.call(function, reduce.dtype, target, result)};")

    def accessed(
        self, access: Load | Store, compute: Compute, scalars: ScalarEmitter, loop: _InnerLoop
    ) -> str:
        """Return the C expression for an element of a tensor, and add the check of its index, if it has one.

        An index that is out of range ends the kernel.
        """
        position = self.offset(access.position, compute.axes, in_tile=False)
        if access.lookup:
            index, limit = f"index{len(loop.before) + len(loop.body)}", c_factor(access.lookup.limit)
            is_invariant = compute.axes and access.operands[-1].axes.isdisjoint(compute.axes[-1:])
            lines = loop.before if is_invariant else loop.body
            lines.append(f"const int64_t {index} = {_as_index(access.operands[-1], scalars)};")
            lines.append(f"if ({index} < -{limit} || {index} >= {limit}) {{")
            lines += [f"    dev->bad_index(dev, {access.tensor.name}, {index}, {limit});", "    return;", "}"]
            position += f" + ({index} < 0 ? {index} + {limit} : {index}) * {c_factor(access.lookup.stride)}"
        return f"{access.tensor.name}_data[{position}]"

    def scatter(self, store: Store, compute: Compute, scalars: ScalarEmitter, loop: _InnerLoop) -> str:
        """Return the C statement that writes, or adds, one update of a scatter."""
        element, update = self.accessed(store, compute, scalars, loop), scalars.stored(store.operands[0])
        return (
            f"{element} = {self.library.call('add', store.dtype, element, update) if store.adds else update};"
        )

    def load(self, load: Load, compute: Compute, scalars: ScalarEmitter, loop: _InnerLoop) -> str:
        """Return the C expression for a padded or gathered element."""
        element = self.accessed(load, compute, scalars, loop)
        inside = [
            f"is_within({self.offset(bound.position, compute.axes, in_tile=False)}, {c_size(bound.limit)})"
            for bound in load.bounds
        ]
        fill = scalars.stored(Constant(load.dtype, (), load.fill))
        return f"{' & '.join(inside)} ? {element} : {fill}" if inside else element


def _as_index(node: Node, scalars: ScalarEmitter) -> str:
    """Return a gather's index as an int64_t. A larger one is out of range anyway, so it saturates."""
    value = scalars.stored(node)
    return f"{value} > INT64_MAX ? INT64_MAX : {value}" if node.dtype is U64 else value
