"""Runs a kernel case in a child process, so that a crash or a hang is one more way to fail."""

import contextlib
import re
import tempfile
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TypeVar

from kernels.backends.external.process import KernelProcess
from kernels.check.data import make_inputs
from kernels.codegen.library import templates
from kernels.device.chip_files import built_in_names, load_device
from kernels.driver.planning import make_plan
from kernels.driver.program import generate
from kernels.driver.testing.driver import run_case
from kernels.driver.testing.interfaces import CheckFailure, Workspace
from kernels.driver.testing.settings import (
    CaseError,
    KernelCase,
    TargetRefusal,
    target_of,
)
from kernels.ir.errors import GraphError, KernelRunError, KernelsError, UnsupportedError
from kernels.ir.ops import ANY
from kernels.ir.parser import parse

T = TypeVar("T")
DEFAULT_TIMEOUT = 120
_MAX_LINES = 40


@dataclass(frozen=True)
class Attempt:
    """How a case ended. `fault` is empty for a pass, and `lines` explain a failure.

    Like failures have the same `fault`, which is how the shrinker knows that it still has the same one. It is
    `unsupported` if an external target declined the case, and `refusal` if our own compiler did.
    """

    fault: str = ""
    lines: Sequence[str] = ()


def run_isolated(
    case: KernelCase, root: Path, seconds: float = DEFAULT_TIMEOUT, directory: Path | None = None
) -> Attempt:
    """Run a case in a child process for at most `seconds`, and return how it ended.

    Calls that share a `directory` compile a user's kernel only once.
    """
    # What is slow to import is imported once, here, and not in every child.
    with contextlib.suppress(CaseError, KernelsError):  # The child reports it.
        target_of(case, root).load()
    if re.search(r"\b(erf|gelu|lgamma|digamma)", case.settings.get("graph", "")):
        import_module("scipy.special")
    with contextlib.ExitStack() as stack:
        own = directory or Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        return call_in_child(lambda: _attempt(case, Workspace(root, own)), seconds)


def call_in_child(work: Callable[[], T], seconds: float) -> T | Attempt:
    """Call `work` in a forked child, and return its result, or else a description of its crash or hang."""
    process = KernelProcess(lambda explain_crash: (work(), work), seconds, "the process")
    try:
        with contextlib.closing(process):
            return process.start()
    except KernelRunError as error:
        return Attempt(error.fault, str(error).splitlines())


def _attempt(case: KernelCase, workspace: Workspace) -> Attempt:
    try:
        run_case(case, workspace)
    except CheckFailure as failure:
        return Attempt(failure.fault, str(failure).splitlines())
    except TargetRefusal as refusal:
        return Attempt("unsupported", str(refusal).splitlines()[:_MAX_LINES])
    except (CaseError, KernelsError) as refusal:
        error = refusal.error if isinstance(refusal, CaseError) else refusal
        sorts = {UnsupportedError: "refusal", GraphError: "invalid"}
        fault = next((word for sort, word in sorts.items() if isinstance(error, sort)), "error")
        return Attempt(fault, str(refusal).splitlines()[:_MAX_LINES])
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        fault = f"{type(error).__name__} in {place.name}"
        lines = [*str(error).splitlines()[:12], *getattr(error, "__notes__", ())]
        return Attempt(fault, [f"{place.filename}:{place.lineno}: {fault}", *lines])
    return Attempt()


def warm_up() -> None:
    """Do once, before forking, what every case would otherwise repeat."""
    for name in built_in_names():
        load_device(name)
    for kind in ANY:
        templates(kind)
    # A rehearsal fills the caches of the compiler, of `re` and of NumPy, and loads what NumPy defers.
    graph = parse("a: f32[n, m]\nb: f32[m]\ny = abs(a + b)\nreturn y")
    make_plan(generate(graph, load_device("v35")), {"n": 8, "m": 8})
    make_inputs(graph, {"n": 8, "m": 8})
    import_module("numpy.ma")  # `np.unique` and `np.median` ask it whether an array is masked.
