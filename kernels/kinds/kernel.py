"""The `kernel` kind, as the harness's main process sees it. The compiler is imported only in a worker."""

from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from harness import Case, Context, Outcome, Requirements, golden_files
from harness.events import Result
from kernels.driver.testing.case_keys import listed_entries, portable_keys
from kernels.frontend.onnx.load import NEEDS_ONNX
from kernels.frontend.paddle.files import is_program_file
from kernels.ir.text import side_files
from kernels.kinds.requirements import target_requirements
from kernels.kinds.retarget import checked_target
from kernels.kinds.schema import KERNEL_SCHEMA


class KernelKind:
    """Implements `harness.Kind` for cases that compile a graph, run it, and check the results."""

    schema = KERNEL_SCHEMA
    built = ("implementation.c", "implementation.library")
    sample = "add_abs:\n  graph: |\n    a: f32[n]\n    y = abs(a + 1)\n    return y\n  sizes: [{n: 1000}]\n"

    def requirements(self, case: Case) -> Requirements:
        entries = [case.settings, *listed_entries(case.settings)]
        recipes = [recipe for entry in entries for recipe in entry.get("data", {}).values()]
        files = [recipe["file"] for recipe in recipes if "file" in recipe]
        files += [
            name for entry in entries for name in golden_files(entry.get("expect", {}).get("source", {}))
        ]
        model = case.settings.get("model")
        files += [model] if model else side_files(case.settings["graph"])
        is_onnx = model and not is_program_file(model)
        return target_requirements(
            case,
            files,
            packages=("onnx", "protobuf") if is_onnx else ("protobuf",) if model else (),
            unused=("replay",),
            prebuilt=True,
            lacking=NEEDS_ONNX if is_onnx and find_spec("onnx") is None else "",
        )

    def retarget(self, case: Case, target: str, started_in: str) -> Mapping[str, Any] | None:
        settings = portable_keys(case.settings)
        return settings and settings | {"target": checked_target(target, started_in)}

    def summarize(self, results: Sequence[Result], root: Path) -> Iterable[str]:
        from kernels.kinds.op_table import op_table

        return op_table(results, root)

    def preload(self) -> None:
        from kernels.driver.testing.isolation import warm_up

        import_module("kernels.kinds.stages")
        warm_up()

    def run(self, case: Case, context: Context) -> Outcome:
        from kernels.kinds.stages import outcome_of

        return outcome_of(case, context)

    def lint(self, case: Case) -> Iterable[str]:
        from kernels.driver.testing.driver import lint_case

        return lint_case(case, Path())
