"""Finds each buffer's live range, and the pipes that write and read it."""

from dataclasses import dataclass, field

from kernels.schedule.nest import Block, Buffer, Loop, Pipe, TileOp, buffers_of

# A statement's address: its position in the top block, then in that loop's body, and so on. Paths compare in
# program order.
Path = tuple[int, ...]


@dataclass
class LiveRange:
    """The statements between which a buffer holds a value.

    All three paths lie in the block of the first write. A use inside a nested loop counts as a use by that
    whole loop, since the value must survive every iteration.
    """

    buffer: Buffer
    producer: Pipe
    first_write: Path
    last_write: Path
    last_use: Path
    consumers: set[Pipe] = field(default_factory=set)

    def ends_before(self, path: Path) -> bool:
        """Say whether the buffer is dead by the time that the statement at `path` starts."""
        return self.last_use < path[: len(self.last_use)]


def live_ranges(body: Block) -> list[LiveRange]:
    """Return the live range of every buffer, in the order in which they begin."""
    found: dict[Buffer, LiveRange] = {}

    def visit(block: Block, outer: Path) -> None:
        for position, statement in enumerate(block):
            path = (*outer, position)
            if isinstance(statement, Loop):
                visit(statement.body, path)
            elif isinstance(statement, TileOp):
                for buffer in buffers_of(statement.reads):
                    live_range = found[buffer]
                    live_range.last_use = path[: len(live_range.first_write)]
                    live_range.consumers.add(statement.pipe)
                for buffer in buffers_of(statement.writes):
                    live_range = found.setdefault(buffer, LiveRange(buffer, statement.pipe, path, path, path))
                    live_range.last_use = live_range.last_write = path[: len(live_range.first_write)]

    visit(body, ())
    return list(found.values())


def queue_kind(live_range: LiveRange) -> str | None:
    """Return the kind of queue that a buffer needs, `in` or `out`, or None if scratch will do.

    Only a buffer that no pipe but the vector pipe touches can do without a queue.
    """
    if live_range.producer != "vector":
        return "in"
    return "out" if live_range.consumers - {"vector"} else None
