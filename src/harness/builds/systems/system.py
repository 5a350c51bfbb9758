"""Defines `BuildSystem`, the interface through which the harness drives CMake, Meson and the like.

To add one, subclass `BuildSystem` in a new file of this directory, and list an instance in `registry.py`. Its
key there becomes a key of a manifest's build, as in `builds: {native: {autotools: {source: lib}}}`, with
validation and editor completion. This is a whole build system:

    class Autotools(BuildSystem):
        display_name = "Autotools"
        schema = {"description": "Builds with `configure` and Make.", "properties": {}}
        cache_file = "config.status"
        private_directory = ".harness"

        def required_tools(self):
            return ["make"]

        def configure_command(self, case, source_dir, build_dir, reconfigure):
            flags = [f"CFLAGS={' '.join(case.coverage_flags)}"] if case.coverage_flags else []
            script = 'mkdir -p "$0" && cd "$0" && exec "$@"'
            return ["sh", "-c", script, build_dir, f"{source_dir}/configure", *flags]

        def build_command(self, build_dir, targets, jobs):
            return ["make", "-C", build_dir, f"-j{jobs}", "-k", *targets]

        def clean_command(self, build_dir):
            return ["make", "-C", build_dir, "clean"]

A build system only says which commands to run, and reads the files that they leave. The harness runs the
commands under the observer, and works out from that what is stale. A build goes through these stages:

1. If the directory is new, or anything that configuring read has changed: `read_settings`, to protect what
   the user set by hand; `reset_configuration`; `configure_command`; then `is_download`, `read_settings` and
   `artifacts`, to record the result.
2. `unsupported_reason`, which may end the build with an error.
3. `build_command`, for the targets that are not known to be up to date. Stale products are removed first.
4. After a failure: `target_names`, and `build_command` for subsets of the targets, to find the failed ones.

Rebuilds are finest if `build_command` ends up running Make or Ninja, whose recipes the observer can tell
apart. Under another build tool, only the compilers that it starts are steps of their own.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from harness.cache.set_aside import SetAside
from harness.model import Case, Schema


class BuildSystem(ABC):
    """A program that configures a build directory, in which a build tool then builds named targets.

    One instance serves all builds, on several threads, so it must keep no state. Its module is imported even
    by runs that have nothing to do, so it should import little.

    `source_dir` and `build_dir` are absolute, and `build_dir` has no symbolic link in it. A command is a list
    of arguments, run without a shell and with the build's own environment variables. It must not rely on its
    working directory.
    """

    # Its name in messages.
    display_name: ClassVar[str]
    # A JSON Schema with a `description`, and the `properties` that it takes in a manifest. The harness adds
    # `source`, `build` and `targets`.
    schema: ClassVar[Schema]
    # The file that holds a directory's configuration, from `build_dir`. The directory counts as configured if
    # this exists, and deleting it must make the build system forget all its settings. The harness does delete
    # it, so it must be one that `configure_command` writes.
    cache_file: ClassVar[str]
    # The subdirectory of `build_dir` for its own files. The harness keeps the build's state there, and
    # creates the directory if need be.
    private_directory: ClassVar[str]
    # Whether a project's build scripts can list directories, as `file(GLOB)` does. If they cannot, a new file
    # in `build_dir` is no reason to configure again.
    supports_globs: ClassVar[bool] = True

    @abstractmethod
    def required_tools(self) -> list[str]:
        """Return the programs that must be installed, as names on PATH or as paths.

        The build is blocked if one is missing, and everything is rebuilt if one changes.
        """

    @abstractmethod
    def configure_command(self, case: Case, source_dir: str, build_dir: str, reconfigure: bool) -> list[str]:
        """Return the command that configures `build_dir`, and creates it if it does not exist.

        The manifest's keys are in `case.settings`. If `case.coverage_flags` is not empty, the command must
        have the code compiled and linked with those flags, or with the build system's equivalent.

        With `reconfigure`, the directory is configured already and cases are using it, so it must be updated
        in place. Equal arguments must give an equal command: a change to it makes the harness configure anew.
        """

    @abstractmethod
    def build_command(self, build_dir: str, targets: Sequence[str], jobs: int) -> list[str]:
        """Return the command that builds all of `targets` in one call, with up to `jobs` processes.

        It should keep going after an error, so that a broken target blocks only the cases that need it. The
        target `all` stands for the whole build, including the programs that only its tests need. It is the
        default, so translate it if the build tool has no target of that name.
        """

    @abstractmethod
    def clean_command(self, build_dir: str) -> list[str]:
        """Return the command that removes what has been built. Only a build that is not observed needs it."""

    def read_settings(self, build_dir: str) -> dict[str, str]:
        """Return the options and compilers that a directory is configured with, by the names users know.

        A directory that is missing or not configured has none. Before it resets a directory, the harness
        looks for settings that neither it nor a new directory would have given, and fails the build rather
        than lose them. The default reports no settings, and so protects none.
        """
        return {}

    def reset_configuration(self, build_dir: str, has_record: bool, set_aside: SetAside) -> list[str]:
        """Make the next `configure_command` behave as in a new directory, and return the paths this created.

        The harness has already removed what it saw the last one write. Without `has_record` someone else may
        have configured the directory, so nothing in it may pass for up to date. Remove files only with
        `set_aside`, since they may be the user's. `harness clean` removes the absolute paths returned.
        """
        set_aside.take(f"{build_dir}/{self.cache_file}", is_replaceable=True)
        return []

    def is_download(self, path: str, used_network: bool) -> bool:
        """Say whether a file that configuring wrote is a fetched dependency, and must outlast a reset.

        `path` is from the project's root, or absolute outside it. `used_network` says whether that run of
        `configure_command` connected to a socket.
        """
        return False

    def is_internal(self, path: str) -> bool:
        """Say whether a product is the build system's own bookkeeping, which no test runs or loads.

        Where nothing is observed, tests depend on all other products. `path` is as for `is_download`.
        """
        return f"/{self.private_directory}/" in path

    def unsupported_reason(self, build_dir: str) -> str:
        """Return why the directory cannot be built as it is configured, or an empty string if it can."""
        return ""

    def target_names(self, build_dir: str) -> list[str]:
        """Return the names of the targets, so that a mistyped one gets a suggestion. It may be empty."""
        return []

    def artifacts(self, build_dir: str) -> dict[str, list[str]]:
        """Map each target to the absolute paths that it and its transitive dependencies produce.

        Leave out a target whose outputs are not all known. Such a target is taken to consist of everything
        that was built in the same call, which is safe but coarser.
        """
        return {}

    def can_skip_built_targets(self, build_dir: str) -> bool:
        """Say whether to leave a target out of `build_command` if all its `artifacts` are up to date.

        That happens when it was built as another target's dependency. It pays only with a build tool that is
        slow to find that it has nothing to do.
        """
        return False
