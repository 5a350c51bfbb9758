"""A Nest as the body of a C function: its queues, its loops, and one call for each instruction."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator

from kernels.codegen.functions import Functions
from kernels.codegen.literals import c_factor, c_size, c_symbol
from kernels.ir.rounding import bits_of
from kernels.ir.sizes import ONE, ZERO, Size
from kernels.schedule.affine import Affine, Axis, Bound
from kernels.schedule.kernel import Load
from kernels.schedule.nest import Block, Buffer, Compute, Copy, Handover, Loop, Nest, Slot, View, Work
from kernels.schedule.schedule import SHARES, UNIT


def nest_lines(nest: Nest, functions: Functions) -> list[str]:
    printer = _Printer(nest, functions)
    for slot in nest.slots:
        printer.declare(slot)
    printer.block(nest.body)
    return printer.lines


def _listed(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


class _Printer:
    """For an axis `d0`, C has `d0` where its tile starts, `d0_count`, and `d0_step` in a peeled loop."""

    def __init__(self, nest: Nest, functions: Functions) -> None:
        self.nest = nest
        self.schedule = nest.schedule
        self.functions = functions
        self.lines: list[str] = []
        self.indent = 1
        self.names: dict[Slot | Buffer, str] = {}
        self.counts: Counter[str] = Counter()

    def line(self, text: str) -> None:
        self.lines.append("    " * self.indent + text)

    @contextlib.contextmanager
    def braces(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{")
        self.indent += 1
        yield
        self.indent -= 1
        self.line("}")

    def named(self, thing: Slot | Buffer, stem: str) -> str:
        self.names[thing] = f"{stem}{self.counts[stem]}"
        self.counts[stem] += 1
        return self.names[thing]

    def declare(self, slot: Slot) -> None:
        if slot.kind == "scratch":
            self.line(
                f"const buffer {self.named(slot, 'scratch')} = dev->scratch(dev, {c_size(slot.bytes)});"
            )
        else:
            arguments = f"QUEUE_{slot.kind.upper()}, {c_size(slot.depth)}, {c_size(slot.bytes)}"
            self.line(f"const queue {self.named(slot, f'{slot.kind}_queue')} = dev->queue(dev, {arguments});")

    def block(self, block: Block) -> None:
        for statement in block:
            if isinstance(statement, Loop):
                self.spread(statement) if statement.spread else self.loop(statement)
            elif isinstance(statement, Handover):
                self.handover(statement)
            else:
                self.work(statement)

    def loop(self, loop: Loop) -> None:
        (axis,) = loop.axes
        tile = self.schedule.tile(axis)
        start, step = "0", c_size(tile)
        if loop.share:
            start, step = f"{loop.share.name} * {step}", f"{c_symbol(SHARES)} * {step}"
        with self.braces(
            f"for (int64_t {axis.name} = {start}; {axis.name} < {c_size(axis.extent)}; {axis.name} += {step})"
        ):
            self.measure(axis)
            self.block(loop.body)

    def spread(self, loop: Loop) -> None:
        tiles = [self.tiles(axis) for axis in loop.axes]
        head = f"for (int64_t pass = dev->core; pass < {' * '.join(tiles)}; pass += dev->cores)"
        with self.braces(head if tiles else "if (dev->core == 0)"):
            for number, axis in enumerate(loop.axes):
                position = " / ".join(["pass", *tiles[:number:-1]]) + (
                    f" % {tiles[number]}" if number else ""
                )
                tile = self.schedule.tile(axis)
                self.line(
                    f"const int64_t {axis.name} = {position}{'' if tile == ONE else f' * {c_size(tile)}'};"
                )
                self.measure(axis)
            self.block(loop.body)

    def tiles(self, axis: Axis) -> str:
        return f"tiles_in({c_size(axis.extent)}, {c_size(self.schedule.tile(axis))})"

    def measure(self, axis: Axis) -> None:
        if self.schedule.in_ub(axis):
            rest = f"{c_size(axis.extent)} - {axis.name}"
            self.line(f"const int64_t {axis.name}_count = least({c_size(self.schedule.tile(axis))}, {rest});")

    def count(self, axis: Axis) -> str:
        return c_size(axis.extent) if self.schedule.is_whole(axis) else f"{axis.name}_count"

    def handover(self, handover: Handover) -> None:
        buffer, queue = handover.buffer, self.names[self.nest.homes[handover.buffer]]
        if handover.action == "acquire":
            self.line(f"buffer {self.named(buffer, 'tile')} = dev->acquire(dev, {queue});")
        elif handover.action == "pop":
            self.line(f"{self.names[buffer]} = dev->pop(dev, {queue});")
        else:
            self.line(
                f"dev->{handover.action}(dev, {queue if handover.action == 'push' else self.names[buffer]});"
            )

    def work(self, work: Copy | Compute) -> None:
        with contextlib.ExitStack() as loops:
            for axis in work.peeled:
                step = f"{axis.name}_step"
                loops.enter_context(
                    self.braces(f"for (int64_t {step} = 0; {step} < {self.count(axis)}; {step}++)")
                )
            self.copy(work) if isinstance(work, Copy) else self.compute(work)

    def offset(self, position: Affine, work: Work, in_tile: bool) -> str:
        """The position at the instruction's first element: from the tile's start, or from the tensor's."""
        terms = []
        for axis, stride in position.terms:
            parts = [axis.name] * (not in_tile and not self.schedule.is_whole(axis))
            parts += [f"{axis.name}_step"] * (axis in work.peeled)
            terms += [part if stride == ONE else f"{part} * {c_factor(stride)}" for part in parts]
        return " + ".join(terms + [c_size(position.offset)] * (position.offset != ZERO or not terms))

    def buffer(self, view: View) -> str:
        if view.buffer is None:
            return "COUNTER"
        return self.names.get(view.buffer) or self.names[self.nest.homes[view.buffer]]

    def compute(self, compute: Compute) -> None:
        axes = compute.axes or (UNIT,)
        counts = _listed(map(self.count, axes))
        function = self.functions.name_of(compute)
        self.line(f"dev->compute(dev, &{function}, {len(axes)}, (int64_t[]){counts}, (operand[]){{")
        views = compute.reads + compute.writes
        for number, view in enumerate(views, 1):
            offset = self.offset(view.position, compute, in_tile=view.buffer is not None)
            strides = _listed(c_size(view.position.stride(axis)) for axis in axes)
            self.line(
                f"    {_listed([self.buffer(view), offset, strides])}{',' if number < len(views) else '});'}"
            )

    def copy(self, copy: Copy) -> None:
        access, tile, axes = copy.access, copy.tile, copy.axes or (UNIT,)
        index = copy.reads[0] if copy.reads and copy.writes else None

        def axis_text(axis: Axis) -> str:
            strides = (
                [ONE, ONE] if axis == UNIT else [access.position.stride(axis), tile.position.stride(axis)]
            )
            strides += [index.position.stride(axis)] if index else []
            return _listed([self.count(axis), *map(c_size, strides)])

        gm_offset = self.offset(access.position, copy, in_tile=False)
        shape = f".rank = {len(axes)}, .axes = (copy_axis[]){_listed(map(axis_text, axes))}"
        lines = [
            f".tensor = {access.tensor.name}, .gm_offset = {gm_offset}",
            f".ub = {self.buffer(tile)}, .ub_offset = {self.offset(tile.position, copy, in_tile=True)}",
            f".nddma = 1, {shape}" if copy.nddma else shape,
        ]
        if isinstance(access, Load) and access.bounds:
            bounds = _listed(self.bound(bound, copy) for bound in access.bounds)
            fill = bits_of(access.fill, access.dtype)
            lines.append(
                f".fill = {fill:#x}, .bound_count = {len(access.bounds)}, .bounds = (bound[]){bounds}"
            )
        if isinstance(access, Load) and access.lookup and index:
            dtype, offset = index.node.dtype, self.offset(index.position, copy, in_tile=True)
            sizes: list[Size] = [access.lookup.limit, access.lookup.stride]
            fields = [
                self.buffer(index),
                dtype.bytes,
                int(dtype.kind == "signed"),
                offset,
                *map(c_size, sizes),
            ]
            lines.append(f".gather = &(lookup){_listed(fields)}")
        self.line(f"dev->{copy.pipe}(dev, &(copy){{")
        for number, text in enumerate(lines, 1):
            self.line(f"    {text}{',' if number < len(lines) else '});'}")

    def bound(self, bound: Bound, copy: Copy) -> str:
        steps = [(number, bound.position.stride(axis)) for number, axis in enumerate(copy.axes)]
        number, step = next((pair for pair in steps if pair[1] != ZERO), (0, ZERO))
        start = self.offset(bound.position, copy, in_tile=False)
        return _listed([number, start, c_size(step), c_size(bound.limit)])
