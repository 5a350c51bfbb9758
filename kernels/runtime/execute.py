"""Carries out a Plan: gives it memory, has a back end's `Launcher` run its kernels, and takes the outputs."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from kernels.ir.constants import Array
from kernels.runtime.plan import Launch, Plan
from kernels.runtime.run_memory import PersistentMemory, RunMemory
from kernels.runtime.trace import Trace

# Takes a kernel's number, and a function that finds its tensors by name. The kernel runs inside the block.
Watch = Callable[[int, Callable[[str], Array | None]], contextlib.AbstractContextManager[None]]
# Returns the block for one launch to run in.
LaunchHook = Callable[[Launch], contextlib.AbstractContextManager[None]]
# Runs the same launches again, on other NumPy arrays: one for each address that `RunMemory.bases` lists.
Relaunch = Callable[..., None]


@dataclass(frozen=True)
class Launched:
    """What a launcher reports: its counters, and the features of the device that the kernels used."""

    stats: Mapping[str, int] = field(default_factory=dict)
    forms: frozenset[str] = frozenset()
    relaunch: Relaunch | None = None


class Launcher(Protocol):
    """Runs one program's compiled kernels on a back end."""

    def launch(self, plan: Plan, memory: RunMemory, trace: Trace | None, hook: LaunchHook | None) -> Launched:
        """Run all of a plan's launches, each inside the block that `hook` gives, if there is one."""

    def time(self, launches: Sequence[Launch]) -> list[int]:
        """Return the cycles that each launch takes on its own, without moving any data."""


@dataclass(frozen=True)
class Run:
    """The result of a run. `forms` names what really ran, as a case's `expect.uses` does."""

    outputs: dict[str, Array]
    stats: Mapping[str, int]
    forms: frozenset[str]
    relaunch: Relaunch | None = None


def execute(
    plan: Plan,
    launcher: Launcher,
    inputs: Mapping[str, Array],
    persistent: PersistentMemory,
    out: Mapping[str, Array] | None = None,
    trace: Trace | None = None,
    watch: Watch | None = None,
) -> Run:
    """Run a plan on `inputs`. The outputs that `out` names are written to those arrays."""
    memory = RunMemory(plan, persistent, inputs, out or {})
    hook = (lambda each: watch(each.kernel, functools.partial(memory.argument, each))) if watch else None
    launched = launcher.launch(plan, memory, trace, hook)
    forms = launched.forms.union(*(launch.forms for launch in plan.launches))
    return Run(memory.finish(), launched.stats, forms, launched.relaunch)
