"""How a run is to be done."""

from typing import NamedTuple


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

    @property
    def stores_verdicts(self) -> bool:
        return not self.update and not self.arguments
