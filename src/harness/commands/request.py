"""Defines `Request`, a parsed command line.

It is apart from `parser.py` so that `doit SELECTOR` with no options can make one without importing argparse.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness.engine.options import Options
from harness.model import Shard


class Request(NamedTuple):
    """What a command is asked to select, and how to run it."""

    selectors: Sequence[str]
    params: Mapping[str, str]
    tags: Sequence[str] = ()
    variants: Sequence[str] = ()
    failed_only: bool = False
    verbose: bool = False
    options: Options = Options()
    shard: Shard | None = None
    # The address of a Dask scheduler.
    cluster: str = ""
    # The options to pass on to doit for the tasks of dodo.py.
    doit_options: Sequence[str] = ()
    # The start of the command line, if another program runs the harness for its user.
    program: Sequence[str] = ()
    # The Git ref of --cov-diff.
    diff_ref: str = ""

    @property
    def narrowing_option(self) -> str:
        """The name of an option that may run less than the selectors stand for, or an empty text."""
        given = {
            "--tag": self.tags,
            "--variant": self.variants,
            "--failed": self.failed_only,
            "--shard": self.shard,
            "--build-only": self.options.build_only,
            "`--`": self.options.arguments,
        }
        return next((option for option, value in given.items() if value), "")
