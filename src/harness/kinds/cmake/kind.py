"""What a `cmake` build requires. Every run of a project that has one imports this, so it stays light."""

from typing import ClassVar

from harness.model import Case, Context, Outcome, Requirements, Schema


class CMakeBuild:
    """Only builds are of this kind, so its keys are declared with theirs."""

    schema: ClassVar[Schema] = {}

    def requirements(self, case: Case) -> Requirements:
        return Requirements(tools=["cmake"], exclusive=[f"the folder {case.settings['build']}"])

    def run(self, case: Case, context: Context) -> Outcome:
        from harness.kinds.cmake.building import build

        return build(case, context)
