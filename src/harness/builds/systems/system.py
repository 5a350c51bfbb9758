"""The interface between a configured build and its build system."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from harness.cache.set_aside import SetAside
from harness.model import Case, Schema


class BuildSystem(ABC):
    """A generator of Make or Ninja files, such as CMake. A `folder` is a build folder's real path.

    It says only which commands to run. The harness observes them, and works out what is stale.
    """

    # Its name in messages.
    display_name: ClassVar[str]
    # A `description`, and the `properties` that it takes besides `source`, `build` and `targets`.
    schema: ClassVar[Schema]
    # The file, in the build folder, whose presence says that the folder has been configured.
    cache_file: ClassVar[str]
    # The build folder's subdirectory for its own files. The harness keeps its state there.
    private_directory: ClassVar[str]
    # Whether a build script can list the build folder. If not, what is there is no input of configuring.
    supports_globs: ClassVar[bool] = True

    @abstractmethod
    def required_tools(self) -> list[str]:
        """Return the programs that must be installed."""

    @abstractmethod
    def configure_command(self, case: Case, source_dir: str, build_dir: str, reconfigure: bool) -> list[str]:
        """Return the command that configures `folder`. The manifest's keys are in `case.settings`.

        Under --cov it must add `case.coverage_flags` to the flags for compiling and linking.
        """

    @abstractmethod
    def build_command(self, build_dir: str, targets: Sequence[str], jobs: int) -> list[str]:
        """Return the command that builds all of `targets` in one call, and goes on after an error.

        The target `all` stands for the whole build.
        """

    @abstractmethod
    def clean_command(self, build_dir: str) -> list[str]:
        """Return the command that removes what has been built."""

    def read_settings(self, build_dir: str) -> dict[str, str]:
        """Return the options and tools that a folder is configured with. A new folder has none.

        The harness refuses to reconfigure a folder whose settings a person has changed.
        """
        return {}

    def reset_configuration(self, build_dir: str, has_record: bool, set_aside: SetAside) -> list[str]:
        """Make the next configure run remember nothing, and return the paths that this has created.

        `is_known` says whether the harness has a record of the folder.
        """
        set_aside.take(f"{build_dir}/{self.cache_file}", is_replaceable=True)
        return []

    def is_internal(self, path: str) -> bool:
        """Say whether a file in the build folder is the system's own, which no test runs or loads."""
        return f"/{self.private_directory}/" in path

    def is_download(self, path: str, used_network: bool) -> bool:
        """Say whether a file that it wrote is a download or the like, which the harness must leave alone."""
        return False

    def unsupported_reason(self, build_dir: str) -> str:
        """Return why a folder cannot be built as it is configured, or nothing."""
        return ""

    def can_skip_built_targets(self, build_dir: str) -> bool:
        """Say whether its build tool is worth running even for targets that are known to be up to date."""
        return False

    def target_names(self, build_dir: str) -> list[str]:
        """Return the names of the targets, if it can, so that a mistyped one is reported as such."""
        return []

    def artifacts(self, build_dir: str) -> dict[str, list[str]]:
        """For each target that makes only known files, return those files and those of all that it needs."""
        return {}
