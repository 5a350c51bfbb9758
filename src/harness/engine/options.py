"""How a run is to be done."""

import os
from typing import NamedTuple


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Options(NamedTuple):
    jobs: int = 1
    force: bool = False
    stop_at_failure: bool = False
    repeat: int | None = None
    no_skips: bool = False
    build_only: bool = False
    update: bool = False
    covered: bool = False
    # What follows `--`, for the kinds that wrap a test runner.
    arguments: tuple[str, ...] = ()
    # The folder of a cache that checkouts share, and its cap if one was given.
    cache: str = ""
    cache_bytes: int | None = None

    @property
    def reuses_verdicts(self) -> bool:
        return not (self.force or self.repeat or self.arguments)

    @property
    def stores_verdicts(self) -> bool:
        return not self.update and not self.arguments
