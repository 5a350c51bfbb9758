"""The `kernel` kind, as the harness's main process sees it. The compiler is imported only in a worker."""

import functools
import sys
from collections.abc import Iterable
from importlib.util import find_spec

from harness import Build, Case, Context, Outcome, Requirements, golden_files
from kernels.device.plugins import find_plugin
from kernels.driver.testing.isolation import warm_up
from kernels.frontend.onnx import NEEDS_ONNX
from kernels.ir.text import side_files
from kernels.kinds.requirements import (
    LIBRARIES,
    OUTPUTS,
    PACKAGE,
    cc_of,
    chip_files,
    runtime_build,
    target_name,
    wrapped_compiler,
)
from kernels.kinds.schema import KERNEL_SCHEMA

# All that `driver.testing.judge` may import, as an import-linter contract holds, and the code that calls it.
_JUDGING = tuple(
    f"{PACKAGE}/{folder}"
    for folder in ("ir", "device", "toolchain", "backends", "runtime", "record", "check", "driver", "kinds")
)
_FINGERPRINT = Build(
    name="judging-code",
    run=(
        sys.executable,
        "-I",
        "-S",
        f"{PACKAGE}/kinds/fingerprint.py",
        f"{OUTPUTS}/judging-code",
        *_JUDGING,
    ),
    inputs=_JUDGING,
    outputs=(f"{OUTPUTS}/judging-code",),
    observe=False,
)


class KernelKind:
    schema = KERNEL_SCHEMA
    sample = "add_abs:\n  graph: |\n    a: f32[n]\n    y = abs(a + 1)\n    return y\n  sizes: [{n: 1000}]\n"

    def requirements(self, case: Case) -> Requirements:
        entries = [case.settings, *case.settings.get("sizes", ())]
        recipes = [recipe for entry in entries for recipe in entry.get("data", {}).values()]
        files = [recipe["file"] for recipe in recipes if "file" in recipe]
        files += [
            name for entry in entries for name in golden_files(entry.get("expect", {}).get("source", {}))
        ]
        files += chip_files(target_name(case.settings))
        model = case.settings.get("model")
        files += [model] if model else side_files(case.settings["graph"])
        packages = (*LIBRARIES, *(("onnx", "protobuf") if model else ()))
        lacking = NEEDS_ONNX if model and find_spec("onnx") is None else ""
        common = functools.partial(Requirements, files=files, packages=packages, lacking=lacking)
        if point := find_plugin(case.settings.get("target")):
            # Only the observer can tell what another compiler is made of.
            return common(code=(PACKAGE, *_code_of(point.module)), needs_inputs=True)
        build = runtime_build(case, cc_of(case))
        return common(
            tools=build.run[:1],
            optional_tools=wrapped_compiler(build.run),
            pass_env=("CC",),
            code=(PACKAGE,),
            builds=(build, _FINGERPRINT),
            observe=False,
        )

    def preload(self) -> None:

        warm_up()

    def run(self, case: Case, context: Context) -> Outcome:
        from kernels.kinds import stages

        return stages.run_case(case, context)

    def lint(self, case: Case) -> Iterable[str]:
        from kernels.kinds import stages

        return stages.lint_case(case)


def _code_of(module: str) -> list[str]:
    """The folders of its top package, or its one file."""
    spec = find_spec(module.partition(".")[0])
    return list(spec.submodule_search_locations or filter(None, [spec.origin])) if spec else []
