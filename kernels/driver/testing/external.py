"""Compiles a kernel case with another compiler's plug-in. Only its results can be checked."""

import dataclasses
from collections.abc import Callable, Sequence
from urllib.parse import quote

from kernels.backends.external.plugin import Plugin
from kernels.check.checker import Checker, CheckSpec
from kernels.check.numerics import Numerics
from kernels.driver.testing.interfaces import Judge, T, Workspace
from kernels.driver.testing.judge import CheckResult, check_function
from kernels.driver.testing.settings import CaseGraph, KernelCase, SizesEntry, locating_errors, strides_of
from kernels.ir.errors import GraphError, KernelsError
from kernels.runtime.trace import Trace, refuse_trace

# What only our own compiler can be held to.
_NATIVE_KEYS = ("fusion", "schedule", "tiling")
_NATIVE_EXPECTATIONS = ("kernels", "groups", "uses", "avoids", "stats", "source")


class PluginCase:
    """Implements `interfaces.CompiledCase`."""

    def __init__(self, case: KernelCase, case_graph: CaseGraph, workspace: Workspace, plugin: Plugin) -> None:
        self._case, self._name = case, plugin.name
        self.summary = {"target": plugin.name}
        self._strides = strides_of(case, case_graph.graph)
        with locating_errors(case, "target"):
            self._numerics = _numerics_of(plugin)
            self._program = plugin.compile(case_graph.graph)
        for name, text in self._program.attachments.items():
            # Quoted, so that no name leads out of the case's directory.
            workspace.attach(name, f"target_{quote(name, safe='')}", text)

    def prepare(self, entry: SizesEntry) -> Judge:
        return self._judge

    def cached_verdict(self, run_all: Callable[[], T]) -> T:
        """Always run, because nothing here says what a plug-in's program is made of."""
        return run_all()

    def _judge(self, checker: Checker, spec: CheckSpec, trace: Trace | None) -> CheckResult:
        refuse_trace(trace, self._name)
        numerics = spec.numerics if "numerics" in self._case.settings else self._numerics
        spec = dataclasses.replace(spec, numerics=numerics, minimise_runs=False)
        return check_function(checker, self._program.run, self._strides, spec)


def require_only_results(case: KernelCase, plugin: Plugin, entries: Sequence[SizesEntry]) -> None:
    """Refuse pins and expectations that a plug-in cannot be held to, or they would seem to be met."""
    written = [case.settings, *case.settings.get("sizes", ())]
    keys = [key for key in _NATIVE_KEYS if any(key in each for each in written)]
    keys += [key for key in _NATIVE_EXPECTATIONS if any(key in entry.spec.expect for entry in entries)]
    if keys and not case.settings.get("portable"):
        with locating_errors(case, "target"):
            raise KernelsError(
                f"'{keys[0]}' means nothing to the plug-in '{plugin.name}'. Remove it, or set portable: true"
            )


def _numerics_of(plugin: Plugin) -> Numerics:
    try:
        return Numerics.read(plugin.numerics)
    except GraphError as error:
        raise KernelsError(f"the target '{plugin.name}': {error.message}") from None
