"""Connects a run with --cov to `harness.coverage`.

It gives each job the environment variables that turn measuring on, stores what each attempt measured, and at
the end merges the measurements of all results, cached ones included. Records and results refer to a stored
measurement by its digest.
"""

import glob
import os
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from harness.builds.state import input_paths, load_state
from harness.cache.inner_results import InnerResults, all_dependencies
from harness.cache.journal import Journal
from harness.coverage import instrumentation
from harness.coverage.model import Coverage
from harness.coverage.scope import CoverageScope
from harness.coverage.store import MeasurementStore, StoredCoverage
from harness.deps.file_digests import FileDigests
from harness.deps.store import DependencyStore
from harness.engine.options import Options
from harness.engine.plan import Plan
from harness.events import Result
from harness.layout import case_directory, relative
from harness.manifest.project import Project
from harness.model import ALL_TARGETS, Case, Dependency, Status
from harness.process.job import Job
from harness_hooks.channel import COMMON, LISTING, short_digest


class CoverageCollector:
    """The coverage state of one project, for one command."""

    def __init__(
        self, project: Project, files: FileDigests, dependencies: DependencyStore, temporary: str
    ) -> None:
        self._dependencies = dependencies
        self._temporary = temporary
        self._project = project
        self._root = project.root
        self._files = files
        builds = (build for build in project.shared.builds if build.is_configured)
        folders = [build.settings[key] for build in builds for key in ("build", "plain")]
        self.settings = project.shared.coverage
        self._scope = CoverageScope(self._root, self.settings, folders)
        self.store = MeasurementStore(self._root)

    @cached_property
    def _settings_path(self) -> str:
        return instrumentation.write_settings(self._root, self._scope.bases, self._temporary)

    def variables(self, folder: str, environment: Mapping[str, str]) -> dict[str, str]:
        """Return the environment variables that make a job's processes write their coverage to `folder`."""
        return instrumentation.startup_variables(
            self._settings_path, environment
        ) | instrumentation.output_variables(folder, COMMON)

    def is_intact(self, digests: Iterable[str]) -> bool:
        """Return whether all these measurements can still be loaded."""
        return all(map(self.store.load, digests))

    def collect(
        self, job: Job, written: Container[str], fresh: InnerResults
    ) -> tuple[list[str], tuple[str, ...], InnerResults]:
        """Store what an attempt at a job measured. `written` are the files that it was seen to write.

        Return the digests of all its measurements, the Python files that were measured outside any inner
        test, and the inner results of `fresh` with their own coverage filled in.
        """
        private = (f"{relative(self._root, job.scratch)}/", f"{case_directory(job.case.id)}/")
        parts = self.store.gather(
            job.coverage_directory, self._scope, lambda path: path in written or path.startswith(private)
        )
        inner_results, rest = {}, parts.get(short_digest(COMMON), StoredCoverage())
        for name, inner in fresh.items():
            part = parts.get(short_digest(name), StoredCoverage())
            # Python coverage is kept by line number, so it is stale once a measured file changes.
            dependencies = [
                Dependency("content", path, self._files.state(path).digest) for path in part.sources
            ]
            inner_results[name] = inner._replace(
                coverage=part.digests, dependencies=[*inner.dependencies, *dependencies]
            )
        is_tied = any(each and each.counters for each in map(self.store.load, rest.digests))
        return (
            [digest for part in parts.values() for digest in part.digests],
            rest.sources,
            _tie_together(inner_results, rest.digests) if is_tied else inner_results,
        )

    def gcno_files(self, build: Case) -> list[str]:
        """Return the .gcno files that a build was seen to write, and any that go with its outputs.

        For the output `tool` those are `tool.gcno`, `tool-main.gcno` and, if it is a directory, any below it.
        """
        products = load_state(self._root, build).products_for(build.settings.get("targets", [ALL_TARGETS]))
        found = {path for path in products if path.endswith(".gcno")}
        outputs = () if build.is_configured else build.outputs
        stems = {glob.escape(stem) for output in outputs for stem in (output, os.path.splitext(output)[0])}
        patterns = (stem + ending for stem in stems for ending in (".gcno", "-*.gcno", "/**/*.gcno"))
        return sorted(
            found.union(*(glob.glob(each, root_dir=self._root, recursive=True) for each in patterns))
        )

    def merge(self, results: Collection[Result], journal: Journal, jobs: int) -> Coverage:
        """Return the coverage of each source file over these results, or raise `CoverageError`."""
        from harness.coverage.report import compute_coverage

        measurements = (
            (result.case.id, measurement)
            for result in results
            for measurement in filter(None, map(self.store.load, result.coverage))
        )
        builds = [result.case for result in results if result.case.is_build and result.status == "passed"]
        records = [record for build in builds if (record := journal.records.get(build.cache_id))]

        def used_files() -> Iterator[str]:
            steps = (step for build in builds for step in load_state(self._root, build).steps.values())
            yield from (path for step in steps for path in input_paths(step))
            yield from (each.path for own in records for each in self._dependencies.unpack(own.dependencies))

        notes = [path for build in builds for path in self.gcno_files(build)]
        coverage = compute_coverage(self._scope, measurements, notes, used_files, jobs)
        coverage.warnings.extend(
            f"{result.case.id}: it {'crashed' if result.status is Status.CRASHED else 'timed out'}, "
            "so its counts may be left out."
            for result in results
            if result.status in (Status.CRASHED, Status.TIMEOUT) and not result.case.is_build
        )
        return coverage

    def threshold(self, plan: Plan, options: Options) -> float | None:
        """Return `fail_under` if it applies to a run of this plan, or else None.

        It applies only if every case of the `gate` runs whole. Arguments after `--` may leave any test out.
        """
        whole = {name for name, case in plan.tasks.items() if not case.tests}
        return self.settings.fail_under if self._gate_cases() <= whole and not options.arguments else None

    def _gate_cases(self) -> set[str]:
        project = self._project
        gate = [case for selector in self.settings.gate for case in project.selectors.select(selector)]
        return {case.id for case in gate or project.tasks.values() if not case.is_build}


def _tie_together(inner_results: InnerResults, digests: Sequence[str]) -> InnerResults:
    """Make inner results valid or stale all together, and give one of them the shared measurements.

    This is for a native library that is loaded into their runner, which counts lines for all tests at once.
    """
    shared = sorted(all_dependencies(inner_results.values()))
    rerun_reason = next((inner.rerun_reason for inner in inner_results.values() if inner.rerun_reason), "")
    # The holder must be the result of a test, and not of listing the tests.
    holder = next(
        (name for name, inner in inner_results.items() if inner.value and name[0] != LISTING[0]), None
    )
    return {
        name: inner._replace(
            dependencies=(),
            shared=shared,
            rerun_reason=rerun_reason,
            coverage=[*inner.coverage, *(digests if name == holder else ())],
        )
        for name, inner in inner_results.items()
    }
