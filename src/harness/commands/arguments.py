"""Reads the selectors, options and params of a command line."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness.engine.options import Options
from harness.model import Shard


class Request(NamedTuple):
    selectors: Sequence[str]
    params: Mapping[str, str]
    tags: Sequence[str] = ()
    variants: Sequence[str] = ()
    failed_only: bool = False
    verbose: bool = False
    options: Options = Options()
    shard: Shard | None = None
    cluster: str = ""
    # The options that doit is to get for the ordinary tasks.
    doit_options: Sequence[str] = ()

    @property
    def narrowing_option(self) -> str:
        """An option by which less may run than the selectors stand for, if there is one."""
        given = {
            "--tag": self.tags,
            "--variant": self.variants,
            "--failed": self.failed_only,
            "--shard": self.shard,
            "--build-only": self.options.build_only,
            "`--`": self.options.arguments,
        }
        return next((option for option, value in given.items() if value), "")
