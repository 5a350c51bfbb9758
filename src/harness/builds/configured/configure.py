"""Configures a build directory as if it were new, whenever something that configuring read has changed.

A build system caches options and the results of its searches, so simply running it again could give another
result than a clean build. Its cache and all that it wrote are therefore removed first. That would also lose
any setting that the user made by hand, so a directory that has one is rejected.
"""

import os
from collections.abc import Mapping
from functools import partial

from harness.builds.accesses import BuildAccesses
from harness.builds.staleness import remove_products
from harness.builds.state import BuildState, Step, product_dependencies
from harness.builds.systems.system import BuildSystem
from harness.deps.digests import digest_data
from harness.deps.fingerprints import STAT_KINDS, always_stale, search_path_dependency
from harness.deps.observer import trace
from harness.deps.recorder import Recorder
from harness.layout import relative
from harness.model import Case, Completed, Dependency
from harness.process.job import JobContext, Program

# These keep their new time stamps: the build tool configures again if they are older than the build scripts.
_BUILD_TOOL_FILES = ("Makefile", "build.ninja")
# The kinds of dependency that come from looking for a file, and not from reading it.
_LOOKUP_KINDS = (*STAT_KINDS, "names")

_MAX_SETTINGS_SHOWN = 5


class Configuration:
    """The configure step of an observed build, which it keeps in `state.configure`."""

    def __init__(
        self,
        system: BuildSystem,
        case: Case,
        context: JobContext,
        recorder: Recorder,
        state: BuildState,
        build_dir: str,
    ) -> None:
        self._context, self._recorder, self._state, self._build_dir = context, recorder, state, build_dir
        self._system, self._case, self._root = system, case, context.job.root
        self._command = partial(system.configure_command, case, source_directory(case, context), build_dir)
        self._signature = digest_data([self._command(False), context.job.setup_digest])

    def dependencies(self) -> list[Dependency]:
        """Return all that must hold for the directory to count as configured."""
        if step := self._state.configure:
            return [*step.dependencies, *product_dependencies(step.products)]
        return [always_stale("it is not configured")]

    def reason_to_run(self, is_first: bool) -> str:
        """Return why the directory must be configured, or an empty string if it is up to date.

        An `always` dependency counts only for the first task of a run, or every later one would configure
        too.
        """
        if self._state.configure and self._state.configure.signature != self._signature:
            return "its settings changed"
        counted = (each for each in self.dependencies() if is_first or each.kind != "always")
        return next(self._recorder.translator.check().changes(counted), "")

    def reconfigure_in_place(self) -> Completed:
        """Configure again and remove nothing, since cases are using the directory.

        The result may differ from a new directory's, so the next run configures afresh.
        """
        earlier = self._state.configure.products if self._state.configure else {}
        self._state.calls = []
        try:
            return self._context.execute(self._command(True), capture=True)
        finally:
            step = self._record(has_failed=False)
            dependencies = [
                *step.dependencies,
                always_stale("it was configured again in the middle of a run"),
            ]
            current = self._recorder.translator.current
            products = {
                path: product._replace(fingerprint=current("product", path).fingerprint)
                for path, product in {**step.products, **earlier}.items()
                if os.path.lexists(os.path.join(self._root, path))
            }
            self._state.configure = step._replace(dependencies=dependencies, products=products)

    def configure_afresh(self) -> Completed:
        """Remove all that the last configure step wrote, and configure again.

        A file that comes out the same gets its old time stamp back, so that the build tool rebuilds nothing
        for it. Raises `ManualSettingsError` before it removes anything, if the user has changed a setting.
        """
        state, check = self._state, self._recorder.translator.check()
        if ended := check_no_manual_settings(
            self._system, self._case, self._context, self._build_dir, state.settings
        ):
            return ended
        earlier = state.configure.products if state.configure else {}
        times = {
            each: os.stat(os.path.join(self._root, each.path), follow_symlinks=False).st_mtime_ns
            for each in product_dependencies(earlier)
            if not check.change(each) and os.path.basename(each.path) not in _BUILD_TOOL_FILES
        }
        remove_products(self._context, earlier, check, self._build_dir)
        has_record = state.configure is not None
        self._recorder.note_created(
            self._system.reset_configuration(self._build_dir, has_record, self._context.set_aside)
        )
        state.configure, state.calls, status = None, [], 1
        try:
            ended = self._context.execute(self._command(False), capture=True)
            status = ended.status
        finally:
            self._record(has_failed=bool(status))
        check = self._recorder.translator.check()
        for each, time_ns in times.items():
            if not check.change(each):
                os.utime(os.path.join(self._root, each.path), ns=(time_ns, time_ns), follow_symlinks=False)
        return ended

    def _record(self, has_failed: bool) -> Step:
        """Record the configure command that has just ended as a step, with its settings and artifacts."""
        observed, translator = self._recorder.take(), self._recorder.translator
        accesses = BuildAccesses(observed, translator, BuildState(steps=self._state.steps), self._build_dir)
        indices = range(len(observed.accesses))
        system = self._system
        used_network = any(each[0] == trace.NETWORK for each in observed.accesses)
        products = {
            path: product
            for path, product in accesses.products(indices).items()
            if not system.is_download(path, used_network)
        }
        found = [
            each
            for each in accesses.dependencies(indices)
            if each.path not in products and not self._is_self_inspection(each)
        ]
        # CMake derives prefixes from PATH, so a new directory there may change what `find_package` finds.
        found.append(search_path_dependency(self._context.environment.get("PATH", os.defpath), self._root))
        if has_failed or observed.interruptions:
            found.append(always_stale("it could not configure"))
        self._state.configure = Step(translator.finalize(found), products, signature=self._signature)
        self._state.settings = digest_settings(system, self._build_dir)
        artifacts = {} if has_failed else system.artifacts(self._build_dir)
        self._state.artifacts = {
            name: sorted(relative(self._root, path) for path in paths) for name, paths in artifacts.items()
        }
        return self._state.configure

    def _is_self_inspection(self, dependency: Dependency) -> bool:
        """Say whether the build system only looked for its own files, of which a new directory has none."""
        kind, path, _ = dependency
        if kind in _LOOKUP_KINDS and f"/{self._system.private_directory}/" in f"{path}/":
            return True
        lists_build_dir = kind == "names" and path == self._recorder.translator.name(self._build_dir)
        return lists_build_dir and not self._system.supports_globs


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
            f"The harness would lose them. Put them in the manifest, or give the build another directory. "
            f"To give them up, delete {build}/{system.cache_file}."
        )
    return None
