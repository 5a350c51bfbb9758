"""Runs a `kernel` case under the harness, which caches its stages: compiling, and running and comparing.

Generating the C takes milliseconds, so it is always done. The other stages are cached by what they are
given, so a change to the compiler costs a case more only if it changes that case's C or Plan.
"""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from harness import Case, Context, Outcome, Stage
from kernels.backends.external.process import KernelCrash
from kernels.driver.program import Program
from kernels.driver.testing.attachments import save_arrays
from kernels.driver.testing.driver import run_case
from kernels.driver.testing.interfaces import CheckFailure, T, Workspace
from kernels.driver.testing.settings import CaseError, TargetRefusal
from kernels.ir.errors import KernelsError, UnsupportedError
from kernels.kinds.requirements import runtime_build, without_compiler
from kernels.kinds.retarget import UNSUPPORTED
from kernels.runtime.execute import Launcher
from kernels.runtime.plan import Binaries
from kernels.toolchain.build import build_kernel, kernel_build_inputs
from kernels.toolchain.flags import Toolchain, compiler_command


def outcome_of(case: Case, context: Context) -> Outcome:
    """Run a case, and turn what happened into the harness's terms."""
    # The case has a process of its own. What another compiler caches belongs with the project's builds.
    os.environ.setdefault("KERNELS_CACHE_DIR", str(context.root / "build/harness/kernels/external"))
    workspace = _HarnessWorkspace(case, context)
    outcome = Outcome(True)
    try:
        reports = run_case(case, workspace)
    except CheckFailure as failure:
        outcome = _failed_check(failure, case, workspace)
    except TargetRefusal as refusal:
        # A target that `--target` moved the case to need not support it. Otherwise `xfail` may excuse it.
        skipped = Outcome(True, f"{UNSUPPORTED}{refusal.error}", skipped=True)
        outcome = skipped if case.target else Outcome(False, str(refusal))
    except (CaseError, KernelsError) as error:
        # Nothing excuses a broken case. But `known_faults` may list what a chip of ours cannot compile.
        is_unsupported = isinstance(error, CaseError) and isinstance(error.error, UnsupportedError)
        outcome = Outcome(False, str(error), broken=not (case.target and is_unsupported))
    else:
        workspace.attach_counters(reports)
        for report in reports:
            print(json.dumps(report))
    return replace(
        outcome,
        reused=workspace.has_reused_verdict,
        attachments=workspace.attachments,
        discovered=list(dict.fromkeys(workspace.consulted)),
    )


def _failed_check(failure: CheckFailure, case: Case, workspace: "_HarnessWorkspace") -> Outcome:
    workspace.attach_counters([failure.counters] if failure.counters else [])
    if failure.arrays:
        workspace.attachments |= save_arrays(workspace.directory, failure.arrays)
    if failure.error and failure.error.details:
        print(failure.error.details)
    # A crash that is a known fault must count as a failed check, which is all that `xfail` excuses.
    signal = failure.error.signal if isinstance(failure.error, KernelCrash) and not case.xfail else 0
    return Outcome(False, str(failure), signal=signal)


class _HarnessWorkspace(Workspace):
    """Caches stages in the harness, and writes attachments to the case's directory."""

    def __init__(self, case: Case, context: Context) -> None:
        super().__init__(context.root, context.folder)
        self.coverage_flags = case.coverage_flags
        self.build_only, self.update = context.build_only, context.update
        self.attachments: dict[str, Path] = {}
        self.has_reused_verdict = False
        self._case, self._context = case, context
        self._binaries: list[Stage] = []

    def build(self, program: Program) -> Launcher:
        sources = [kernel.source.text for kernel in program.kernels]
        built = {each: self._compile(each, program.backend.toolchain) for each in dict.fromkeys(sources)}
        self._binaries = [built[source] for source in sources]
        runtime = self.root / runtime_build(self._case, os.environ.get("CC", "")).outputs[0]
        return program.backend.launcher(
            Binaries(runtime, [each.files["kernel.so"] for each in self._binaries])
        )

    def _compile(self, source: str, toolchain: Toolchain) -> Stage:
        context = self._context
        key = [
            kernel_build_inputs(source, toolchain),
            [context.digests.get(word) for word in compiler_command()],
        ]
        return context.stage("compile", key, lambda: (None, {"kernel.so": build_kernel(source, toolchain)}))

    def cached(
        self, stage: str, key: Callable[[], Any], produce: Callable[[], T], verdict: bool = False
    ) -> T:
        # The context's digests cover the runtime library, the judging code, packages and the case's files.
        whole_key = [
            key(),
            without_compiler(self._context.digests),
            [each.digests for each in self._binaries],
        ]
        # A failure is an exception, so it is never cached.
        result = self._context.stage(stage, whole_key, lambda: (produce(), {}), verdict=verdict)
        self.has_reused_verdict = verdict and result.cached
        return cast(T, result.value)

    def attach(self, label: str, file_name: str, text: str) -> None:
        path = self.attachments[label] = self._context.folder / file_name
        path.write_text(text, encoding="utf-8", errors="backslashreplace")

    def note_activity(self, text: str) -> None:
        self._context.note_activity(text)

    def attach_counters(self, reports: Sequence[Mapping[str, Any]]) -> None:
        if reports:
            self.attach("counters", "counters.json", json.dumps(reports, indent=1))
