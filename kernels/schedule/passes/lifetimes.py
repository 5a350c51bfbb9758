"""When each buffer is live, and which pipes touch it."""

from dataclasses import dataclass, field

from kernels.schedule.nest import Block, Buffer, Loop, Pipe, Work, buffers_of

# Where a statement is: its position in the top block, then in that loop's body, and so on.
Path = tuple[int, ...]


@dataclass
class Lifetime:
    """The statements that first write, last write and last use a buffer, in the block where it begins."""

    buffer: Buffer
    producer: Pipe
    first: Path
    filled: Path
    last: Path
    consumers: set[Pipe] = field(default_factory=set)

    def ends_before(self, path: Path) -> bool:
        return self.last < path[: len(self.last)]


def lifetimes(body: Block) -> list[Lifetime]:
    """In the order in which they begin."""
    found: dict[Buffer, Lifetime] = {}

    def visit(block: Block, outer: Path) -> None:
        for position, statement in enumerate(block):
            path = (*outer, position)
            if isinstance(statement, Loop):
                visit(statement.body, path)
            elif isinstance(statement, Work):
                for buffer in buffers_of(statement.reads):
                    life = found[buffer]
                    life.last = path[: len(life.first)]
                    life.consumers.add(statement.pipe)
                for buffer in buffers_of(statement.writes):
                    life = found.setdefault(buffer, Lifetime(buffer, statement.pipe, path, path, path))
                    life.last = life.filled = path[: len(life.first)]

    visit(body, ())
    return list(found.values())


def queue_kind(life: Lifetime) -> str | None:
    """A buffer that passes from one pipe to another needs a queue."""
    if life.producer != "vector":
        return "in"
    return "out" if life.consumers - {"vector"} else None
