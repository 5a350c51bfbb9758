"""One run of one case, as data that can be sent to another process, and the context that a kind sees."""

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
from harness.coverage.tracing import variables_for_part
from harness.deps.digests import digest_data
from harness.deps.file_digests import MISSING
from harness.layout import folder_of
from harness.masking import Masks
from harness.model import Case, Completed, InnerResult, Outcome, Produce, Stage
from harness.process.workers import Workers

if TYPE_CHECKING:
    from harness.deps.recorder import Recorder

_NO_WORKERS = Workers(0)


class Job(NamedTuple):
    case: Case
    root: str
    environment: Mapping[str, str]
    # The parts of its key, and the label of each that its kind has named.
    parts: Mapping[str, str]
    labels: Mapping[str, str]
    epoch: str
    reuses_stages: bool
    cache: str
    build_only: bool
    update: bool
    # A folder that lasts for just this run.
    scratch: str
    arguments: Sequence[str]
    jobs: int
    force: bool
    # The values that it gets from the caller's environment or from secrets. The harness stores none.
    private: frozenset[str]
    # Those of them that are secrets. No file that holds one is shared.
    secrets: Masks

    @property
    def code(self) -> dict[str, str]:
        return {
            label: digest for label, digest in self.parts.items() if label.startswith(("code ", "package "))
        }

    @property
    def setup_digest(self) -> str:
        """A digest of the variables and tools, which a build tool would not notice a change of."""
        parts = {
            label: digest for label, digest in self.parts.items() if label.startswith(("variable ", "tool "))
        }
        return digest_data([parts, self.root, self.case.ignore, self.case.coverage_flags])

    @property
    def digests(self) -> dict[str, str]:
        files = {
            label.removeprefix("file "): digest
            for label, digest in self.parts.items()
            if label.startswith("file ")
        }
        return files | {name: self.parts.get(label, MISSING) for name, label in self.labels.items()}

    @property
    def stages(self) -> Stages:
        """A stage's own key covers the settings and the code that matter to it. All else is in the salts."""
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
        """A worker leaves the kind's Outcome here."""
        return f"{self.scratch}/outcome"

    @property
    def proposals_folder(self) -> str:
        return f"{self.scratch}/goldens"

    @property
    def coverage_folder(self) -> str:
        return f"{self.scratch}/coverage"

    @property
    def cwd(self) -> str:
        return self.root if self.case.cwd == "." else os.path.join(self.root, self.case.cwd)


class Program(NamedTuple):
    """What a kind asks to have run."""

    arguments: Sequence[str]
    environment: Mapping[str, str]
    capture: bool = False
    quiet: bool = False
    # It is the case's unless given.
    cwd: str = ""
    is_observed: bool = True
    # It is given the output of both streams as that comes.
    listener: Callable[[bytes], None] | None = None


class Memory(NamedTuple):
    """The pieces of a case: those whose passes still hold, and those that this run has made."""

    valid: Mapping[str, InnerResult]
    fresh: dict[str, InnerResult]


class JobContext:
    """Implements `model.Context`. Its other members are for builds and for kinds with inner tests.

    Only in the main process are there `workers` and a `memory` that lasts, and a `recorder` for a task that
    is meant to be observed.
    """

    def __init__(
        self,
        job: Job,
        log: Callable[[str], None],
        execute: Callable[[Program, "Recorder | None"], Completed],
        recorder: "Recorder | None" = None,
        workers: Workers | None = None,
        inner_cache: Memory | None = None,
        set_aside: SetAside | None = None,
    ) -> None:
        self.job = job
        self.recorder = recorder
        self.log = log
        self._execute = execute
        self.workers = workers or _NO_WORKERS
        self._inner_cache = inner_cache or Memory({}, {})
        self.set_aside = set_aside or SetAside(job.root)
        self.environment = job.environment
        self.jobs = job.jobs
        self.build_only = job.build_only
        self.update = job.update
        self.arguments = job.arguments

    @cached_property
    def remembered(self) -> Mapping[str, Any]:
        """The value of each piece whose pass still holds, by name."""
        return {name: result.value for name, result in self._inner_cache.valid.items() if not result.doubt}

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
        folder = self.root / folder_of(self.job.case.id)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def stage(self, name: str, key: Any, produce: Produce, *, verdict: bool = False) -> Stage:
        return self.job.stages.get(name, key, produce, verdict, self.log)

    def remember(self, name: str, result: InnerResult) -> None:
        """Keep the pass of a piece, even if the case as a whole goes on to fail."""
        self._inner_cache.fresh[name] = result

    def forget(self, name: str) -> None:
        self.remember(name, InnerResult(None, (), doubt=f"{name.strip(chr(0))} did not pass"))

    def piece(self, name: str) -> InnerResult | None:
        return self._inner_cache.fresh.get(name) or self._inner_cache.valid.get(name)

    def measuring(self, name: str) -> Mapping[str, str]:
        return variables_for_part(self.job.coverage_folder, name) if self.job.case.coverage_flags else {}

    def branch(self, name: str, jobs: int | None = None) -> "JobContext":
        """Return a context whose programs have a recorder of their own, and are measured for the piece."""
        branch = copy.copy(self)
        branch.recorder, branch.jobs = self.recorder and self.recorder.branch(), jobs or self.jobs
        branch.environment = {**self.environment, **self.measuring(name)}
        return branch

    def run(self, program: Program) -> Completed:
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
    """Turns the exception being handled into a failure, with its traceback in the log."""
    log(traceback.format_exc().rstrip())
    summary = "".join(traceback.format_exception_only(sys.exception())).strip()
    return Outcome(False, f"(uncaught exception{doing})\n{summary}", broken=True)


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
