"""What a `cmake` or `meson` build requires. Every run imports this module, so it stays light."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, cast

from harness.deps.installed import beside_own_python
from harness.model import Case, Context, Outcome, Requirements, Schema

if TYPE_CHECKING:
    from harness.builds.systems.system import BuildSystem
    from harness.process.job import JobContext


class _ConfiguredBuild(ABC):
    """Only builds are of these kinds, so their keys are declared with those of builds."""

    schema: ClassVar[Schema] = {}

    def __init__(self) -> None:
        # The folders that this run has built in. Cases may be using what is there.
        self._in_use: set[str] = set()

    @abstractmethod
    def tools(self) -> list[str]: ...

    @abstractmethod
    def system(self) -> "BuildSystem": ...

    def requirements(self, case: Case) -> Requirements:
        return Requirements(tools=self.tools(), exclusive=[f"the folder {case.settings['build']}"])

    def run(self, case: Case, context: Context) -> Outcome:
        from harness.builds.configured.building import build

        return build(self.system(), case, cast("JobContext", context), self._in_use)


class CMakeBuild(_ConfiguredBuild):
    def tools(self) -> list[str]:
        return ["cmake"]

    def system(self) -> "BuildSystem":
        from harness.builds.systems.cmake import CMake

        return CMake()


class MesonBuild(_ConfiguredBuild):
    def tools(self) -> list[str]:
        return [beside_own_python("meson"), beside_own_python("ninja")]

    def system(self) -> "BuildSystem":
        from harness.builds.systems.meson import Meson

        return Meson()
