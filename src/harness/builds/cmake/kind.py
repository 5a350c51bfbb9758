"""What a `cmake` build requires. Every run of a project that has one imports this, so it stays light."""

from typing import TYPE_CHECKING, ClassVar, cast

from harness.model import Case, Context, Outcome, Requirements, Schema

if TYPE_CHECKING:
    from harness.process.job import JobContext

# The target that stands for a build with no `targets`.
ALL = "all"


class CMakeBuild:
    """Only builds are of this kind, so its keys are declared with theirs."""

    schema: ClassVar[Schema] = {}

    def __init__(self) -> None:
        # The folders that this run has built in. Cases may be using what is there.
        self._in_use: set[str] = set()

    def requirements(self, case: Case) -> Requirements:
        return Requirements(tools=["cmake"], exclusive=[f"the folder {case.settings['build']}"])

    def run(self, case: Case, context: Context) -> Outcome:
        from harness.builds.cmake.building import build

        return build(case, cast("JobContext", context), self._in_use)
