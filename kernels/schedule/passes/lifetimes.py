"""When each buffer is live, and which pipes touch it."""

from dataclasses import dataclass, field

from kernels.schedule.nest import Block, Buffer, Loop, Pipe, TileOp, buffers_of

# Where a statement is: its position in the top block, then in that loop's body, and so on.
Path = tuple[int, ...]


@dataclass
class LiveRange:
    """The statements that first write, last write and last use a buffer, in the block where it begins."""

    buffer: Buffer
    producer: Pipe
    first_write: Path
    last_write: Path
    last_use: Path
    consumers: set[Pipe] = field(default_factory=set)

    def ends_before(self, path: Path) -> bool:
        return self.last_use < path[: len(self.last_use)]


def live_ranges(body: Block) -> list[LiveRange]:
    """In the order in which they begin."""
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
    """A buffer that passes from one pipe to another needs a queue."""
    if live_range.producer != "vector":
        return "in"
    return "out" if live_range.consumers - {"vector"} else None
