"""The interface between a configured build and its build system."""

from collections.abc import Sequence
from typing import Protocol

from harness.cache.set_aside import SetAside
from harness.model import Case


class BuildSystem(Protocol):
    """A `folder` is a build folder's real path."""

    title: str
    # The file whose presence says that a folder has been configured.
    cache_file: str
    # A part of the paths of the directories where it keeps files for itself.
    private: str
    # Whether a build script can list the build folder. If not, what is there is no input of configuring.
    has_globs: bool

    def settings(self, folder: str) -> dict[str, str]:
        """Return the options and tools that a folder is configured with. A new one has none."""

    def prepare(self, folder: str, is_known: bool, set_aside: SetAside) -> list[str]:
        """Have the next configure run remember nothing, and return the paths that this has created.

        `is_known` says if the folder is on record.
        """

    def configure_command(self, case: Case, source: str, folder: str, is_again: bool) -> list[str]: ...

    def keeps_track_of(self, path: str, used_the_network: bool) -> bool:
        """Whether a file that it wrote is a download or the like, which the harness is to leave alone."""

    def objection(self, folder: str) -> str:
        """Return why a folder cannot be built as it is configured, or nothing."""

    def build_command(self, folder: str, targets: Sequence[str], jobs: int) -> list[str]:
        """It goes on after an error."""

    def clean_command(self, folder: str) -> list[str]: ...

    def is_quick(self, folder: str) -> bool:
        """Whether its tool is worth asking even for targets that are known to be up to date."""

    def target_names(self, folder: str) -> list[str]: ...

    def artifacts(self, folder: str) -> dict[str, list[str]]:
        """For each target that makes only known files, return those and those of all that it needs."""
