"""Declares `ExternalTarget`, the interface of a compiler or a kernel that is not ours."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernels.ir.binding import Sizes
from kernels.ir.constants import Array
from kernels.ir.graph import Graph

Arrays = Mapping[str, Array]


@dataclass(frozen=True)
class OnnxFile:
    """The file that a graph was imported from."""

    path: Path
    # The files that hold its weights, below its directory.
    external_data: Sequence[Path] = ()
    # The inputs that decide a shape. The graph has them built in, but the file still takes them.
    fixed_inputs: Arrays = field(default_factory=dict)


@dataclass(frozen=True)
class CompileRequest:
    """A graph to compile, and what the target may use for that."""

    graph: Graph
    # For its files. What is there is from the same command, and may be reused.
    directory: Path
    model: OnnxFile | None = None
    # The flags that make a C compiler instrument for coverage. Empty without --cov.
    coverage_flags: Sequence[str] = ()
    # Takes a line to add to the report if the process crashes before the current run ends.
    explain_crash: Callable[[str], None] = lambda text: None


@dataclass(frozen=True)
class ExternalProgram:
    """A graph that an external target has compiled.

    `run` takes an array for each of the graph's inputs, constants and variables included. It returns the
    outputs and the variables' next values by name: once, or once for each different result if it calls the
    kernel more than once. If the kernel changes an input, that shows in the array that was passed.
    """

    run: Callable[[Arrays, Sizes], Sequence[Mapping[str, Any]]]
    # Texts by file name, such as its source, for the reports.
    attachments: Mapping[str, str] = field(default_factory=dict)


class ExternalTarget(ABC):
    """Someone else's compiler or kernel. Making one runs none of their code."""

    # It may reject a valid graph for an op or a dtype that it lacks, unlike a `Backend`.
    may_reject = True
    # What the reports call it.
    name: str
    # The files that its settings name, from the project's root.
    files: Sequence[str] = ()

    def load(self) -> None:  # noqa: B027
        """Import now what is slow to import and safe to fork, so that processes forked later need not."""

    def check(self, graph: Graph, has_strides: bool) -> None:  # noqa: B027
        """Raise `KernelsError` if what the case says of this target does not fit its graph."""

    @property
    def numerics(self) -> object:
        """What counts as a right result unless the case says otherwise, not yet validated."""
        return "relaxed"

    @abstractmethod
    def compile(self, request: CompileRequest) -> ExternalProgram:
        """Compile a graph. This and the program's `run` may raise `UnsupportedError`."""
