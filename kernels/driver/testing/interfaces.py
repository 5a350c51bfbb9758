"""The two interfaces of the case driver: `Workspace`, where a case runs, and `CompiledCase`, what runs it."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

from kernels.check.checker import Checker, CheckSpec
from kernels.driver.program import Program, build
from kernels.driver.testing.judge import CheckResult
from kernels.driver.testing.settings import SizesEntry
from kernels.ir.constants import Array
from kernels.ir.errors import KernelRunError
from kernels.runtime.execute import Launcher
from kernels.runtime.trace import Trace

T = TypeVar("T")

# Runs one entry of `sizes` on test data, and says what was wrong.
Judge = Callable[[Checker, CheckSpec, Trace | None], CheckResult]


class CheckFailure(Exception):
    """A check failed. `fault` names the kind of failure, in words that like failures share.

    `arrays` are the inputs, results and expected values, by the stem of the file to save each in. `error`
    is set if the code under test gave no results.
    """

    def __init__(
        self,
        lines: list[str],
        arrays: Mapping[str, Array] | None = None,
        counters: Mapping[str, Any] | None = None,
        fault: str = "unmet expectation",
        error: KernelRunError | None = None,
    ) -> None:
        super().__init__("\n".join(lines))
        self.arrays = arrays or {}
        self.counters = counters
        self.fault = fault
        self.error = error


class Workspace:
    """Where a case is compiled and run. This one caches only binaries, and keeps no files.

    The `kernel` kind extends it to cache each stage in the harness, and to save attachments for the reports.
    """

    # Compile, but run nothing.
    build_only = False
    # Rewrite golden files.
    update = False
    # The flags that make a C compiler instrument a user's kernel for coverage.
    coverage_flags: Sequence[str] = ()

    def __init__(self, root: Path, directory: Path, seconds: float = math.inf) -> None:
        """`directory` is for an external target's files, and `seconds` limits each call of its code."""
        self.root, self.directory, self.seconds = root, directory, seconds
        # The further files that the case turned out to read, such as a model's weights.
        self.consulted: list[Path] = []

    def build(self, program: Program) -> Launcher:
        """Compile a program's C."""
        return build(program)

    def cached(
        self, stage: str, key: Callable[[], Any], produce: Callable[[], T], verdict: bool = False
    ) -> T:
        """Return what `produce` gives, or gave before for an equal `key()` and the same binaries."""
        return produce()

    def attach(self, label: str, file_name: str, text: str) -> None:
        """Keep a text that is worth a look, such as the generated C."""

    def note_activity(self, text: str) -> None:
        """Say what the case is waiting for, in case it times out."""


class CompiledCase(Protocol):
    """A case's graph, compiled by our compiler or for an external target. Close it."""

    @property
    def summary(self) -> Mapping[str, Any]:
        """What to report beside each run's counters, such as the target's name."""

    def prepare(self, entry: SizesEntry) -> Judge:
        """Check all that needs no run, and return what runs one entry of `sizes`."""

    def cached_verdict(self, run_all: Callable[[], T]) -> T:
        """Call `run_all`, unless it has passed with just the same code and plans."""

    def close(self) -> None:
        """End the processes that it started."""
