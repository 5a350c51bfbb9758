"""Runs a `kernel` case in three steps: generate, compile, and run and compare.

Generating takes milliseconds, so it is always done. The other two are remembered by what they are given,
so a change to the compiler costs a case more only if it changes that case's C or Plan.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from harness import Case, Context, Outcome, Stage, check_text
from kernels.cases.kernel import runtime_build, runtime_name
from kernels.cases.settings import Entry, Refusal, blaming, entries_of, program_of
from kernels.check.data import make_inputs
from kernels.codegen.library import templates
from kernels.device.files import built_in_names, load_chip
from kernels.driver.planning import make_plan
from kernels.driver.program import Program, generate
from kernels.ir.binding import Array, sizes_text
from kernels.ir.errors import DeviceFault, KernelsError
from kernels.ir.ops import ANY
from kernels.ir.parser import parse
from kernels.native import toolchain
from kernels.native.build import build_kernel, kernel_recipe
from kernels.runtime.execute import Binaries, cycles_of
from kernels.runtime.plan import Launch, Plan, as_data, kernel_name
from kernels.tools.judge import judge


class _Failure(Exception):
    """A check failed. It is an exception so that the stage that it ends is not remembered."""


def warm_up() -> None:
    """Does once, before the worker forks, what every case would otherwise repeat."""
    for name in built_in_names():
        load_chip(name)
    for kind in ANY:
        templates(kind)
    # A rehearsal fills the caches of the compiler, of `re` and of NumPy, and loads what NumPy defers.
    graph = parse("a: f32[n, m]\nb: f32[m]\ny = abs(a + b)\nreturn y")
    make_plan(generate(graph, load_chip("v35")), {"n": 8, "m": 8})
    make_inputs(graph, {"n": 8, "m": 8})


def lint_case(case: Case) -> Iterator[str]:
    """What the compiler would refuse, unless the case expects a refusal."""
    entries = [entry for entry in entries_of(case) if "error" not in entry.trial.expect]
    if not entries:
        return
    try:
        program = program_of(case)
        for entry in entries:
            with blaming(case, *entry.path):
                make_plan(program, entry.trial.sizes, entry.tiling)
    except Refusal as refusal:
        yield str(refusal)


def run_case(case: Case, context: Context) -> Outcome:
    entries = list(entries_of(case))
    try:
        program = program_of(case)
    except Refusal as refusal:
        expected = all(_is_expected(refusal, entry) for entry in entries)
        return Outcome(expected, "" if expected else str(refusal), broken=not expected)
    run = _CaseRun(case, context, program)
    try:
        return Outcome(True, reused=run.carry_out(entries))
    except _Failure as failure:
        return Outcome(False, str(failure), attachments=run.attachments)
    except (Refusal, KernelsError) as refusal:
        return Outcome(False, str(refusal), attachments=run.attachments, broken=True)


def _is_expected(refusal: Refusal, entry: Entry) -> bool:
    return "error" in entry.trial.expect and entry.trial.expect["error"] in str(refusal.error)


class _CaseRun:
    def __init__(self, case: Case, context: Context, program: Program) -> None:
        self.case = case
        self.context = context
        self.program = program
        self.sources = [kernel.source.text for kernel in program.kernels]
        self.attachments: dict[str, Path] = {}
        for number, source in enumerate(self.sources):
            path = context.folder / f"{kernel_name(number)}.c"
            path.write_text(source, encoding="utf-8")
            self.attachments["source" if len(self.sources) == 1 else f"source {number}"] = path

    def carry_out(self, entries: Sequence[Entry]) -> bool:
        """Returns whether the verdict was reused."""
        built = {source: self.compile(source) for source in dict.fromkeys(self.sources)}
        if self.context.build_only:
            return False
        runtime = runtime_build(runtime_name(self.case.settings), os.environ.get("CC", "")).outputs[0]
        binaries = Binaries(self.context.root / runtime, [built[s].files["kernel.so"] for s in self.sources])
        # The digests cover the simulator, the code that judges, the libraries and the data files.
        machinery = [self.context.digests, [built[source].digests for source in self.sources]]
        plans: list[tuple[Entry, Plan]] = []
        for entry in entries:
            self.check_structure(entry)
            try:
                plans.append((entry, self.plan(entry, binaries, machinery)))
            except Refusal as refusal:
                if not _is_expected(refusal, entry):
                    raise
        key = [
            self.case.id,
            self.case.settings,
            self.sources,
            machinery,
            [as_data(plan) for _, plan in plans],
        ]
        verdict = self.context.stage(
            "run",
            key,
            lambda: ([self.judge(entry, plan, binaries) for entry, plan in plans], {}),
            verdict=True,
        )
        (self.context.folder / "counters.json").write_text(json.dumps(verdict.value, indent=1))
        return verdict.cached

    def compile(self, source: str) -> Stage:
        simulated = self.program.chip.simulated
        tools = [self.context.digests.get(word) for word in toolchain.compiler()]
        key = [kernel_recipe(source, simulated), tools]
        return self.context.stage(
            "compile", key, lambda: (None, {"kernel.so": build_kernel(source, simulated)})
        )

    def plan(self, entry: Entry, binaries: Binaries, machinery: Any) -> Plan:
        def stopwatch(trials: Sequence[Launch]) -> list[int]:
            key = [machinery, as_data([chip, trials])]
            return list(
                self.context.stage("measure", key, lambda: (cycles_of(trials, chip, binaries), {})).value
            )

        chip = self.program.chip
        with blaming(self.case, *entry.path):
            return make_plan(self.program, entry.trial.sizes, entry.tiling, stopwatch)

    def check_structure(self, entry: Entry) -> None:
        expect, context = entry.trial.expect, self.context
        groups = [kernel.group.members for kernel in self.program.kernels]
        problems = []
        if expect.get("kernels", len(groups)) != len(groups):
            problems.append(f"expected {expect['kernels']} kernel(s), but there are {len(groups)}: {groups}")
        if sorted(map(sorted, expect.get("groups", groups))) != sorted(map(sorted, groups)):
            problems.append(f"expected the groups {expect['groups']}, but they are {groups}")
        source = "\n".join(self.sources)
        problems += check_text(
            source, expect.get("source", {}), label="the C", root=context.root, update=context.update
        )
        if problems:
            raise _Failure("\n".join(problems))

    def judge(self, entry: Entry, plan: Plan, binaries: Binaries) -> Mapping[str, Any]:
        trial = entry.trial
        heading = [f"({sizes_text(trial.sizes)})"] if trial.sizes else []
        try:
            with blaming(self.case, *entry.path):
                finding = judge(self.program.graph, plan, binaries, trial, self.context.root)
        except Refusal as refusal:
            if _is_expected(refusal, entry):
                return {"sizes": trial.sizes, "error": str(refusal.error)}
            if isinstance(refusal.error, DeviceFault):
                raise _Failure("\n".join([*heading, f"device fault in {refusal.error}"])) from None
            raise
        if "error" in trial.expect:
            raise _Failure(
                "\n".join([*heading, f"expected an error with {trial.expect['error']!r}, but it ran"])
            )
        if finding.problems:
            self.save(finding.arrays)
            raise _Failure("\n".join([*heading, *finding.problems]))
        counters = {"sizes": trial.sizes, **finding.run.stats, "forms": sorted(finding.run.forms)}
        print(json.dumps(counters))
        return counters

    def save(self, arrays: Mapping[str, Array]) -> None:
        folder = self.attachments["arrays"] = self.context.folder / "arrays"
        folder.mkdir(exist_ok=True)
        for stem, array in arrays.items():
            np.save(folder / f"{quote(stem, safe='')}.npy", array)
