"""Defines `Job`, the data for one attempt at a case, and `JobContext`, through which a kind runs it.

A job is pickled to be sent to a warm worker. A context is made in whichever process runs the kind.
"""

import copy
import os
import signal
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from harness.cache.set_aside import SetAside
from harness.cache.stages import Stages
from harness.coverage.instrumentation import output_variables
from harness.deps.digests import digest_data
from harness.deps.file_digests import MISSING
from harness.layout import case_directory
from harness.masking import Masks
from harness.model import Case, Completed, InnerResult, Outcome, Produce, Stage
from harness.process.worker_limit import WorkerLimit

if TYPE_CHECKING:
    from harness.deps.recorder import Recorder

_NO_WORKERS = WorkerLimit(0)


class Job(NamedTuple):
    """All that is needed to run a case once, as plain data."""

    case: Case
    root: str
    environment: Mapping[str, str]
    # The digest of each part of its key, by a label such as `file data/a.txt` or `tool cc`.
    parts: Mapping[str, str]
    # The label of each of its kind's requirements, by the name that the kind gave it.
    labels: Mapping[str, str]
    # Part of the key of its verdict stages. A new one makes the earlier stages unreachable.
    epoch: str
    reuses_stages: bool
    # The shared cache's directory, or empty.
    cache: str
    build_only: bool
    update: bool
    # A directory that lasts for just this attempt.
    scratch: str
    # The words after `--` on the command line.
    arguments: Sequence[str]
    jobs: int
    force: bool
    # The values that it gets from the caller's environment or from secrets. The harness stores none.
    private: frozenset[str]
    # The private values that are secrets. No file that holds one goes to a shared cache.
    secrets: Masks
    # `Requirements.modules`.
    modules: Sequence[str]
    # The `time.monotonic` by which its builds had ended, and its kind's code was as its key has it. A warm
    # worker that started earlier may have loaded something else.
    code_ready_at: float

    @property
    def code(self) -> dict[str, str]:
        """The parts of the key that stand for the kind's code and packages."""
        return {
            label: digest for label, digest in self.parts.items() if label.startswith(("code ", "package "))
        }

    @property
    def setup_digest(self) -> str:
        """A digest of the inputs whose change a build tool would not notice, such as variables and tools."""
        parts = {
            label: digest for label, digest in self.parts.items() if label.startswith(("variable ", "tool "))
        }
        return digest_data([parts, self.root, self.case.ignore, self.case.coverage_flags])

    @property
    def digests(self) -> dict[str, str]:
        """The digest of each input file, and of each requirement by the name that the kind gave it."""
        files = {
            label.removeprefix("file "): digest
            for label, digest in self.parts.items()
            if label.startswith("file ")
        }
        return files | {name: self.parts.get(label, MISSING) for name, label in self.labels.items()}

    @property
    def stages(self) -> Stages:
        """The cache of stages, as this job sees it.

        A stage's own key covers the settings, code and requirements that matter to it. The rest of the case's
        key goes into the salt. A verdict stage is salted with the requirements too.
        """
        case, covered = self.case, {*self.code, "settings"}
        uncovered = sorted((label, digest) for label, digest in self.parts.items() if label not in covered)
        unnamed = [(label, digest) for label, digest in uncovered if label not in self.labels.values()]
        return Stages(
            self.root,
            f"{self.scratch}/stages",
            salt=[case.kind, case.cwd, unnamed],
            verdict_salt=[case.kind, case.cwd, uncovered, case.timeout, self.epoch],
            reuse=self.reuses_stages,
            cache=self.cache,
            secrets=self.secrets,
        )

    @property
    def outcome_path(self) -> str:
        """The file in which a warm worker leaves the kind's pickled `Outcome`."""
        return f"{self.scratch}/outcome"

    @property
    def activity_path(self) -> str:
        """The file in which a warm worker's case says what it is waiting for."""
        return f"{self.scratch}/activity"

    @property
    def proposals_directory(self) -> str:
        """The directory in which updates to golden files wait for the case's verdict."""
        return f"{self.scratch}/goldens"

    @property
    def coverage_directory(self) -> str:
        """The directory in which the case's processes leave their coverage data."""
        return f"{self.scratch}/coverage"

    @property
    def cwd(self) -> str:
        """The case's working directory, as an absolute path."""
        return self.root if self.case.cwd == "." else os.path.join(self.root, self.case.cwd)


class Program(NamedTuple):
    """A command that a kind asks the harness to run."""

    arguments: Sequence[str]
    environment: Mapping[str, str]
    # Return its output.
    capture: bool = False
    # Keep its output out of the log.
    quiet: bool = False
    # Empty for the case's own working directory.
    cwd: str = ""
    # If false, what it reads is no dependency of the task.
    is_observed: bool = True
    # Called with the output of both streams as it arrives.
    listener: Callable[[bytes], None] | None = None


