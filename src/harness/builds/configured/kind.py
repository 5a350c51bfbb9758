"""Presents configured builds to the engine as a kind of case.

A run with nothing to do needs only `requirements`, so the code that builds is imported when it is first used.
"""

from typing import TYPE_CHECKING, ClassVar, cast

from harness.builds.systems.registry import build_system_for
from harness.model import Case, Context, Outcome, Requirements, Schema

if TYPE_CHECKING:
    from harness.process.job import JobContext


class ConfiguredBuildKind:
    """The kind `build:NAME`, where NAME is a key of `BUILD_SYSTEMS`.

    Its `schema` is empty, because the manifest loader checks a build against the build system's own schema.
    """

    schema: ClassVar[Schema] = {}

    def __init__(self, kind: str) -> None:
        self._system = build_system_for(kind)
        # The directories that this run has built in. Cases may be using what is there.
        self._used_dirs: set[str] = set()

    def requirements(self, case: Case) -> Requirements:
        return Requirements(
            tools=self._system.required_tools(), exclusive=[f"the directory {case.settings['build']}"]
        )

    def run(self, case: Case, context: Context) -> Outcome:
        from harness.builds.configured.build import run_configured_build

        return run_configured_build(self._system, case, cast("JobContext", context), self._used_dirs)
