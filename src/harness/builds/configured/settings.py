"""Finds the settings that a person has made in a build folder, which configuring it afresh would lose."""

import os
from collections.abc import Mapping

from harness.builds.systems.system import BuildSystem
from harness.deps.digests import digest_data
from harness.model import Case, Completed
from harness.process.job import JobContext, Program

_MAX_NAMED = 5


class ConfiguredByHand(Exception):
    """The message names the settings, and says what to do."""


def source_of(case: Case, context: JobContext) -> str:
    return os.path.normpath(context.root / str(case.settings["source"]))


def digests_of_settings(system: BuildSystem, folder: str) -> dict[str, str]:
    return {name: digest_data(value) for name, value in system.settings(folder).items()}


def require_no_hand_settings(
    system: BuildSystem, case: Case, context: JobContext, folder: str, recorded: Mapping[str, str]
) -> Completed | None:
    """Raise `ConfiguredByHand` if a setting is neither as the harness left it, nor as in a new folder.

    To learn the latter, a new folder is configured. If that fails, return how it ended.
    """
    settings = system.settings(folder)
    unknown = {name: value for name, value in settings.items() if recorded.get(name) != digest_data(value)}
    if not unknown:
        return None
    trial = f"{context.scratch}/new-folder"
    command = system.configure_command(case, source_of(case, context), trial, False)
    ended = context.run(Program(command, context.environment, capture=True, quiet=True, is_observed=False))
    if ended.status:
        return ended
    usual = {name: value.replace(trial, folder) for name, value in system.settings(trial).items()}
    if names := sorted(name for name, value in unknown.items() if usual.get(name) != value):
        listed = ", ".join(names[:_MAX_NAMED]) + ", ..." * (len(names) > _MAX_NAMED)
        build = case.settings["build"]
        raise ConfiguredByHand(
            f"({build} has settings that were made by hand: {listed})\n"
            f"The harness would lose them. Put them in the manifest, or give the build another folder. "
            f"To give them up, delete {build}/{system.cache_file}."
        )
    return None
