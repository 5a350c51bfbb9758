"""Runs a `kernel` case in three steps: generate, compile, and run and compare.

Generating takes milliseconds, so it is always done. The other two are remembered by what they are given,
so a change to the compiler costs a case more only if it changes that case's C or Plan.
"""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from harness import Case, Context, Outcome, Stage
from kernels.device.plugins import find_plugin
from kernels.driver.planning import make_plan
from kernels.driver.program import Program
from kernels.driver.testing.external import examine_foreign, require_only_results
from kernels.driver.testing.native import Examiner, Failure, is_expected, require_conclusive
from kernels.driver.testing.settings import (
    CaseError,
    Entry,
    Subject,
    entries_of,
    locating_errors,
    program_of,
    subject_of,
)
from kernels.ir.binding import Array
from kernels.ir.errors import KernelsError, UnsupportedError
from kernels.kinds.requirements import runtime_build
from kernels.runtime.execute import Binaries, cycles_of
from kernels.runtime.plan import Launch, as_data, kernel_name
from kernels.toolchain import flags
from kernels.toolchain.build import build_kernel, kernel_recipe

_COUNTERS = "counters.json"


def lint_case(case: Case) -> Iterator[str]:
    """What the compiler would refuse, unless the case expects a refusal."""
    try:
        entries = [entry for entry in entries_of(case) if "error" not in entry.trial.expect]
        if not entries:
            return
        if point := find_plugin(case.settings.get("target")):
            subject_of(case, Path())
            require_only_results(case, point, entries)
            return
        program = program_of(case, Path())
        for entry in entries:
            with locating_errors(case, *entry.path):
                make_plan(program, entry.trial.sizes, entry.tiling)
    except CaseError as refusal:
        yield str(refusal)


def run_case(case: Case, context: Context) -> Outcome:
    consulted: list[Path] = []
    outcome = _outcome(case, context, consulted)
    return dataclasses.replace(outcome, discovered=list(dict.fromkeys(consulted)))


def _outcome(case: Case, context: Context, consulted: list[Path]) -> Outcome:
    try:
        entries = list(entries_of(case))
    except CaseError as refusal:
        return Outcome(False, str(refusal), broken=True)
    try:
        subject = subject_of(case, context.root, consulted)
        if point := find_plugin(case.settings.get("target")):
            return _foreign_outcome(context, examine_foreign(case, subject, point, context.root))
        program = program_of(case, context.root, subject)
    except CaseError as refusal:
        expected = all(is_expected(refusal, entry) for entry in entries)
        return Outcome(expected, "" if expected else str(refusal), broken=not expected)
    sources = [kernel.source.text for kernel in program.kernels]
    attachments = {"graph": context.folder / "graph.txt"}
    attachments["graph"].write_text(f"{program.graph}\n\n{program.fused!r}\n", encoding="utf-8")
    for number, source in enumerate(sources):
        path = context.folder / f"{kernel_name(number)}.c"
        path.write_text(source, encoding="utf-8")
        attachments["source" if len(sources) == 1 else f"source {number}"] = path
    try:
        built = {
            source: _compile(context, source, program.chip.simulated) for source in dict.fromkeys(sources)
        }
        reused = not context.build_only and _examine(
            case, context, subject, program, [built[s] for s in sources], entries
        )
    except Failure as failure:
        if failure.counters:
            attachments["counters"] = context.folder / _COUNTERS
            attachments["counters"].write_text(json.dumps([failure.counters], indent=1))
        if failure.arrays:
            attachments["arrays"] = _save(failure.arrays, context.folder / "arrays")
        return Outcome(False, str(failure), attachments=attachments)
    except (CaseError, KernelsError) as refusal:
        return Outcome(False, str(refusal), attachments=attachments, broken=True)
    if not context.build_only:
        attachments["counters"] = context.folder / _COUNTERS
    return Outcome(True, reused=reused, attachments=attachments)


def _foreign_outcome(context: Context, runs: Iterator[dict[str, Any]]) -> Outcome:
    try:
        for run in () if context.build_only else runs:
            print(json.dumps(run))
    except Failure as failure:
        return Outcome(
            False, str(failure), attachments={"arrays": _save(failure.arrays, context.folder / "arrays")}
        )
    except CaseError as refusal:
        return Outcome(False, str(refusal), broken=not isinstance(refusal.error, UnsupportedError))
    return Outcome(True)


def _compile(context: Context, source: str, simulated: bool) -> Stage:
    key = [kernel_recipe(source, simulated), [context.digests.get(word) for word in flags.compiler()]]
    return context.stage("compile", key, lambda: (None, {"kernel.so": build_kernel(source, simulated)}))


def _examine(
    case: Case,
    context: Context,
    subject: Subject,
    program: Program,
    built: Sequence[Stage],
    entries: Sequence[Entry],
) -> bool:
    """Returns whether the verdict was reused. A failure is an exception, so its stage is not remembered."""
    runtime = runtime_build(case, os.environ.get("CC", "")).outputs[0]
    binaries = Binaries(context.root / runtime, [stage.files["kernel.so"] for stage in built])
    examiner = Examiner(case, subject, program, binaries, context.root, context.update)
    # The digests cover the simulator, the code that judges, the libraries and the files that the case names.
    machinery = [context.digests, [stage.digests for stage in built]]

    def stopwatch(trials: Sequence[Launch]) -> list[int]:
        key = [machinery, as_data([program.chip, trials])]
        return list(
            context.stage("measure", key, lambda: (cycles_of(trials, program.chip, binaries), {})).value
        )

    def run_all() -> tuple[Any, Mapping[str, bytes]]:
        runs = [examiner.run(entry, plan) for entry, plan in zip(entries, plans, strict=True) if plan]
        require_conclusive(examiner.examination)
        return runs, {}

    plans = [examiner.prepare(entry, stopwatch) for entry in entries]
    sources = [kernel.source.text for kernel in program.kernels]
    key = [case.id, case.settings, sources, machinery, as_data(plans), _imported(subject)]
    verdict = context.stage("run", key, run_all, verdict=True)
    print(*map(json.dumps, verdict.value), sep="\n")
    (context.folder / _COUNTERS).write_text(json.dumps(verdict.value, indent=1))
    return verdict.cached


def _imported(subject: Subject) -> str:
    """The importer is not among the code that judges, so the verdict's key holds what it read and made."""
    if subject.model is None:
        return ""
    return hashlib.sha256(subject.model.SerializeToString() + str(subject.graph).encode()).hexdigest()


def _save(arrays: Mapping[str, Array], folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    for stem, array in arrays.items():
        np.save(folder / f"{quote(stem, safe='')}.npy", array)
    return folder
