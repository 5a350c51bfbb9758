"""Prints the loops of a `Nest` as C. Each back end subclasses `LoopPrinter` to print the instructions."""

import contextlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from kernels.codegen.literals import c_factor, c_size, c_symbol
from kernels.ir.sizes import ONE, ZERO
from kernels.schedule.affine import Affine, Axis
from kernels.schedule.nest import Block, Buffer, Compute, Copy, Loop, Nest, QueueOp, Slot
from kernels.schedule.schedule import SHARES


class LoopPrinter(ABC):
    """Prints one nest as the body of a C function.

    For an axis `d0`, the C variable `d0` is where the current tile starts, `d0_count` is the tile's length,
    and `d0_step` is a position inside the tile. `pass` numbers the iterations of a parallel loop.
    """

    def __init__(self, nest: Nest) -> None:
        self.nest = nest
        self.schedule = nest.schedule
        self.lines: list[str] = []
        self.indent = 1
        self.names: dict[Slot | Buffer, str] = {}
        self.counts: Counter[str] = Counter()

    @abstractmethod
    def declare(self, slot: Slot) -> None:
        """Print the declaration of a slot of UB."""

    @abstractmethod
    def parallel_loop_head(self, count: str) -> str:
        """Return the head of a `for` loop that takes `pass` over this core's share of `count` iterations."""

    @abstractmethod
    def statement(self, statement: Copy | Compute | QueueOp) -> None:
        """Print a statement that is not a loop."""

    def text(self) -> str:
        """Print the whole nest, and return the C."""
        for slot in self.nest.slots:
            self.declare(slot)
        self.block(self.nest.body)
        return "\n".join(self.lines)

    def line(self, *texts: str) -> None:
        self.lines += ["    " * self.indent + text for text in texts]

    @contextlib.contextmanager
    def braces(self, head: str) -> Iterator[None]:
        """Put the lines that are printed inside the `with` block in braces, after `head`."""
        self.line(f"{head} {{".lstrip())
        self.indent += 1
        yield
        self.indent -= 1
        self.line("}")

    def new_name(self, item: Slot | Buffer, stem: str) -> str:
        """Give a slot or a buffer the next C name with this stem, such as `tile3`, and return it."""
        self.names[item] = f"{stem}{self.counts[stem]}"
        self.counts[stem] += 1
        return self.names[item]

    def block(self, block: Block) -> None:
        for statement in block:
            if not isinstance(statement, Loop):
                self.statement(statement)
            elif statement.is_parallel:
                self.parallel_loop(statement)
            else:
                self.serial_loop(statement)

    def serial_loop(self, loop: Loop) -> None:
        """Print a loop over the tiles of one axis. The shares of a split reduction take tiles in turn."""
        (axis,) = loop.axes
        tile = self.schedule.tile(axis)
        start, step = "0", c_size(tile)
        if loop.share:
            start, step = f"{loop.share.name} * {step}", f"{c_symbol(SHARES)} * {step}"
        with self.braces(
            f"for (int64_t {axis.name} = {start}; {axis.name} < {c_size(axis.extent)}; {axis.name} += {step})"
        ):
            self.declare_count(axis)
            self.block(loop.body)

    def parallel_loop(self, loop: Loop) -> None:
        """Print one loop over the tiles of all the loop's axes, spread over the cores."""
        tiles = [self.tile_count(axis) for axis in loop.axes]
        with self.braces(self.parallel_loop_head(" * ".join(tiles)) if tiles else "if (dev->core == 0)"):
            for number, axis in enumerate(loop.axes):
                # `pass` is a mixed-radix number with one digit for each axis, the last axis lowest.
                start = " / ".join(["pass", *tiles[:number:-1]])
                if number:
                    start += f" % {tiles[number]}"
                if (tile := self.schedule.tile(axis)) != ONE:
                    start += f" * {c_size(tile)}"
                self.line(f"const int64_t {axis.name} = {start};")
                self.declare_count(axis)
            self.block(loop.body)

    def tile_count(self, axis: Axis) -> str:
        """Return a C expression for the number of tiles along an axis."""
        return f"tiles_in({c_size(axis.extent)}, {c_size(self.schedule.tile(axis))})"

    def declare_count(self, axis: Axis) -> None:
        """Declare the length of the current tile along an axis. The last tile may be short."""
        if self.schedule.in_ub(axis):
            rest = f"{c_size(axis.extent)} - {axis.name}"
            self.line(f"const int64_t {axis.name}_count = least({c_size(self.schedule.tile(axis))}, {rest});")

    def count(self, axis: Axis) -> str:
        """Return a C expression for the length of the current tile along an axis."""
        return c_size(axis.extent) if self.schedule.is_whole(axis) else f"{axis.name}_count"

    @contextlib.contextmanager
    def element_loops(self, axes: Iterable[Axis]) -> Iterator[None]:
        """Put the lines that are printed inside the `with` block in loops over each element of a tile."""
        with contextlib.ExitStack() as loops:
            for axis in axes:
                step = f"{axis.name}_step"
                loops.enter_context(
                    self.braces(f"for (int64_t {step} = 0; {step} < {self.count(axis)}; {step}++)")
                )
            yield

    def offset(self, position: Affine, stepped: Collection[Axis], in_tile: bool) -> str:
        """Return a C expression for a position, at the current point of the open loops.

        `stepped` are the axes whose element loops are open. With `in_tile` the offset is from the start of
        the tile, as in a buffer, and otherwise from the start of the tensor.
        """
        terms = []
        for axis, stride in position.terms:
            variables = []
            if not in_tile and not self.schedule.is_whole(axis):
                variables.append(axis.name)
            if axis in stepped:
                variables.append(f"{axis.name}_step")
            terms += [name if stride == ONE else f"{name} * {c_factor(stride)}" for name in variables]
        if position.offset != ZERO or not terms:
            terms.append(c_size(position.offset))
        return " + ".join(terms)
