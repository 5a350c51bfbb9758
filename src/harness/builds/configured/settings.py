"""Finds the settings that the user has made in a build directory, which configuring afresh would lose."""

import os
from collections.abc import Mapping

from harness.builds.systems.system import BuildSystem
from harness.deps.digests import digest_data
from harness.model import Case, Completed
from harness.process.job import JobContext, Program

_MAX_SETTINGS_SHOWN = 5


class ManualSettingsError(Exception):
    """A build directory has settings that were made by hand. The message names them, and says what to do."""


def source_directory(case: Case, context: JobContext) -> str:
    """Return the absolute path of the build's `source`."""
    return os.path.normpath(context.root / str(case.settings["source"]))


def digest_settings(system: BuildSystem, build_dir: str) -> dict[str, str]:
    """Return a digest of each of the directory's settings. The values may be secret, and are not stored."""
    return {name: digest_data(value) for name, value in system.read_settings(build_dir).items()}


def check_no_manual_settings(
    system: BuildSystem, case: Case, context: JobContext, build_dir: str, recorded: Mapping[str, str]
) -> Completed | None:
    """Raise `ManualSettingsError` if a setting is neither as `recorded` nor as a new directory would have it.

    To learn the latter, a scratch directory is configured. If that command fails, return how it ended.
    """
    settings = system.read_settings(build_dir)
    unknown = {name: value for name, value in settings.items() if recorded.get(name) != digest_data(value)}
    if not unknown:
        return None
    fresh_dir = f"{context.scratch}/new-folder"
    command = system.configure_command(case, source_directory(case, context), fresh_dir, False)
    ended = context.run(Program(command, context.environment, capture=True, quiet=True, is_observed=False))
    if ended.status:
        return ended
    fresh = {
        name: value.replace(fresh_dir, build_dir) for name, value in system.read_settings(fresh_dir).items()
    }
    if names := sorted(name for name, value in unknown.items() if fresh.get(name) != value):
        if len(names) > _MAX_SETTINGS_SHOWN:
            names[_MAX_SETTINGS_SHOWN:] = ["..."]
        build = case.settings["build"]
        raise ManualSettingsError(
            f"({build} has settings that were made by hand: {', '.join(names)})\n"
            f"The harness would lose them. Put them in the manifest, or give the build another folder. "
            f"To give them up, delete {build}/{system.cache_file}."
        )
    return None
