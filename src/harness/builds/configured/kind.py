"""The kind of a build that a build system configures. A run with nothing to do imports only this."""

from typing import TYPE_CHECKING, ClassVar, cast

from harness.builds.systems.registry import system_of
from harness.model import Case, Context, Outcome, Requirements, Schema

if TYPE_CHECKING:
    from harness.process.job import JobContext


class ConfiguredBuildKind:
    """The kind `build:NAME`, where NAME is a build system. Its keys are declared with those of builds."""

    schema: ClassVar[Schema] = {}

    def __init__(self, kind: str) -> None:
        self._system = system_of(kind)
        # The folders that this run has built in. Cases may be using what is there.
        self._used_dirs: set[str] = set()

    def requirements(self, case: Case) -> Requirements:
        return Requirements(
            tools=self._system.required_tools(), exclusive=[f"the folder {case.settings['build']}"]
        )

    def run(self, case: Case, context: Context) -> Outcome:
        from harness.builds.configured.building import run_configured_build

        return run_configured_build(self._system, case, cast("JobContext", context), self._used_dirs)
