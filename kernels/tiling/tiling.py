"""A Tiling: the integers, chosen once the sizes are known, that a compiled kernel runs with."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kernels.schedule.schedule import DEPTH, SHARES, tile_symbol


@dataclass(frozen=True)
class Tiling:
    """`form` numbers one of the kernel's forms. `cores` holds a count for each of its phases.

    On the host the cores are threads, and each one's work is cut into `parts` that another may take over.
    """

    form: int
    tiles: Mapping[str, int]
    cores: tuple[int, ...]
    depth: int
    shares: int
    estimate: float = field(default=0.0, compare=False)
    is_measured: bool = False
    parts: int = 1

    @property
    def symbols(self) -> dict[str, int]:
        tiles = {tile_symbol(name): length for name, length in self.tiles.items()}
        return {**tiles, DEPTH: self.depth, SHARES: self.shares}


@dataclass(frozen=True)
class TilingPin:
    """The parts of a tiling that a user has fixed. The search chooses the rest."""

    form: str | None = None
    tiles: Mapping[str, int] = field(default_factory=dict)
    cores: int | None = None
    buffers: int | None = None
    shares: int | None = None
