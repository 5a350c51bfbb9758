"""One run of one case, as data that can be sent to another process, and the context that a kind sees."""

import os
import signal
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from harness.cache.digests import digest_data
from harness.cache.files import MISSING
from harness.cache.pieces import hand_in
from harness.cache.stages import Stages
from harness.coverage.tracing import variables_for_part
from harness.layout import folder_of
from harness.model import Case, Completed, Outcome, Piece, Produce, Stage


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
    remembered: Mapping[str, Any]
    jobs: int

    @property
    def code(self) -> dict[str, str]:
        return {label: own for label, own in self.parts.items() if label.startswith(("code ", "package "))}

    @property
    def digests(self) -> dict[str, str]:
        files = {
            label.removeprefix("file "): own for label, own in self.parts.items() if label[:5] == "file "
        }
        return files | {name: self.parts.get(label, MISSING) for name, label in self.labels.items()}

    @property
    def stages(self) -> Stages:
        """A stage's own key covers the settings and the code that matter to it. All else is in the salts."""
        case, covered = self.case, {*self.code, "settings"}
        around = sorted((label, own) for label, own in self.parts.items() if label not in covered)
        unseen = [(label, own) for label, own in around if label not in self.labels.values()]
        return Stages(
            self.root,
            f"{self.scratch}/stages",
            salt=[case.kind, case.cwd, unseen],
            verdict_salt=[case.kind, case.cwd, around, case.timeout, self.epoch],
            reuse=self.reuses_stages,
            cache=self.cache,
        )

    @property
    def outcome_path(self) -> str:
        """A worker leaves the kind's Outcome here."""
        return f"{self.scratch}/outcome"

    @property
    def pieces_folder(self) -> str:
        return f"{self.scratch}/pieces"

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
    capture: bool
    quiet: bool


class JobContext:
    """Implements `model.Context`."""

    def __init__(self, job: Job, log: Callable[[str], None], execute: Callable[[Program], Completed]) -> None:
        self._job = job
        self._log = log
        self._execute = execute
        self.environment = job.environment
        self.jobs = job.jobs
        self.build_only = job.build_only
        self.update = job.update
        self.arguments = job.arguments
        self.remembered = job.remembered

    @cached_property
    def root(self) -> Path:
        return Path(self._job.root)

    @property
    def scratch(self) -> Path:
        return Path(self._job.scratch)

    @property
    def code_digest(self) -> str:
        return digest_data(self._job.code)

    @cached_property
    def digests(self) -> Mapping[str, str]:
        return self._job.digests

    @cached_property
    def folder(self) -> Path:
        folder = self.root / folder_of(self._job.case.id)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def stage(self, name: str, key: Any, produce: Produce, *, verdict: bool = False) -> Stage:
        return self._job.stages.get(name, key, produce, verdict, self._log)

    def remember(self, name: str, piece: Piece) -> None:
        hand_in(self._job.pieces_folder, name, piece)

    def measuring(self, name: str) -> Mapping[str, str]:
        return variables_for_part(self._job.coverage_folder, name) if self._job.case.coverage_flags else {}

    def execute(
        self,
        arguments: Sequence[str],
        *,
        capture: bool = False,
        quiet: bool = False,
        env: Mapping[str, str] | None = None,
    ) -> Completed:
        return self._execute(Program(arguments, {**self.environment, **(env or {})}, capture, quiet))


def outcome_of_exception(log: Callable[[str], None], doing: str = "") -> Outcome:
    """Turns the exception being handled into a failure, with its traceback in the log."""
    log(traceback.format_exc().rstrip())
    summary = "".join(traceback.format_exception_only(sys.exception())).strip()
    return Outcome(False, f"(uncaught exception{doing})\n{summary}", broken=True)


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
