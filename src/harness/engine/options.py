"""The options that say how a run is to be done. `commands.request` holds those that say what to run."""

import os
from typing import NamedTuple


def available_cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Options(NamedTuple):
    """The options of a run. Most are named as on the command line."""

    jobs: int = 1
    force: bool = False
    stop_at_failure: bool = False
    repeat: int | None = None
    no_skips: bool = False
    build_only: bool = False
    update: bool = False
    # --cov.
    covered: bool = False
    # What follows `--`, for the kinds that wrap a test runner.
    arguments: tuple[str, ...] = ()
    # The directory of --cache, and the limit of --cache-size if one was given.
    cache: str = ""
    cache_bytes: int | None = None

    @property
    def reuses_verdicts(self) -> bool:
        """Whether a case's cached pass may stand in for running it."""
        return not (self.force or self.repeat or self.arguments)

    @property
    def stores_verdicts(self) -> bool:
        """Whether the pass of a case that runs is cached."""
        return not self.update and not self.arguments
