"""Runs a kernel case on an external target, in a child process. Only its results can be checked."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from kernels.backends.external.interface import Arrays, CompileRequest, ExternalTarget
from kernels.backends.external.process import KernelProcess
from kernels.check.checker import Checker, CheckSpec, KernelRun
from kernels.check.numerics import Numerics
from kernels.driver.testing.interfaces import CheckFailure, Judge, T, Workspace
from kernels.driver.testing.judge import CheckResult, call_on_copies, check_function
from kernels.driver.testing.settings import (
    CaseGraph,
    KernelCase,
    SizesEntry,
    TargetRefusal,
    locating_errors,
    strides_of,
    target_key,
)
from kernels.ir.binding import Sizes, sizes_text
from kernels.ir.errors import GraphError, KernelRunError, KernelsError, UnsupportedError
from kernels.ir.graph import Graph
from kernels.runtime.trace import Trace, refuse_trace

# What only our own compiler can be held to.
_NATIVE_KEYS = ("fusion", "schedule", "tiling")
_NATIVE_EXPECTATIONS = ("kernels", "groups", "uses", "avoids", "stats", "source")

# What the child says once it has compiled: the target's numerics, and its attachments.
_Compiled = tuple[Numerics, Mapping[str, str]]


class ExternalCase:
    """Implements `interfaces.CompiledCase`. Making one starts the child, which compiles the graph."""

    def __init__(
        self, case: KernelCase, case_graph: CaseGraph, workspace: Workspace, target: ExternalTarget
    ) -> None:
        self._case, self._case_graph, self._workspace, self._target = case, case_graph, workspace, target
        self.summary = {"target": target.name}
        self._strides = strides_of(case, case_graph.graph)
        self._process = KernelProcess(self._compile, workspace.seconds)
        try:
            workspace.note_activity(f"{target.name} was still being loaded or compiled")
            with _locating_target_errors(case):
                self._numerics, attachments = self._process.start()
        except BaseException as error:
            self.close()
            if isinstance(error, KernelRunError):
                lines = ["(while compiling)", *str(error).splitlines()[:10]]
                raise CheckFailure(lines, fault=error.fault, error=error) from None
            raise
        workspace.note_activity("")
        for name, text in attachments.items():
            # Quoted, so that no name leads out of the case's directory.
            workspace.attach(name, f"target_{quote(name, safe='')}", text)

    def _compile(self, explain_crash: Callable[[str], None]) -> tuple[_Compiled, Callable[..., Any]]:
        """Compile the graph. This runs in the child."""
        graph, model, workspace = self._case_graph.graph, self._case_graph.model, self._workspace
        try:
            numerics = Numerics.read(self._target.numerics)
        except GraphError as error:
            raise KernelsError(f"the target '{self._target.name}': {error.message}") from None
        program = self._target.compile(
            CompileRequest(
                graph,
                workspace.directory,
                model.file if model else None,
                workspace.coverage_flags,
                explain_crash,
            )
        )
        serve = functools.partial(call_on_copies, graph, self._strides, program.run)
        return (numerics, dict(program.attachments)), serve

    def prepare(self, entry: SizesEntry) -> Judge:
        return self._judge

    def cached_verdict(self, run_all: Callable[[], T]) -> T:
        """Always run, because only the observer can tell what an external program is made of."""
        return run_all()

    def close(self) -> None:
        self._process.close()

    def _judge(self, checker: Checker, spec: CheckSpec, trace: Trace | None) -> CheckResult:
        refuse_trace(trace, self._target.name)
        numerics = spec.numerics if "numerics" in self._case.settings else self._numerics
        spec = dataclasses.replace(spec, numerics=numerics, minimise_runs=False)
        return check_function(checker, self._call, self._strides, spec)

    def _call(self, inputs: Arrays, sizes: Sizes) -> Sequence[KernelRun]:
        self._workspace.note_activity(
            f"the kernel had not returned{f', with {sizes_text(sizes)}' * bool(sizes)}"
        )
        try:
            with _locating_target_errors(self._case):
                runs: Sequence[KernelRun] = self._process.call(dict(inputs), dict(sizes))
        finally:
            self._workspace.note_activity("")
        return runs


@contextlib.contextmanager
def _locating_target_errors(case: KernelCase) -> Iterator[None]:
    """Work as `locating_errors` does, around a call of the target, and mark its refusals as its own."""
    with locating_errors(case, target_key(case)):
        try:
            yield
        except UnsupportedError as error:
            raise TargetRefusal(case.locate(target_key(case)), error) from None


def check_settings(
    case: KernelCase, graph: Graph, target: ExternalTarget, entries: Sequence[SizesEntry]
) -> None:
    """Refuse keys that do not suit an external target. A pin or an expectation would seem to be met."""
    written = [case.settings, *case.settings.get("sizes", ())]
    keys = [key for key in _NATIVE_KEYS if any(key in each for each in written)]
    keys += [key for key in _NATIVE_EXPECTATIONS if any(key in entry.spec.expect for entry in entries)]
    with locating_errors(case, target_key(case)):
        if keys and not case.settings.get("portable"):
            subject = (
                "an implementation" if "implementation" in case.settings else f"the plug-in '{target.name}'"
            )
            raise KernelsError(f"'{keys[0]}' means nothing to {subject}. Remove it, or set portable: true")
        target.check(graph, bool(case.settings.get("strides")))