class InnerResultCache(NamedTuple):
    """The results of a case's inner tests, by name."""

    # From earlier attempts, and still up to date.
    valid: Mapping[str, InnerResult]
    # From this attempt. The kind adds to it.
    fresh: dict[str, InnerResult]


class JobContext:
    """The implementation of `model.Context`, with further members for builds and for kinds with inner tests.

    `execute` runs a program under a recorder. In a warm worker there is no `recorder`, there are no `workers`
    to borrow, and the results of inner tests are not kept. In the main process, `recorder` is None for a task
    that is not meant to be observed.
    """

    def __init__(
        self,
        job: Job,
        log: Callable[[str], None],
        execute: Callable[[Program, "Recorder | None"], Completed],
        recorder: "Recorder | None" = None,
        workers: WorkerLimit | None = None,
        inner_cache: InnerResultCache | None = None,
        set_aside: SetAside | None = None,
    ) -> None:
        self.job = job
        self.recorder = recorder
        self.log = log
        self._execute = execute
        self.workers = workers or _NO_WORKERS
        self._inner_cache = inner_cache or InnerResultCache({}, {})
        self.set_aside = set_aside or SetAside(job.root)
        self.environment = job.environment
        self.jobs = job.jobs
        self.build_only = job.build_only
        self.update = job.update
        self.arguments = job.arguments

    @cached_property
    def cached_values(self) -> Mapping[str, Any]:
        """The value of each cached inner result that is still valid, by name."""
        return {
            name: result.value for name, result in self._inner_cache.valid.items() if not result.rerun_reason
        }

    @cached_property
    def root(self) -> Path:
        return Path(self.job.root)

    @property
    def scratch(self) -> Path:
        return Path(self.job.scratch)

    @property
    def code_digest(self) -> str:
        return digest_data(self.job.code)

    @cached_property
    def digests(self) -> Mapping[str, str]:
        return self.job.digests

    @cached_property
    def folder(self) -> Path:
        """The case's own directory, which is kept afterwards. It is created on first use."""
        folder = self.root / case_directory(self.job.case.id)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def note_activity(self, text: str) -> None:
        Path(self.job.activity_path).write_text(text, encoding="utf-8", errors="backslashreplace")

    def stage(self, name: str, key: Any, produce: Produce, *, verdict: bool = False) -> Stage:
        return self.job.stages.get(name, key, produce, verdict, self.log)

    def store_result(self, name: str, result: InnerResult) -> None:
        """Cache an inner test's result, even if the case as a whole goes on to fail."""
        self._inner_cache.fresh[name] = result

    def invalidate(self, name: str, observed: InnerResult | None = None) -> None:
        """Record that an inner test did not pass, so that it runs again next time.

        `observed` has its dependencies, if they are known. A pass on the same ones shows it to be flaky.
        """
        result = observed or InnerResult(None, ())
        self.store_result(
            name, result._replace(value=None, rerun_reason=f"{name.strip(chr(0))} did not pass")
        )

    def inner_result(self, name: str) -> InnerResult | None:
        """Return an inner test's result from this attempt, or else its cached one, or else None."""
        return self._inner_cache.fresh.get(name) or self._inner_cache.valid.get(name)

    def coverage_env(self, name: str) -> Mapping[str, str]:
        return output_variables(self.job.coverage_directory, name) if self.job.case.coverage_flags else {}

    def branch(self, name: str, jobs: int | None = None) -> "JobContext":
        """Return a context that keeps its programs' dependencies and coverage apart from the case's.

        `name` is the inner test that the coverage counts for.
        """
        branch = copy.copy(self)
        branch.recorder, branch.jobs = self.recorder and self.recorder.branch(), jobs or self.jobs
        branch.environment = {**self.environment, **self.coverage_env(name)}
        return branch

    def run(self, program: Program) -> Completed:
        """Run a program to its end. Raises `Aborted` if the case times out or is interrupted."""
        return self._execute(program, self.recorder)

    def execute(
        self,
        arguments: Sequence[str],
        *,
        capture: bool = False,
        quiet: bool = False,
        env: Mapping[str, str] | None = None,
    ) -> Completed:
        return self.run(Program(arguments, {**self.environment, **(env or {})}, capture, quiet))


def failure_from_exception(log: Callable[[str], None], doing: str = "") -> Outcome:
    """Turn the exception being handled into a failed outcome, and log its traceback.

    `doing` is added to the message, as in " in preload".
    """
    log(traceback.format_exc().rstrip())
    summary = "".join(traceback.format_exception_only(sys.exception())).strip()
    return Outcome(False, f"(uncaught exception{doing})\n{summary}", broken=True)


def signal_name(number: int) -> str:
    """Return a signal's name, such as SIGSEGV, or `signal N` if it has none."""
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
