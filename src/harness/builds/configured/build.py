"""Runs a configured build: configures it, builds its targets in one call, and reports which of them failed.

With the observer, both phases are incremental. Without it nothing is known of what they read, so each run
starts from nothing.
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Protocol

from harness.builds.configured.configure import (
    Configuration,
    ManualSettingsError,
    check_no_manual_settings,
    digest_settings,
    source_directory,
)
from harness.builds.incremental import IncrementalBuild
from harness.builds.staleness import remove_products
from harness.builds.state import BuildState, Call, Product, Step, load_state, save_state
from harness.builds.systems.system import BuildSystem
from harness.deps.check import DependencyCheck
from harness.deps.file_digests import FileDigests
from harness.deps.recorder import Recorder
from harness.errors import suggestion
from harness.layout import relative
from harness.model import ALL_TARGETS, Case, Completed, Dependency, InnerTest, Outcome
from harness.process.job import JobContext

# Progress lines, and the build tools' own remarks on a failure, which bury the compiler's message.
_NOISE = re.compile(
    r"\[ *\d+(%|/\d+)\] |-- |g?make(\[\d+\])?: (?!\*\*\* No rule)|ninja: (?!error)|FAILED: |$"
)
_MAX_ERROR_LINES = 60

_UNOBSERVED_STEP = "unobserved"


def run_configured_build(
    system: BuildSystem, case: Case, context: JobContext, used_dirs: set[str]
) -> Outcome:
    """Configure and build a task's targets, and return the outcome.

    After a failure, the outcome lists each target as an inner test, so that only the cases which need a
    failed target are blocked. `used_dirs` are the directories that this run has built in. This one is added.
    """
    build_dir = os.path.realpath(context.root / case.settings["build"])
    targets, recorder = case.settings.get("targets", [ALL_TARGETS]), context.recorder
    is_first = build_dir not in used_dirs
    used_dirs.add(build_dir)
    builder: _Builder
    try:
        if recorder and not recorder.unobserved_reason:
            builder = _ObservedBuilder(system, case, context, recorder, build_dir, is_first)
        else:
            builder = _UnobservedBuilder(system, case, context, build_dir, is_first)
        ended = builder.configure()
    except ManualSettingsError as error:
        return _failure(str(error))
    except OSError as error:
        return _failure(f"(cannot configure in {case.settings['build']}: {error.strerror})")
    if ended and ended.status:
        return _failure(f"({system.display_name} could not configure)\n{_error_excerpt(ended)}")
    if reason := system.unsupported_reason(build_dir):
        return _failure(f"({reason})")

    def build(names: Sequence[str], quiet: bool = True) -> Completed:
        def start(wanted: Sequence[str], variables: Mapping[str, str]) -> Completed:
            command = system.build_command(build_dir, wanted, context.jobs)
            return context.execute(command, capture=True, quiet=quiet, env=variables)

        return builder.build(names, start)

    ended = build(targets, quiet=False)
    if not ended.status:
        return Outcome(True, reused=not builder.has_built)
    known = system.target_names(build_dir)
    failed = _find_failed_targets(targets, lambda names: not build(names).status, builder.is_missing_artifact)
    unknown = [
        f"there is no target '{name}'.{suggestion(name, known)}"
        for name in failed
        if known and name not in (ALL_TARGETS, *known)
    ]
    title = f"(could not build {', '.join(sorted(failed)) or 'everything in one call'})"
    tests = [InnerTest(target, "failed" if target in failed else "passed") for target in targets]
    return _failure("\n".join([title, *unknown, _error_excerpt(ended)]), tests)


def _failure(message: str, tests: Sequence[InnerTest] = ()) -> Outcome:
    """Return the outcome of a broken build, which `xfail` does not excuse and the log need not explain."""
    return Outcome(False, message, tests=tests, broken=True, explained=True)


class _Builder(Protocol):
    """The two phases of a configured build, which differ with and without the observer."""

    @property
    def has_built(self) -> bool:
        """Whether any file may have been built. If none was, the build is reported as cached."""

    def configure(self) -> Completed | None:
        """Configure the directory if that is needed, and return how it ended, or else None."""

    def build(
        self, targets: Sequence[str], start: Callable[[Sequence[str], Mapping[str, str]], Completed]
    ) -> Completed:
        """Bring the targets up to date. `start` runs the build tool on targets, with variables added."""

    def is_missing_artifact(self, target: str) -> bool:
        """Say whether a missing file proves that a target has failed, without building it again."""


class _ObservedBuilder:
    """A builder that redoes only what is stale, and reports to the recorder what the result depends on."""

    def __init__(
        self,
        system: BuildSystem,
        case: Case,
        context: JobContext,
        recorder: Recorder,
        build_dir: str,
        is_first: bool,
    ) -> None:
        self._context, self._recorder, self._build_dir = context, recorder, build_dir
        self._system = system
        self._is_first, self._is_forced = is_first, context.job.force or case.cache is False
        self._build = IncrementalBuild(case, context, recorder, context.job.setup_digest, build_dir)
        self._configuration = Configuration(system, case, context, recorder, self._build.state, build_dir)

    @property
    def has_built(self) -> bool:
        return self._build.has_built

    def configure(self) -> Completed | None:
        reason = self._configuration.reason_to_run(self._is_first)
        if not reason and not (self._is_forced and self._is_first):
            return None
        self._context.log(f"configuring: {reason or 'it was asked to run'}")
        try:
            if self._is_first:
                return self._configuration.configure_afresh()
            return self._configuration.reconfigure_in_place()
        finally:
            self._build.save()

    def build(
        self, targets: Sequence[str], start: Callable[[Sequence[str], Mapping[str, str]], Completed]
    ) -> Completed:
        """Bring the targets up to date, asking the build tool only for those not known to be so."""
        state, ended = self._build.state, Completed(0, b"", b"")
        self._build.remove_stale()
        built = {target for call in state.calls for target in call.targets}
        already_built = self._already_built([target for target in targets if target not in built])
        if wanted := [target for target in targets if target not in built and target not in already_built]:
            ended = self._build.build(partial(start, wanted), wanted)[0]
        # Building the others may have made some of these stale after all.
        if wanted and not ended.status and self._already_built(already_built) != already_built:
            return self.build(targets, start)
        if already_built and not ended.status:
            # Record the skipped targets as if the tool had been called for them.
            paths = (path for target in already_built for path in state.artifacts[target])
            state.calls.append(Call(frozenset(already_built), frozenset(state.upstream_steps(paths)), ()))
        self._build.save()
        calls = [call for call in state.calls if not call.targets.isdisjoint(targets)]
        self._recorder.add(self._configuration.dependencies())
        for call in calls:
            self._recorder.add(state.call_dependencies(call), written=state.products(call.steps))
        return ended

    def _already_built(self, targets: Sequence[str]) -> list[str]:
        """Return the targets whose artifacts are all up to date, if the build system lets them be skipped."""
        state = self._build.state
        if not targets or self._is_forced or not self._system.can_skip_built_targets(self._build_dir):
            return []
        products = state.products().keys()
        return [
            name for name in targets if name in state.artifacts and products >= set(state.artifacts[name])
        ]

    def is_missing_artifact(self, target: str) -> bool:
        # Ninja builds nothing at all if it does not know one target, and then a missing file proves nothing.
        paths = self._build.state.artifacts.get(target, ()) if self.has_built else ()
        return not all(os.path.exists(self._context.root / path) for path in paths)


def _find_failed_targets(
    targets: Sequence[str], succeeds: Callable[[Sequence[str]], bool], is_known_to_fail: Callable[[str], bool]
) -> set[str]:
    """Return the targets that fail to build, after a call for them all has failed.

    Those that `is_known_to_fail` does not name are built again, and bisected if that fails. This is cheap,
    since the good targets are up to date by now.
    """
    if len(targets) == 1:
        return set(targets)
    failed = set(filter(is_known_to_fail, targets))
    rest = [target for target in targets if target not in failed]
    for part in [rest] if failed else [rest[: len(rest) // 2], rest[len(rest) // 2 :]]:
        if part and not succeeds(part):
            failed |= _find_failed_targets(part, succeeds, lambda _: False)
    return failed


def _error_excerpt(ended: Completed) -> str:
    """Return the part of a failed command's output around its first error, which is the one that matters."""
    lines = (ended.stdout + ended.stderr).decode(errors="surrogateescape").splitlines()
    # Ninja repeats the command after each FAILED.
    kept = [
        line
        for line, above in zip(lines, ["", *lines], strict=False)
        if not _NOISE.match(line) and not above.startswith("FAILED: ")
    ]
    first = next((number for number, line in enumerate(kept) if re.search(r"\b[Ee]rror\b", line)), 0)
    # The lines before an error often say where it was included or instantiated from.
    kept = kept[max(0, first - _MAX_ERROR_LINES // 4) :]
    if len(kept) > _MAX_ERROR_LINES:
        kept[_MAX_ERROR_LINES:] = [f"[{len(kept) - _MAX_ERROR_LINES} more lines. See the log.]"]
    return "\n".join(kept or lines[-_MAX_ERROR_LINES:])


class _UnobservedBuilder:
    """A builder for when nothing is observed: it resets, configures and cleans the directory in each run.

    Its products are the files that appear in the directory while it runs. Such a file may be the user's, so
    it is only ever set aside, and never deleted.
    """

    has_built = True

    def __init__(
        self, system: BuildSystem, case: Case, context: JobContext, build_dir: str, is_first: bool
    ) -> None:
        self._case, self._context, self._build_dir = case, context, build_dir
        self._system, self._root = system, context.job.root
        self._is_first = is_first
        self._must_clean = False

    def configure(self) -> Completed | None:
        """Reset and configure the directory, unless an earlier task of this run has done so."""
        if not self._is_first:
            return None
        state = load_state(self._root, self._case)
        if ended := check_no_manual_settings(
            self._system, self._case, self._context, self._build_dir, state.settings
        ):
            return ended
        remove_products(
            self._context, state.all_products(), DependencyCheck(FileDigests(self._root), {}), self._build_dir
        )
        # If it is still configured, someone else did that, and may have left products that are not on record.
        self._must_clean = os.path.exists(f"{self._build_dir}/{self._system.cache_file}")
        self._system.reset_configuration(self._build_dir, not self._must_clean, self._context.set_aside)
        save_state(self._root, self._case, BuildState())
        command = self._system.configure_command(
            self._case, source_directory(self._case, self._context), self._build_dir, False
        )
        return self._run_and_record(lambda: self._context.execute(command, capture=True))

    def build(
        self, targets: Sequence[str], start: Callable[[Sequence[str], Mapping[str, str]], Completed]
    ) -> Completed:
        if self._must_clean:
            self._must_clean = False
            ended = self._context.execute(self._system.clean_command(self._build_dir), capture=True)
            if ended.status:
                return ended
        return self._run_and_record(lambda: start(targets, {}))

    def is_missing_artifact(self, target: str) -> bool:
        return False

    def _run_and_record(self, work: Callable[[], Completed]) -> Completed:
        """Run a command, and save the files that have appeared as the products of one step."""
        before = self._list_files()
        try:
            return work()
        finally:
            state, check = load_state(self._root, self._case), DependencyCheck(FileDigests(self._root), {})
            paths = {*state.products(), *(self._list_files() - before)}
            products = {
                path: Product(check.fingerprint(Dependency("product", path, "")), False) for path in paths
            }
            settings = digest_settings(self._system, self._build_dir)
            steps = {_UNOBSERVED_STEP: Step((), products)}
            save_state(self._root, self._case, BuildState(steps=steps, settings=settings))

    def _list_files(self) -> set[str]:
        walk = os.walk(self._build_dir)
        return {relative(self._root, f"{directory}/{name}") for directory, _, names in walk for name in names}
